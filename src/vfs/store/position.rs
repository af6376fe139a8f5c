//! Where a descriptor's file is now. Anyone may have moved it, so the kernel is asked each time.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
    Ok((std::os::fd::AsFd::as_fd(descriptors), DecInt::new(fd.as_raw_fd())))
}

/// Opens the descriptor's file afresh.
pub fn reopen(fd: BorrowedFd, flags: OFlags) -> Result<OwnedFd> {
    let (dir, name) = magic_link(fd)?;
    fs::openat(dir, name, flags | OFlags::CLOEXEC, Mode::empty())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub path: PathBuf,
    /// That name has been removed.
    pub deleted: bool,
}

/// The file's position if it is no longer `path`, deleted or not as given. `ESTALE` if it cannot be told.
pub fn moved(fd: BorrowedFd, path: &Path, deleted: bool) -> Result<Option<Position>> {
    let (dir, name) = magic_link(fd)?;
    let mut buffer = [MaybeUninit::uninit(); libc::PATH_MAX as usize];
    let now: &[u8] = match fs::readlinkat_raw(dir, name, &mut buffer) {
        Ok((now, _)) => now,
        // Too deep for the kernel to name.
        Err(Errno::NAMETOOLONG) if deleted || leads_to(path, fd) => return Ok(None),
        Err(Errno::NAMETOOLONG) if Stat::of(fd)?.links == 0 => {
            return Ok(Some(Position { path: path.to_owned(), deleted: true }));
        }
        Err(Errno::NAMETOOLONG) => return Err(Errno::STALE),
        Err(errno) => return Err(errno),
    };
    let known = path.as_os_str().as_bytes();
    let suffix = if deleted { DELETED } else { b"" };
    // Where letter case is ignored, the kernel spells a name as whoever first asked for it did.
    let respelled = || !deleted && !now.ends_with(DELETED) && leads_to(path, fd);
    if now.strip_suffix(suffix) == Some(known) || respelled() {
        return Ok(None);
    }
    // The kernel's answer is not always a path: a name may itself end in " (deleted)", and on a
    // detached filesystem the answer starts at that filesystem's root.
    let position =
        |path: &[u8], deleted| Position { path: OsStr::from_bytes(path).into(), deleted };
    let literal = position(now, false);
    if leads_to(&literal.path, fd) {
        return Ok(Some(literal));
    }
    let last = match now.strip_suffix(DELETED) {
        Some(last) if last == known => return Ok(Some(position(last, true))),
        Some(last) => position(last, true),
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
        here = match real::step(std::os::fd::AsFd::as_fd(&here), name).ok()? {
            real::Step::Entry(entry) => entry,
            real::Step::Beside => return None,
        };
    }
    Stat::of(here).ok()
}
