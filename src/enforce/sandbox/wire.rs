//! What the processes of a confinement say to each other.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::ids::Ids;

/// The server's first message to the holder.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub ids: Ids,
    pub scratch: OsString,
    /// The places to show through the system connection.
    pub system: Vec<OsString>,
}

/// How each step of the set-up is reported to the server.
pub type Progress = Result<(), Error>;

/// From the server to init, which answers each with a [`Progress`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Send back a TCP socket of the network namespace.
    Socket { v6: bool },
    /// Close the attached descriptor once init has no child.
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

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(u8),
    Signal(i32),
}

/// From the leader to `run`.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The leader exists. From here on, a hang-up means that it was killed.
    Started,
    Stopped(i32),
    Ended(Status),
    Failed(Error),
}

/// From the reaper to the server: the answer to each empty message, and its last word.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum Processes {
    Remain,
    Gone,
}

/// The descriptors of a message that carries exactly `N`.
pub fn exactly<const N: usize>(fds: Vec<OwnedFd>) -> io::Result<[OwnedFd; N]> {
    fds.try_into().map_err(|_| io::Error::other("a message lacks its descriptors"))
}
