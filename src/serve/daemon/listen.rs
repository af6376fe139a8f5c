//! Accepting control connections: the owner's, and those of confined processes.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::net::Shutdown;

use super::caller::{Caller, owner_pid};
use super::server::Daemon;
use super::thread::spawn;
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

type Handler = dyn Fn(&Arc<Daemon>, Caller) -> io::Result<()> + Send + Sync;

/// Checks and greets each connection to one socket, then gives it to the handler on a new thread.
pub(super) struct Acceptor {
    daemon: Arc<Daemon>,
    confined: bool,
    handler: Arc<Handler>,
    /// A restricted socket belongs to processes that the next reset ends, so even a connection that
    /// is accepted after that reset dates from before it.
    pass: Pass,
    /// Shared by every open connection.
    open: Arc<()>,
}

impl Acceptor {
    pub fn new(
        daemon: &Arc<Daemon>,
        confined: bool,
        handler: impl Fn(&Arc<Daemon>, Caller) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let pass = Pass::new(Arc::clone(&daemon.session), 0);
        Self {
            daemon: Arc::clone(daemon),
            confined,
            handler: Arc::new(handler),
            pass,
            open: Arc::new(()),
        }
    }

    /// Takes one connection. False once the listener is shut down.
    pub fn accept(&self, listener: &UnixListener) -> bool {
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
        let pid = match self.authenticate(&link) {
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
        let guards = (self.daemon.busy(), Arc::clone(&self.open));
        let greeting = Greeting { protocol: PROTOCOL, pid: std::process::id() };
        if control::reply(&link, Ok(greeting), &[]).is_err() {
            return Ok(());
        }
        let (daemon, handler) = (Arc::clone(&self.daemon), Arc::clone(&self.handler));
        let pass = self.pass.for_process(pid);
        let pass = if self.confined { pass } else { pass.renewed() };
        let caller = Caller { link, pid, confined: self.confined, pass };
        spawn("control", move || {
            if let Err(error) = handler(&daemon, caller) {
                log::debug!("a control connection ended: {error}");
            }
            drop(guards);
        })
    }

    fn authenticate(&self, link: &Link) -> Result<u32> {
        let pid = if self.confined { link.peer()?.pid } else { owner_pid(link)? };
        let limit = if self.confined { CONFINED_LIMIT } else { OWNER_LIMIT };
        ensure!(
            Arc::strong_count(&self.open) <= limit,
            "the session already has {limit} control connections: close some first"
        );
        Ok(pid)
    }
}
