//! An accepted connection, and how it is ended when its client has gone.
//!
//! TCP does not tell a client that has closed its socket from one that has only finished sending and
//! still waits for the answer. So such a connection stays open until keepalive probes show that the
//! client has gone, or until the listener needs room for another.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{connect_unspec, sockopt};

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Connection {
    pub client: TcpStream,
    /// It is only to be told that the listener has no room.
    pub is_over_limit: bool,
    /// When the last bytes were relayed. `None` until the relay starts.
    last_active: Mutex<Option<Instant>>,
    /// The other end, while some of what the client sent may still be on its way there.
    uploading_to: Mutex<Weak<TcpStream>>,
}

impl Connection {
    pub fn new(client: TcpStream, is_over_limit: bool) -> Self {
        let (last_active, uploading_to) = Default::default();
        Self { client, is_over_limit, last_active, uploading_to }
    }

    pub fn mark_active(&self) {
        *self.last_active.lock() = Some(Instant::now());
    }

    /// Runs `upload`, which copies from the client to `remote`. If the client has then finished
    /// sending, this waits until it can receive no more either, and ends any read from `remote`.
    pub fn upload(&self, remote: &Arc<TcpStream>, upload: impl FnOnce()) {
        *self.uploading_to.lock() = Arc::downgrade(remote);
        self.mark_active();
        upload();
        *self.uploading_to.lock() = Weak::new();
        if self.has_finished_sending() {
            sockopt::set_tcp_keepidle(&self.client, KEEPALIVE_INTERVAL).ok();
            sockopt::set_tcp_keepintvl(&self.client, KEEPALIVE_INTERVAL).ok();
            sockopt::set_socket_keepalive(&self.client, true).ok();
            // `poll` always reports POLLHUP and POLLERR.
            if self.poll(PollFlags::empty(), None) {
                remote.shutdown(Shutdown::Read).ok();
            }
        }
    }

    /// How long the connection has been idle, if its client may have gone.
    pub fn idle_time_if_half_closed(&self) -> Option<Duration> {
        let last_active = (*self.last_active.lock())?;
        self.has_finished_sending().then(|| last_active.elapsed())
    }

    /// A complete upload still goes out. An incomplete one is reset, so that it cannot look whole.
    pub fn evict(&self) {
        abort(&self.client);
        if let Some(remote) = self.uploading_to.lock().upgrade() {
            abort(&remote);
        }
    }

    fn has_finished_sending(&self) -> bool {
        self.poll(PollFlags::RDHUP, Some(&Timespec::default()))
    }

    fn poll(&self, events: PollFlags, timeout: Option<&Timespec>) -> bool {
        let mut fds = [PollFd::new(&self.client, events)];
        rustix::io::retry_on_intr(|| poll(&mut fds, timeout)) == Ok(1)
    }
}

/// Resets a connection, so that neither end can mistake that for success.
pub fn abort(socket: &TcpStream) {
    sockopt::set_socket_linger(socket, Some(Duration::ZERO)).ok();
    connect_unspec(socket).ok();
    socket.shutdown(Shutdown::Both).ok();
}
