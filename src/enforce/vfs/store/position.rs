//! Where a descriptor's file is now. Anyone may have moved it, so the kernel is asked each time.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::path::DecInt;
use rustix::process::{Resource, getrlimit};

use super::{Result, Stat, errno};
use crate::os::real;

const DELETED: &[u8] = b" (deleted)";
const MAX_LINKS: u64 = 2048;

static DESCRIPTORS: LazyLock<Result<OwnedFd>> =
    LazyLock::new(|| fs::open("/proc/self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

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

/// The descriptor's link, kept open, which halves the cost of reading it. A link follows its number
/// from file to file, so only the low numbers, which are used again and again, have one.
fn kept_link(fd: BorrowedFd) -> Option<BorrowedFd<'static>> {
    static LINKS: LazyLock<Vec<OnceLock<Option<OwnedFd>>>> = LazyLock::new(|| {
        (0..MAX_LINKS.min(descriptor_limit() / 8)).map(|_| OnceLock::new()).collect()
    });
    let link = LINKS.get(fd.as_raw_fd() as usize)?;
    link.get_or_init(|| reopen(fd, OFlags::PATH | OFlags::NOFOLLOW).ok()).as_ref().map(AsFd::as_fd)
}

/// The file's position if it is no longer at `path`. `ESTALE` if it cannot be told.
pub fn moved(fd: BorrowedFd, path: &Path) -> Result<Option<Position>> {
    // The kernel cannot name a path this long, and would walk most of it before it said so.
    if is_too_long(path) && leads_to(path, fd) {
        return Ok(None);
    }
    let (dir, name) = magic_link(fd)?;
    let (dir, name) = kept_link(fd).map_or((dir, name.as_c_str()), |link| (link, c""));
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
    if is_on_mount_of(fd, &last.path)? { Ok(Some(last)) } else { Err(Errno::STALE) }
}

/// Whether the kernel's name for a descriptor is a path here, although it cannot be followed to its end.
pub fn is_on_mount_of(fd: BorrowedFd, path: &Path) -> Result<bool> {
    let Some(nearest) = path.ancestors().skip(1).find_map(|above| real::open(above).ok()) else {
        return Ok(false);
    };
    Ok(Stat::of(nearest)?.identity.mount == Stat::of(fd)?.identity.mount)
}

pub fn is_too_long(path: &Path) -> bool {
    path.as_os_str().len() >= libc::PATH_MAX as usize
}

fn leads_to(path: &Path, fd: BorrowedFd) -> bool {
    match (stat_path(path), Stat::of(fd)) {
        (Some(there), Ok(here)) => there.identity.same_file(&here.identity),
        _ => false,
    }
}

/// The attributes of the entry at a real path of any length.
pub fn stat_path(path: &Path) -> Option<Stat> {
    open_path(path).and_then(Stat::of).ok()
}

/// The entry at a real path of any length. It follows no symlink.
pub fn open_path(path: &Path) -> Result<OwnedFd> {
    let mut here = real::open(Path::new("/")).map_err(errno)?;
    let mut rest = path.as_os_str().as_bytes();
    while let Some(relative) = rest.strip_prefix(b"/").filter(|relative| !relative.is_empty()) {
        // As much as the kernel takes in one call, unless that crosses a mount.
        let is_slash = |byte: &u8| *byte == b'/';
        let longest = relative
            .get(..libc::PATH_MAX as usize)
            .and_then(|head| head.iter().rposition(is_slash));
        let (most, after_most) = relative.split_at(longest.unwrap_or(relative.len()));
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        (here, rest) = match fs::openat2(&here, most, flags, Mode::empty(), resolve) {
            Err(Errno::XDEV) => {
                let (name, after) =
                    relative.split_at(relative.iter().position(is_slash).unwrap_or(relative.len()));
                match real::step(here.as_fd(), OsStr::from_bytes(name)).map_err(errno)? {
                    real::Step::Entry(entry) => (entry, after),
                    real::Step::Beside => return Err(Errno::XDEV),
                }
            }
            entry => (entry?, after_most),
        };
    }
    Ok(here)
}
