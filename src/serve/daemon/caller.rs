//! The server's end of one control connection.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::enforce::gate::Pass;
use crate::os::ipc::{Link, MAX_DESCRIPTORS};
use crate::serve::control::{self, Request};

pub(super) struct Caller {
    pub link: Link,
    pub pid: u32,
    /// Whether it came through a run's restricted socket.
    pub confined: bool,
    /// Dates from before anything was read from the connection.
    pub pass: Pass,
}

impl Caller {
    /// `None` once the caller has hung up, or has been told that its request is malformed.
    pub fn next_request(&self) -> io::Result<Option<(Request, Vec<OwnedFd>)>> {
        // A run could send its own end of the connection, which would then never close.
        match self.link.receive_at_most(if self.confined { 0 } else { MAX_DESCRIPTORS }) {
            Ok(received) => Ok(Some(received)),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => self.reply::<()>(Err(anyhow!("bad request: {error}"))).map(|()| None),
        }
    }

    pub fn reply<T: Serialize>(&self, answer: Result<T>) -> io::Result<()> {
        control::reply(&self.link, answer, &[])
    }
}

/// Any user can connect to an abstract socket, so the kernel is asked who did.
pub(super) fn owner_pid(link: &Link) -> Result<u32> {
    let peer = link.peer()?;
    let is_owner = peer.uid == rustix::process::geteuid().as_raw();
    is_owner.then_some(peer.pid).ok_or_else(|| anyhow!("this session belongs to another user"))
}
