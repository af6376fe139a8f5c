//! Starting a session's server on demand.
//!
//! Whoever binds the session's socket starts the server and hands the socket over. So of several racing
//! commands exactly one does, and all of them can connect at once and wait in the queue.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::address::address;
use super::client::{Client, Error};
use crate::enforce::state::{Name, Store};
use crate::os::ipc::{self, Link};
use crate::os::real;

const START_TIMEOUT: Duration = Duration::from_secs(10);

/// Takes the session's socket. `None` when a server, or a command that is starting one, has it.
pub fn claim(store: &Store, session: &Name) -> io::Result<Option<UnixListener>> {
    match ipc::listen(&address(store, session)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
        listener => listener.map(Some),
    }
}

impl Client {
    /// Connects to the session's server, starting it, and making the session, if need be. `config` is
    /// the `--config` flag.
    pub fn connect_or_start(
        store: &Store,
        session: &Name,
        config: Option<&Path>,
    ) -> Result<Self, Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(listener) = claim(store, session).map_err(Error::Launch)? {
                let uid = rustix::process::geteuid().as_raw();
                let link = Link::connect(&address(store, session), uid)?;
                spawn(listener, session, config).map_err(Error::Launch)?;
                let died = "it ended at once; `taintfs mount --foreground` shows why";
                let client = link.map_or(Ok(None), Self::greeted)?;
                return client.ok_or_else(|| Error::Launch(io::Error::other(died)));
            }
            if let Some(client) = Self::connect(store, session)? {
                return Ok(client);
            }
            // Only when the socket's holder was just leaving, or had bound it but did not listen yet.
            if Instant::now() > deadline {
                return Err(Error::Link(ErrorKind::TimedOut.into()));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn spawn(listener: UnixListener, session: &Name, config: Option<&Path>) -> io::Result<()> {
    // A server that was paged in through a taintfs mount would depend on that mount.
    let program = real::open(&env::current_exe()?).or_else(|_| own_image())?;
    let mut command = Command::new(real::proc_path(&program));
    command.arg0("taintfs");
    if let Some(config) = config {
        command.arg("--config").arg(config);
    }
    command.args(["serve", session.as_str()]);
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop)
}

/// The running program, when no real path leads to it.
fn own_image() -> io::Result<OwnedFd> {
    use rustix::fs::{Mode, OFlags};
    Ok(rustix::fs::open("/proc/self/exe", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}
