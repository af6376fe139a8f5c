//! Where a descriptor's file is now. Anyone may have moved it, so the kernel is asked each time.

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::{Result, Stat};
use crate::real;

const DELETED: &[u8] = b" (deleted)";

static DESCRIPTORS: LazyLock<Result<OwnedFd>> =
    LazyLock::new(|| fs::open("/proc/self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));

/// A directory and a name in it that lead to the descriptor's own file, whatever its path.
pub fn magic_link(fd: BorrowedFd) -> Result<(BorrowedFd<'static>, DecInt)> {
    let descriptors = DESCRIPTORS.as_ref().map_err(|errno| *errno)?;
    Ok((descriptors.as_fd(), DecInt::new(fd.as_raw_fd())))
}

/// Opens the descriptor's file afresh.
pub fn reopen(fd: BorrowedFd, flags: OFlags) -> Result<OwnedFd> {
    let (dir, name) = magic_link(fd)?;
    fs::openat(dir, name, flags | OFlags::CLOEXEC, Mode::empty())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub path: PathBuf,
    /// If that name has been removed, the last one that the file was seen to have. The two differ
    /// when the file or its directory was moved, and it cannot be told which came first.
    pub deleted: Option<PathBuf>,
}

impl Position {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), deleted: None }
    }
}

/// The file's position if it is no longer at `path`. `ESTALE` if it cannot be told.
pub fn moved(fd: BorrowedFd, path: &Path) -> Result<Option<Position>> {
    let (dir, name) = magic_link(fd)?;
    moved_by(fd, (dir, name.as_c_str()), path)
}

/// Keeps one descriptor's link open once it is asked about often, which halves the cost of asking.
#[derive(Default)]
pub struct Tracker {
    asked: AtomicU8,
    link: OnceLock<Option<OwnedFd>>,
}

impl Tracker {
    const OFTEN: u8 = 6;

    /// As [`moved`]. It must always be given the same descriptor.
    pub fn moved(&self, fd: BorrowedFd, path: &Path) -> Result<Option<Position>> {
        if self.link.get().is_none() && self.asked.fetch_add(1, Relaxed) < Self::OFTEN {
            return moved(fd, path);
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        match self.link.get_or_init(|| reopen(fd, flags).ok()) {
            Some(link) => moved_by(fd, (link.as_fd(), c""), path),
            None => moved(fd, path),
        }
    }
}

fn moved_by(
    fd: BorrowedFd,
    (dir, name): (BorrowedFd, &CStr),
    path: &Path,
) -> Result<Option<Position>> {
    let deleted = |last: &Path| Position { path: last.to_owned(), deleted: Some(path.to_owned()) };
    let mut buffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    let now: &[u8] = match fs::readlinkat_raw(dir, name, &mut buffer) {
        Ok((now, _)) => now,
        // Too deep for the kernel to name.
        Err(Errno::NAMETOOLONG) if leads_to(path, fd) => return Ok(None),
        Err(Errno::NAMETOOLONG) if Stat::of(fd)?.links == 0 => {
            return Ok(Some(deleted(path)));
        }
        Err(Errno::NAMETOOLONG) => return Err(Errno::STALE),
        Err(errno) => return Err(errno),
    };
    let known = path.as_os_str().as_bytes();
    // Where letter case is ignored, the kernel spells a name as whoever first asked for it did.
    if now == known || (!now.ends_with(DELETED) && leads_to(path, fd)) {
        return Ok(None);
    }
    // The kernel's answer is not always a path: a name may itself end in " (deleted)", and on a
    // detached filesystem the answer starts at that filesystem's root.
    let literal = Position::at(OsStr::from_bytes(now));
    if leads_to(&literal.path, fd) {
        return Ok(Some(literal));
    }
    let last = match now.strip_suffix(DELETED) {
        Some(last) if last == known => return Ok(Some(deleted(path))),
        Some(last) => deleted(Path::new(OsStr::from_bytes(last))),
        // It has moved on already.
        None => literal,
    };
    let mount = Stat::of(fd)?.identity.mount;
    let nearest = last.path.ancestors().skip(1).find_map(|above| real::open(above).ok());
    match nearest {
        Some(above) if Stat::of(&above)?.identity.mount == mount => Ok(Some(last)),
        _ => Err(Errno::STALE),
    }
}

fn leads_to(path: &Path, fd: BorrowedFd) -> bool {
    match (stat_path(path), Stat::of(fd)) {
        (Some(there), Ok(here)) => there.identity.same_file(&here.identity),
        _ => false,
    }
}

/// The attributes of the entry at a real path of any length.
pub fn stat_path(path: &Path) -> Option<Stat> {
    let mut here = real::open(Path::new("/")).ok()?;
    for name in path.iter().skip(1) {
        here = match real::step(here.as_fd(), name).ok()? {
            real::Step::Entry(entry) => entry,
            real::Step::Beside => return None,
        };
    }
    Stat::of(here).ok()
}
