//! The descriptors by which a run enters its session's namespaces.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sched::CloneFlags;

use super::ids::Ids;
use super::wire::exactly;

/// In the order of entering: the first grants the right to enter the others.
pub(super) const NAMESPACES: [(&str, CloneFlags); 5] = [
    ("user", CloneFlags::CLONE_NEWUSER),
    ("mnt", CloneFlags::CLONE_NEWNS),
    ("pid", CloneFlags::CLONE_NEWPID),
    ("ipc", CloneFlags::CLONE_NEWIPC),
    ("net", CloneFlags::CLONE_NEWNET),
];

/// What a run needs to get into a session's sandbox.
pub struct Namespaces {
    pub ids: Ids,
    /// The sandbox's `/dev`.
    pub(super) dev: OwnedFd,
    pub(super) fds: [OwnedFd; NAMESPACES.len()],
}

impl Namespaces {
    /// The inverse of [`Self::descriptors`].
    pub fn new(ids: Ids, descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        let [dev, fds @ ..] = exactly::<{ NAMESPACES.len() + 1 }>(descriptors)?;
        Ok(Self { ids, dev, fds })
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        [&self.dev].into_iter().chain(&self.fds).map(AsFd::as_fd).collect()
    }
}
