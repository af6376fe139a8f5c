//! What the processes of a confinement say to each other, and how they wait.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};

use super::{Error, Ids, Status};

/// The server's first message to the holder.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub ids: Ids,
    pub scratch: OsString,
}

/// How each step of the set-up is reported to the server.
pub type Progress = Result<(), Error>;

/// From the server to init, which answers each with a [`Progress`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Send back a TCP socket of the network namespace.
    Socket { v6: bool },
    /// Close the attached descriptor once no process is left.
    CloseWhenEmpty,
}

/// From `run` to the leader.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Signal(i32),
    /// Continue the command, in its terminal's foreground or background.
    Resume {
        foreground: bool,
    },
}

/// From the leader to `run`.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Stopped(i32),
    Ended(Status),
    Failed(Error),
}

/// The descriptors of a message that carries exactly `N`.
pub fn exactly<const N: usize>(fds: Vec<OwnedFd>) -> io::Result<[OwnedFd; N]> {
    fds.try_into().map_err(|_| io::Error::other("a message lacks its descriptors"))
}

/// Waits until one of the descriptors is ready, and returns each one's events. `None` is passed over.
pub fn ready<const N: usize>(
    watched: [Option<(BorrowedFd<'_>, PollFlags)>; N],
    limit: Option<&Timespec>,
) -> io::Result<[PollFlags; N]> {
    let entry = |&(fd, events)| PollFd::from_borrowed_fd(fd, events);
    let mut entries: Vec<PollFd<'_>> = watched.iter().flatten().map(entry).collect();
    retry_on_intr(|| poll(&mut entries, limit))?;
    let mut events = entries.iter().map(PollFd::revents);
    Ok(watched.map(|slot| slot.and_then(|_| events.next()).unwrap_or(PollFlags::empty())))
}

/// Whether the descriptor has one of `events`, or has hung up, right now.
pub fn is_ready(fd: BorrowedFd<'_>, events: PollFlags) -> io::Result<bool> {
    Ok(!ready([Some((fd, events))], Some(&Timespec::default()))?[0].is_empty())
}
