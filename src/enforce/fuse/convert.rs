//! Between fuser's types and the project's, with the one table of error numbers.

use std::time::SystemTime;

use fuser::{Errno, FileAttr, FileType, FopenFlags, INodeNo, LockType, Owner, SetAttr, TimeOrNow};
use rustix::fs::{self, Mode, OFlags};

use crate::decide::monitor::Reason;
use crate::enforce::vfs::{Attributes, Changes, Creator, Error, LockKind, Opened};

pub fn errno(error: &Error) -> Errno {
    match error {
        Error::Os(errno) => Errno::from_i32(errno.raw_os_error()),
        // So that tools fall back to copying.
        Error::Refused(Reason::LinkAcrossLevels) => Errno::EXDEV,
        Error::Refused(_) => Errno::EACCES,
        Error::Wait | Error::Raise(_) | Error::Unread(_) | Error::Again => Errno::EIO,
    }
}

const FILE_TYPES: [(fs::FileType, FileType); 7] = [
    (fs::FileType::RegularFile, FileType::RegularFile),
    (fs::FileType::Directory, FileType::Directory),
    (fs::FileType::Symlink, FileType::Symlink),
    (fs::FileType::Fifo, FileType::NamedPipe),
    (fs::FileType::Socket, FileType::Socket),
    (fs::FileType::CharacterDevice, FileType::CharDevice),
    (fs::FileType::BlockDevice, FileType::BlockDevice),
];

pub fn file_type(ours: fs::FileType) -> FileType {
    FILE_TYPES.iter().find(|pair| pair.0 == ours).map_or(FileType::RegularFile, |pair| pair.1)
}

pub fn requested_type(theirs: FileType) -> fs::FileType {
    FILE_TYPES.iter().find(|pair| pair.1 == theirs).map_or(fs::FileType::Unknown, |pair| pair.0)
}

/// What stands in a reply for a name that is missing.
pub const ABSENT: FileAttr = FileAttr {
    ino: INodeNo(0),
    size: 0,
    blocks: 0,
    atime: SystemTime::UNIX_EPOCH,
    mtime: SystemTime::UNIX_EPOCH,
    ctime: SystemTime::UNIX_EPOCH,
    crtime: SystemTime::UNIX_EPOCH,
    kind: FileType::RegularFile,
    perm: 0,
    nlink: 0,
    uid: 0,
    gid: 0,
    rdev: 0,
    blksize: 0,
    flags: 0,
};

pub fn attr(Attributes { node, stat, .. }: &Attributes) -> FileAttr {
    FileAttr {
        ino: INodeNo(*node),
        size: stat.size,
        blocks: stat.blocks,
        atime: stat.accessed,
        mtime: stat.modified,
        ctime: stat.changed,
        kind: file_type(stat.file_type),
        perm: stat.permissions,
        nlink: stat.links,
        uid: stat.uid,
        gid: stat.gid,
        // The kernel's 32-bit form is the low half of the C library's.
        rdev: fs::makedev(stat.rdev.0, stat.rdev.1) as u32,
        blksize: stat.block_size,
        ..ABSENT
    }
}

pub fn mode(mode: fuser::Mode) -> Mode {
    Mode::from_raw_mode(mode.bits().into())
}

pub fn open_flags(flags: fuser::OpenFlags) -> OFlags {
    OFlags::from_bits_retain(flags.0 as u32)
}

pub fn creator(owner: Owner, umask: fuser::Mode) -> Creator {
    Creator { uid: owner.uid, gid: owner.gid, umask: mode(umask) }
}

pub fn changes(set: SetAttr, drop_privileges: bool) -> Changes {
    let time = |time| match time {
        TimeOrNow::SpecificTime(time) => Some(time),
        TimeOrNow::Now => None,
    };
    Changes {
        mode: set.mode.map(mode),
        uid: set.uid,
        gid: set.gid,
        size: set.size,
        accessed: set.atime.map(time),
        modified: set.mtime.map(time),
        drop_privileges,
    }
}

pub fn open_reply(opened: &Opened) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.keep_pages);
    flags.set(FopenFlags::FOPEN_DIRECT_IO, opened.bypass_cache);
    flags.set(FopenFlags::FOPEN_NOFLUSH, !opened.report_close);
    flags
}

pub fn lock_kind(lock_type: LockType) -> LockKind {
    match lock_type {
        LockType::Read => LockKind::Shared,
        LockType::Write => LockKind::Exclusive,
        LockType::Unlock => LockKind::Unlock,
    }
}

pub fn lock_type(kind: LockKind) -> LockType {
    match kind {
        LockKind::Shared => LockType::Read,
        LockKind::Exclusive => LockType::Write,
        LockKind::Unlock => LockType::Unlock,
    }
}
