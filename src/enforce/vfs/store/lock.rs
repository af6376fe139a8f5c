//! Locks on real files. Each is tied to a descriptor, since one process holds them for all callers.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{self, FlockOperation, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{File, Identity, Result, Stat, errno, position};
use crate::os::real;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
    Unlock,
}

/// A lock on the bytes from `start` to `end`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub kind: LockKind,
    pub start: u64,
    pub end: u64,
    pub pid: u32,
}

impl Lock {
    pub const LAST_BYTE: u64 = i64::MAX as u64;

    pub const fn new(kind: LockKind, start: u64, end: u64) -> Self {
        Self { kind, start, end, pid: 0 }
    }

    fn raw(self) -> libc::flock {
        let kind = match self.kind {
            LockKind::Shared => libc::F_RDLCK,
            LockKind::Exclusive => libc::F_WRLCK,
            LockKind::Unlock => libc::F_UNLCK,
        };
        let length =
            if self.end >= Self::LAST_BYTE { 0 } else { (self.end + 1).saturating_sub(self.start) };
        libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: self.start as _,
            l_len: length as _,
            l_pid: 0,
        }
    }
}

/// One owner's byte-range locks on one file. Dropping it frees them.
pub struct Locker(OwnedFd);

impl Locker {
    /// A locker that can take the locks that `file` was opened for.
    pub fn on(file: &File) -> Result<Self> {
        let access = fs::fcntl_getfl(&file.fd)? & OFlags::ACCMODE;
        // A file made read-only while open cannot be opened again, so its owners share a locker.
        let fd = position::reopen(file.fd.as_fd(), access)
            .or_else(|_| rustix::io::fcntl_dupfd_cloexec(&file.fd, 0))?;
        Ok(Self(fd))
    }

    /// A locker on the file beside `file` whose name `rename` derives from its own.
    pub fn beside(
        file: &File,
        access: OFlags,
        rename: impl FnOnce(&[u8]) -> Option<OsString>,
    ) -> Result<(Self, Identity)> {
        let paths = file.paths()?;
        let (dir, name) =
            paths.path().parent().zip(paths.path().file_name()).ok_or(Errno::NOENT)?;
        let name = rename(name.as_encoded_bytes()).ok_or(Errno::NOENT)?;
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let fd = fs::openat(real::open(dir).map_err(errno)?, name, flags, Mode::empty())?;
        let identity = Stat::of(&fd)?.identity;
        Ok((Self(fd), identity))
    }

    /// A locker on a new file that nothing outside this process can see.
    pub fn apart() -> Result<Self> {
        fs::memfd_create("locks", MemfdFlags::CLOEXEC).map(Self)
    }

    /// Another owner's locker on the same file.
    pub fn another(&self) -> Result<Self> {
        position::reopen(self.0.as_fd(), OFlags::RDWR).map(Self)
    }

    /// Never waits: `EAGAIN` if the lock is held.
    pub fn set(&self, lock: Lock) -> Result<()> {
        fcntl(&self.0, FcntlArg::F_OFD_SETLK(&lock.raw())).map(drop).map_err(errno_of)
    }

    pub fn flock(&self, kind: LockKind) -> Result<()> {
        flock(&self.0, kind)
    }

    /// A lock of another owner that stands in the way of this one.
    pub fn conflict(&self, lock: Lock) -> Result<Option<Lock>> {
        let mut raw = lock.raw();
        fcntl(&self.0, FcntlArg::F_OFD_GETLK(&mut raw)).map_err(errno_of)?;
        let kind = match i32::from(raw.l_type) {
            libc::F_UNLCK => return Ok(None),
            libc::F_RDLCK => LockKind::Shared,
            _ => LockKind::Exclusive,
        };
        let start = raw.l_start as u64;
        let end = if raw.l_len == 0 { Lock::LAST_BYTE } else { start + raw.l_len as u64 - 1 };
        Ok(Some(Lock { kind, start, end, pid: raw.l_pid.try_into().unwrap_or(0) }))
    }
}

impl Drop for Locker {
    fn drop(&mut self) {
        // Closing is not enough for a shared descriptor, or while a child that is being spawned has it.
        let _ = self.set(Lock::new(LockKind::Unlock, 0, Lock::LAST_BYTE));
    }
}

fn errno_of(errno: nix::Error) -> Errno {
    Errno::from_raw_os_error(errno as i32)
}

fn flock(fd: &OwnedFd, kind: LockKind) -> Result<()> {
    let operation = match kind {
        LockKind::Shared => FlockOperation::NonBlockingLockShared,
        LockKind::Exclusive => FlockOperation::NonBlockingLockExclusive,
        LockKind::Unlock => FlockOperation::Unlock,
    };
    fs::flock(fd, operation)
}

impl File {
    /// A whole-file lock in the manner of `flock`. Never waits.
    pub fn flock(&self, kind: LockKind) -> Result<()> {
        flock(&self.fd, kind)
    }
}
