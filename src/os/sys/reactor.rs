//! Having tokio watch a descriptor.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::unix::AsyncFd;

/// A registered descriptor that can only be borrowed.
pub struct Registered(AsyncFd<OwnedFd>);

impl Registered {
    /// Call it within a runtime.
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        // SAFETY: the descriptor is owned, and no mutable reference is given out, so it stays the same
        // open file until it is deregistered.
        Ok(Self(unsafe { AsyncFd::register(fd) }?))
    }
}

impl std::ops::Deref for Registered {
    type Target = AsyncFd<OwnedFd>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
