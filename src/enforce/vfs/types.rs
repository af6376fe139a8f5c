//! What a connection is given, and what its operations answer.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::Errno;

use super::store::Stat;
use crate::decide::monitor::{Cause, Question, Reason};
use crate::enforce::session::Caller;

pub const ROOT: u64 = 1;

/// For what inotify would report changes to.
pub const LONG_TTL: Duration = Duration::from_secs(24 * 3600);
/// For all else. With the kernel's rounding it keeps the promise of 100 ms.
pub const SHORT_TTL: Duration = Duration::from_millis(60);

/// What a connection shows.
pub struct View {
    pub root: OwnedFd,
    /// The real path of `root`.
    pub path: PathBuf,
    pub kind: super::store::ViewKind,
}

/// The kernel's caches for a connection. Each method sends one FUSE notification.
pub trait Caches: Send + Sync {
    /// Whether the kernel has `FUSE_HAS_EXPIRE_ONLY`.
    fn can_expire(&self) -> bool;
    /// Makes the kernel look the name up again. Unless it [can expire](Self::can_expire), this is
    /// [`Self::drop_dentry`]. It waits for the directory's lock, which a request there may hold.
    fn expire_dentry(&self, parent: u64, name: &OsStr);
    /// The same, but it also detaches what is mounted below the dentry.
    fn drop_dentry(&self, parent: u64, name: &OsStr);
    fn invalidate_attributes(&self, node: u64);
    /// Also writes back dirty pages and invalidates the attributes. It waits for reads and writes of a
    /// regular file.
    fn invalidate_data(&self, node: u64);
    /// `FUSE_NOTIFY_STORE`, for a file on which no request is under way.
    fn store(&self, node: u64, data: &[u8]);
    /// Makes the size at least this. Unlike new attributes, it cannot lose a race with an invalidation.
    fn extend(&self, node: u64, size: u64);
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub caller: Caller<'static>,
    pub id: u64,
    /// The request has a thread of its own, which may wait for other requests to be served.
    pub may_wait: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Os(Errno),
    Refused(Reason),
    /// Nothing was done. Ask again where [`Request::may_wait`] holds.
    Wait,
    /// Nothing was done. `Vfs::attempt` raises the taint and asks again.
    Raise(Box<Cause>),
    /// Nothing was done. `Vfs::attempt` has the repositories read and asks again.
    Unread(Vec<Question>),
    /// Nothing was done that shows. `Vfs::attempt` asks again.
    Again,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For a file that was replaced between two steps of one request.
    pub(super) fn again_if_stale(errno: Errno) -> Self {
        if errno == Errno::STALE { Self::Again } else { Self::Os(errno) }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

/// A node's attributes, and their TTL.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub node: u64,
    pub stat: Stat,
    pub ttl: Duration,
}

/// A reply that adds one to a node's lookup count, and the TTL of its dentry.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub attributes: Attributes,
    pub ttl: Duration,
}
