//! Knowing when the server is idle.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

/// How many seconds a named session's server outlives its last run.
const IDLE_VARIABLE: &str = "TAINTFS_IDLE_SECONDS";
const IDLE_DEFAULT: u32 = 60;

pub struct Activity {
    state: Mutex<State>,
    /// Signalled when the last user leaves.
    left: OwnedFd,
    warm_for: Duration,
}

struct State {
    users: usize,
    warm_until: Instant,
}

#[must_use]
pub struct Busy(Arc<Activity>);

impl Activity {
    pub fn new() -> anyhow::Result<Arc<Self>> {
        let seconds = std::env::var(IDLE_VARIABLE).map_or(Ok(IDLE_DEFAULT), |text| text.parse());
        let seconds =
            seconds.map_err(|_| anyhow::anyhow!("set {IDLE_VARIABLE} to a whole number"))?;
        Ok(Arc::new(Self {
            state: Mutex::new(State { users: 0, warm_until: Instant::now() }),
            left: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            warm_for: Duration::from_secs(seconds.into()),
        }))
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.state.lock().users += 1;
        Busy(Arc::clone(self))
    }

    pub fn keep_warm(&self) {
        self.state.lock().warm_until = Instant::now() + self.warm_for;
    }

    /// Waits for a connection on `listener`. False when the server has become idle instead.
    pub fn await_caller(&self, listener: &UnixListener) -> io::Result<bool> {
        loop {
            let remaining = {
                let state = self.state.lock();
                (state.users == 0)
                    .then(|| state.warm_until.saturating_duration_since(Instant::now()))
            };
            let timeout = remaining.and_then(|time| Timespec::try_from(time).ok());
            let mut fds =
                [PollFd::new(listener, PollFlags::IN), PollFd::new(&self.left, PollFlags::IN)];
            match poll(&mut fds, timeout.as_ref()) {
                Err(Errno::INTR) => continue,
                polled => polled?,
            };
            if !fds[0].revents().is_empty() {
                return Ok(true);
            }
            if remaining == Some(Duration::ZERO) {
                return Ok(false);
            }
            let _ = rustix::io::read(&self.left, &mut [0; 8]);
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.users -= 1;
        if state.users == 0 {
            let _ = rustix::io::write(&self.0.left, &1_u64.to_ne_bytes());
        }
    }
}
