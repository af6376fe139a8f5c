//! Accepting control connections: the owner's, and those of confined processes.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rustix::net::Shutdown;

use super::dispatch::{self, Caller};
use super::{Daemon, spawn};
use crate::enforce::gate::Pass;
use crate::os::ipc::Link;
use crate::serve::control::{self, Greeting, PROTOCOL};

/// Connections open at once on the owner's socket, where each live run holds one.
const OWNER_LIMIT: usize = 2048;
/// Connections open at once on a restricted socket.
const CONFINED_LIMIT: usize = 256;

/// A listener that a thread accepts on. Dropping this ends that thread.
#[must_use]
pub struct Listening(Arc<UnixListener>);

impl Listening {
    pub(super) fn start(
        listener: UnixListener,
        name: &str,
        work: impl FnOnce(&UnixListener) + Send + 'static,
    ) -> io::Result<Self> {
        let listener = Arc::new(listener);
        let shared = Arc::clone(&listener);
        spawn(name, move || work(&shared))?;
        Ok(Self(listener))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&*self.0, Shutdown::Both);
    }
}

impl Daemon {
    /// Serves the requests that are open to runs. Whoever can reach `listener` is taken to be in one.
    pub fn serve_confined(self: &Arc<Self>, listener: UnixListener) -> io::Result<Listening> {
        let door = Door::new(self, true);
        Listening::start(listener, "confined", move |listener| while door.accept(listener) {})
    }

    /// Serves the owner until the server is idle.
    pub(super) fn serve_owner(self: &Arc<Self>, listener: &UnixListener) -> io::Result<()> {
        let door = Door::new(self, false);
        while self.activity.await_caller(listener)? && door.accept(listener) {}
        Ok(())
    }
}

struct Door {
    daemon: Arc<Daemon>,
    confined: bool,
    /// A restricted socket belongs to processes that the next reset ends, so even a connection that
    /// is accepted after that reset dates from before it.
    pass: Pass,
    /// Shared by every open connection.
    open: Arc<()>,
}

impl Door {
    fn new(daemon: &Arc<Daemon>, confined: bool) -> Self {
        let pass = Pass::new(Arc::clone(&daemon.session), 0);
        Self { daemon: Arc::clone(daemon), confined, pass, open: Arc::new(()) }
    }

    /// Takes one connection. False once the listener is shut down.
    fn accept(&self, listener: &UnixListener) -> bool {
        match listener.accept().and_then(|(stream, _)| self.greet(stream.into())) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::InvalidInput => return false,
            Err(error) => {
                log::warn!("cannot accept a control connection: {error}");
                // Out of descriptors or threads: trying again at once would only spin.
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        true
    }

    fn greet(&self, link: Link) -> io::Result<()> {
        let pid = match self.vet(&link) {
            Ok(pid) => pid,
            Err(refusal) => {
                let _ = control::reply::<()>(&link, Err(refusal), &[]);
                return Ok(());
            }
        };
        if self.confined {
            // A caller that never reads must not keep the server up.
            link.set_send_timeout(Duration::from_secs(120))?;
        }
        let held = (self.daemon.busy(), Arc::clone(&self.open));
        let greeting = Greeting { protocol: PROTOCOL, pid: std::process::id() };
        if control::reply(&link, Ok(greeting), &[]).is_err() {
            return Ok(());
        }
        let daemon = Arc::clone(&self.daemon);
        let pass = self.pass.for_process(pid);
        let pass = if self.confined { pass } else { pass.renewed() };
        let caller = Caller { link, pid, confined: self.confined, pass };
        spawn("control", move || {
            if let Err(error) = dispatch::converse(&daemon, caller) {
                log::debug!("a control connection ended: {error}");
            }
            drop(held);
        })
    }

    fn vet(&self, link: &Link) -> Result<u32> {
        let pid = if self.confined { link.peer()?.pid } else { owner_pid(link)? };
        let limit = if self.confined { CONFINED_LIMIT } else { OWNER_LIMIT };
        ensure!(
            Arc::strong_count(&self.open) <= limit,
            "the session already has {limit} control connections: close some first"
        );
        Ok(pid)
    }
}

/// Any user can connect to an abstract socket, so the kernel is asked who did.
pub(super) fn owner_pid(link: &Link) -> Result<u32> {
    let peer = link.peer()?;
    let is_owner = peer.uid == rustix::process::geteuid().as_raw();
    is_owner.then_some(peer.pid).ok_or_else(|| anyhow!("this session belongs to another user"))
}
