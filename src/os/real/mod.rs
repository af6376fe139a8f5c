//! The real directory tree, as it lies under taintfs mounts.
//!
//! Going through a taintfs mount would raise its session's taint, or deadlock its server. Nothing here
//! sends a request to one.

mod beneath;

use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, read_dir};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{self, Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

pub use beneath::{keep_namespaces, lend, namespaces, shown_by, uncover};

use crate::os::mounts::{self, Kind};
use crate::os::text::printable;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub enum Step {
    /// An `O_PATH | O_NOFOLLOW` descriptor.
    Entry(OwnedFd),
    /// A taintfs mount that shows some other directory.
    Beside,
}

/// Opens one entry, crossing ordinary mounts. Where taintfs covers a directory, opens the directory.
///
/// `ENOTCONN` when no process can supply the covered directory. `name` must not be `..`, which would climb into a covering mount.
pub fn step(dir: BorrowedFd<'_>, name: &OsStr) -> io::Result<Step> {
    let flags = HANDLE | OFlags::NOFOLLOW;
    match fs::openat2(dir, name, flags, Mode::empty(), ResolveFlags::NO_XDEV) {
        Err(Errno::XDEV) => {}
        entry => return Ok(Step::Entry(entry?)),
    }
    let entry = fs::openat(dir, name, flags, Mode::empty())?;
    let Some(mount) = mounts::taintfs_mount_of(&entry)? else { return Ok(Step::Entry(entry)) };
    let Some(source) = mount.source.as_ref().filter(|source| source.kind != Kind::Beside) else {
        return Ok(Step::Beside);
    };
    let point = path_of(&entry)?;
    drop(entry);
    let covered = beneath::directory(source, &point)?;
    // A bind mount of a taintfs mount has the same source, but covers something else.
    Ok(if path_of(&covered)? == point { Step::Entry(covered) } else { Step::Beside })
}

/// An `O_PATH` descriptor of what `path` leads to, following symlinks.
pub fn open(path: &Path) -> io::Result<OwnedFd> {
    let path = path::absolute(path)?;
    match fs::openat2(CWD, &path, HANDLE, Mode::empty(), ResolveFlags::NO_XDEV) {
        Err(Errno::XDEV | Errno::AGAIN) => Ok(Walk::along(&path, None)?.here),
        entry => Ok(entry?),
    }
}

/// As [`open`], making each missing directory with `mode`.
pub fn create_dir_all(path: &Path, mode: Mode) -> io::Result<OwnedFd> {
    Ok(Walk::along(path, Some(mode))?.here)
}

/// The absolute path, free of symlinks, of something that exists.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    Ok(Walk::along(path, None)?.path)
}

/// The absolute form of a path that the owner typed.
///
/// Only the working directory and the home directory are resolved. A session may have made any other
/// symlink, to turn the name of a file that the owner means into the name of one that they do not.
pub fn as_written(typed: &Path) -> io::Result<PathBuf> {
    let in_home = |home: PathBuf| Some(canonical(&home).ok()?.join(typed.strip_prefix(home).ok()?));
    let whole = match std::env::home_dir().and_then(in_home) {
        Some(path) => path,
        None if typed.is_absolute() => typed.to_owned(),
        None => canonical(".".as_ref())?.join(typed),
    };
    let mut path = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            other => path.push(other),
        }
    }
    Ok(path)
}

/// The target of a symlink. `EINVAL` when `path` is something else.
pub fn read_link(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    match step(open(parent)?.as_fd(), name)? {
        Step::Entry(entry) if is_link(&entry)? => target(&entry),
        _ => Err(Errno::INVAL.into()),
    }
}

/// A path that leads to the descriptor's own file, for calls that take only paths.
pub fn proc_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// The path and type of each entry of a directory.
pub fn list(
    dir: &Path,
) -> io::Result<impl Iterator<Item = io::Result<(PathBuf, std::fs::FileType)>>> {
    let opened = open(dir)?;
    let describe = move |entry: DirEntry| Ok((dir.join(entry.file_name()), entry.file_type()?));
    Ok(read_dir(proc_path(&opened))?.map(move |entry| entry.and_then(describe)))
}

/// Where the descriptor's file is now.
pub fn path_of(fd: impl AsFd) -> io::Result<PathBuf> {
    std::fs::read_link(proc_path(&fd))
}

fn is_link(entry: &OwnedFd) -> io::Result<bool> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let mode = fs::statx(entry, "", flags, StatxFlags::TYPE)?.stx_mode;
    Ok(FileType::from_raw_mode(mode.into()) == FileType::Symlink)
}

fn target(link: &OwnedFd) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(fs::readlinkat(link, "", Vec::new())?.into_bytes()).into())
}

/// Path resolution by steps. It keeps the directories above, so as never to look up `..`.
struct Walk {
    here: OwnedFd,
    path: PathBuf,
    above: Vec<OwnedFd>,
    links: usize,
    create: Option<Mode>,
}

impl Walk {
    fn along(path: &Path, create: Option<Mode>) -> io::Result<Self> {
        let here = fs::open("/", HANDLE, Mode::empty())?;
        let mut walk = Self { here, path: "/".into(), above: Vec::new(), links: 0, create };
        walk.follow(&path::absolute(path)?)?;
        Ok(walk)
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => while self.climb() {},
                Component::ParentDir => drop(self.climb()),
                Component::Normal(name) => self.enter(name)?,
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn climb(&mut self) -> bool {
        let Some(parent) = self.above.pop() else { return false };
        self.here = parent;
        self.path.pop()
    }

    fn enter(&mut self, name: &OsStr) -> io::Result<()> {
        let found = match (step(self.here.as_fd(), name), self.create) {
            (Err(error), Some(mode)) if error.kind() == ErrorKind::NotFound => {
                match fs::mkdirat(&self.here, name, mode) {
                    Ok(()) | Err(Errno::EXIST) => step(self.here.as_fd(), name)?,
                    Err(errno) => return Err(errno.into()),
                }
            }
            (found, _) => found?,
        };
        let Step::Entry(entry) = found else {
            let point = printable(self.path.join(name));
            let problem =
                format!("{point} is a taintfs mount of another directory: use the real path");
            return Err(io::Error::new(ErrorKind::CrossesDevices, problem));
        };
        if is_link(&entry)? {
            self.links += 1;
            if self.links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            return self.follow(&target(&entry)?);
        }
        self.above.push(std::mem::replace(&mut self.here, entry));
        self.path.push(name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_resolve_as_the_kernel_resolves_them() {
        let temp = tempfile::tempdir().unwrap();
        let top = temp.path();
        create_dir_all(&top.join("a/b"), Mode::RWXU).unwrap();
        symlink("a/b", top.join("relative")).unwrap();
        symlink(top.join("relative"), top.join("absolute")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        for path in ["a", "relative/..", "absolute/./../b", "loop", "missing", "/proc/sys/.."] {
            let path = top.join(path);
            let code = |error: io::Error| error.raw_os_error();
            assert_eq!(canonical(&path).map_err(code), path.canonicalize().map_err(code));
        }
        assert_eq!(read_link(&top.join("relative")).unwrap(), Path::new("a/b"));
        assert_eq!(read_link(&top.join("a")).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
