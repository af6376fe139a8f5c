//! The messages on a control connection.
//!
//! The server greets each connection, then answers its requests one after another. A greeting and an
//! answer are both a `Result<T, String>`.

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::run::Run;
use crate::decide::label::Ceiling;
use crate::load::config::Sources;
use crate::os::ipc::Link;
use crate::os::mounts::Source;

pub const PROTOCOL: u32 = 1;

/// Sends the server's answer. An error travels as its message, with its causes.
pub fn reply<T: Serialize>(
    link: &Link,
    answer: anyhow::Result<T>,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    link.send(&answer.map_err(|error| format!("{error:#}")), fds)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub pid: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Status`](super::Status).
    Status,
    /// Answered by [`Why`](super::Why).
    Why,
    /// Answered by `Some(Why)` when something was refused since this was last asked.
    WhyIfNew,
    /// The level of an absolute path inside a run. Answered by [`crate::serve::classify::Answer`].
    Classify(OsString),
    /// Answered by a [`Listing`](crate::enforce::changes::Listing) of the held changes that it deleted.
    Reset,
    /// Makes the changes at these real paths real. Answered by a listing of them.
    Apply(Vec<OsString>),
    /// Deletes the changes at these real paths. Answered by a listing of them.
    Discard(Vec<OsString>),
    /// Loads the policy again, from the session's own sources unless others are given. Answered by
    /// whether it changed.
    Reload(Option<Box<Sources>>),
    Run(Box<Run>),
    Mount(Box<Mount>),
    /// Answered once the server has let go of a mount, named by its id, that was just removed.
    Unmounted(String),
    /// Answered by why the server is barred, if it is. The connection then carries MCP.
    Mcp(Box<Mcp>),
    /// Answered once when the server is ready for the message's bytes, and again after delivery.
    Send(Box<Post>),
    Git(Box<Git>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mcp {
    pub sources: Sources,
    pub server: String,
    pub timeout_seconds: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Post {
    pub sources: Sources,
    pub channel: String,
    pub to: Option<String>,
    pub length: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mount {
    pub sources: Sources,
    pub source: Source,
    pub point: OsString,
    pub ceiling: Ceiling,
    pub allow_other: bool,
    pub origin: Origin,
}

/// Where a mount's device comes from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Origin {
    /// The request carries the device, the real directory, the sockets for lending and handing over, then
    /// namespaces to keep. `connection` is the filesystem's minor number.
    New { connection: u32, heritable: bool },
    /// The mount is dead, and its warden has all that.
    Inherited,
    /// The server has it already. The command joins the session and changes nothing else.
    Served,
}
