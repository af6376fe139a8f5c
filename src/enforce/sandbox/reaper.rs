//! The ancestor of all that one run starts. As a child subreaper it inherits every process that
//! detaches, so it is the first to know when the last has gone.
//!
//! The kernel looks for a subreaper only within the orphan's PID namespace, so this process is in
//! sight of the command, which can kill it. Its children then go to init: see `descendants`.

use std::io;
use std::os::fd::AsFd;

use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions, WaitStatus};

use super::poll::ready;
use super::wire::Processes;
use crate::os::ipc::Link;
use crate::os::sys::child;

/// The reaper's whole life. It forks `lead`. Every signal must be blocked.
pub fn reap(lead: impl FnOnce() -> u8, server: &Link) -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut leader = Some(child::fork(lead)?);
    let changes = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK)?;
    let mut is_asked = false;
    loop {
        changes.read_signal()?;
        let are_gone = reap_all(|(pid, change)| match leader {
            Some(known) if known == pid && change.stopped() => {
                let _ = process::kill_process(pid, process::Signal::CONT);
            }
            Some(known) if known == pid => leader = None,
            _ => {}
        });
        if are_gone {
            return server.send(&Processes::Gone, &[]);
        }
        if is_asked {
            server.send(&Processes::Remain, &[])?;
        }
        // The server asks once the command is over, so the answer waits for the leader's exit.
        let watched = [leader.is_none().then(|| server.as_fd()), Some(changes.as_fd())];
        let [asked, _] = ready(watched.map(|fd| Some((fd?, PollFlags::IN))), None)?;
        is_asked = !asked.is_empty();
        if is_asked {
            server.receive::<()>()?;
        }
    }
}

/// Collects the children that have ended or stopped. True when there is no child.
pub fn reap_all(mut changed: impl FnMut((Pid, WaitStatus))) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some(change)) => changed(change),
            result => return matches!(result, Err(Errno::CHILD)),
        }
    }
}
