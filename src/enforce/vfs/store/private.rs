//! The copy-on-write layer of a run.
//!
//! The private store mirrors absolute paths. An entry there hides the real one, and two directories
//! merge. A symlink to [`WHITEOUT`] stands for a removed entry, and a directory that holds
//! [`OPAQUE`] hides the real directory's entries. This is part of the session's stored format.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::dir::Layer;
use super::{ChildPath, Dir, Found, Result, Stat, Store, list, position};
use crate::decide::policy::{Policy, Zone};

const WHITEOUT: &str = "taintfs:whiteout";
const OPAQUE: &str = ".taintfs-opaque";
pub(super) const COPY: &str = ".taintfs-copy";
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const NO_SYMLINKS: ResolveFlags = ResolveFlags::NO_SYMLINKS.union(ResolveFlags::BENEATH);

pub(super) fn is_reserved(name: &OsStr) -> bool {
    name == OPAQUE || name == COPY
}

/// A directory in a private place shows its copy's attributes, one on the way there its own.
pub(super) fn merged(real: Stat, upper: Stat, path: &Path, policy: &Policy) -> Stat {
    if policy.classify(path).zone != Zone::Private {
        return real;
    }
    // A link count of 1 tells `find` not to guess the number of subdirectories from it.
    Stat {
        identity: real.identity,
        born: real.born,
        mount_root: real.mount_root,
        links: 1,
        ..upper
    }
}

pub(super) fn is_whiteout(dir: BorrowedFd, name: &OsStr) -> bool {
    fs::readlinkat(dir, name, Vec::new())
        .is_ok_and(|target| target.as_bytes() == WHITEOUT.as_bytes())
}

/// Whether an entry of the private store only leads to private places, and so stands or falls with
/// the real one.
pub(super) fn is_leftover(dir: &Dir, path: &Path, policy: &Policy) -> bool {
    !dir.found.in_upper_layer() && policy.classify(path).zone == Zone::Ordinary
}

fn is_opaque(dir: BorrowedFd, name: &OsStr) -> bool {
    fs::statat(dir, Path::new(name).join(OPAQUE), AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

pub(super) fn make_opaque(dir: BorrowedFd, name: &OsStr) -> Result<()> {
    match fs::symlinkat(WHITEOUT, dir, Path::new(name).join(OPAQUE)) {
        Err(Errno::EXIST) => Ok(()),
        made => made,
    }
}

impl Store {
    /// The directory's counterpart in the private store, if it has one.
    pub(super) fn upper_dir<'d>(&self, dir: &'d Dir) -> Result<Option<BorrowedFd<'d>>> {
        let Some(root) = self.private.as_ref().filter(|_| dir.layered) else { return Ok(None) };
        if let Some(upper) = dir.upper.get() {
            return Ok(Some(upper.as_fd()));
        }
        let inside = [b".", dir.path.as_os_str().as_bytes()].concat();
        match fs::openat2(root, inside, DIRECTORY, Mode::empty(), NO_SYMLINKS) {
            Ok(upper) => Ok(Some(dir.upper.get_or_init(|| upper).as_fd())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(errno) => Err(errno),
        }
    }

    /// As [`Self::upper_dir`], making it and those above it with their originals' permissions.
    pub(super) fn make_upper_dir<'d>(&self, dir: &'d Dir) -> Result<BorrowedFd<'d>> {
        if let Some(upper) = self.upper_dir(dir)? {
            return Ok(upper);
        }
        let root = self.private.as_ref().filter(|_| dir.layered).ok_or(Errno::ACCESS)?;
        let mut here = position::reopen(root.as_fd(), DIRECTORY)?;
        let mut path = Path::new("/").to_owned();
        for name in dir.path.iter().skip(1) {
            path.push(name);
            match fs::mkdirat(&here, name, Mode::RWXU) {
                Ok(()) => {
                    let original = position::stat_path(&path).map_or(0, |stat| stat.permissions);
                    let mode = Mode::from_raw_mode(u32::from(original) & 0o777) | Mode::RWXU;
                    fs::chmodat(&here, name, mode, AtFlags::empty())?;
                }
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno),
            }
            here = fs::openat2(&here, name, DIRECTORY, Mode::empty(), NO_SYMLINKS)?;
        }
        Ok(dir.upper.get_or_init(|| here).as_fd())
    }

    /// The directory in which to change a name: the private store's if `upper`, else the real one.
    pub(super) fn layer<'d>(&self, dir: &'d Dir, upper: bool) -> Result<BorrowedFd<'d>> {
        if upper { self.make_upper_dir(dir) } else { dir.real() }
    }

    pub(super) fn find_layered(&self, child: &ChildPath, policy: &Policy) -> Result<Option<Found>> {
        let name = child.name();
        let Some(dir) = self.upper_dir(&child.dir)?.filter(|_| !is_reserved(name)) else {
            return self.find_real(child);
        };
        let upper = match Stat::at(dir, name, AtFlags::empty()) {
            Err(Errno::NOENT) => return self.find_real(child),
            upper => upper?,
        };
        if upper.file_type == FileType::Symlink && is_whiteout(dir, name) {
            return Ok(None);
        }
        if upper.is_dir()
            && let Some(real) = self.find_real(child)?.filter(|real| real.stat.is_dir())
            && !is_opaque(dir, name)
        {
            return Ok(Some(Found { stat: merged(real.stat, upper, &child.path, policy), ..real }));
        }
        if is_leftover(&child.dir, &child.path, policy) {
            return self.find_real(child);
        }
        Ok(Some(Found { stat: upper, layer: Layer::Upper }))
    }

    /// Makes room for a new private entry, and gives the directory for it.
    pub(super) fn vacate<'s>(&self, child: &'s ChildPath) -> Result<BorrowedFd<'s>> {
        if is_reserved(child.name()) {
            return Err(Errno::PERM);
        }
        let dir = self.make_upper_dir(&child.dir)?;
        if is_whiteout(dir, child.name()) {
            fs::unlinkat(dir, child.name(), AtFlags::empty())?;
        }
        Ok(dir)
    }

    /// Hides the real entry, if there is one and nothing private is over it.
    pub(super) fn hide_original(&self, child: &ChildPath) -> Result<()> {
        if self.find_real(child)?.is_none() {
            return Ok(());
        }
        match fs::symlinkat(WHITEOUT, self.make_upper_dir(&child.dir)?, child.name()) {
            Err(Errno::EXIST) => Ok(()),
            hidden => hidden,
        }
    }

    /// Removes the private part of a directory that the session sees as empty.
    pub(super) fn remove_upper_dir(
        &self,
        child: &ChildPath,
        found: Found,
        policy: &Policy,
    ) -> Result<()> {
        let dir = self.enter(child, found, policy)?;
        if !self.merge(&dir, policy)?.is_empty() {
            return Err(Errno::NOTEMPTY);
        }
        let Some(upper) = self.upper_dir(&dir)? else { return Ok(()) };
        for marker in list::entries(upper)? {
            fs::unlinkat(upper, &*marker.name, AtFlags::empty())?;
        }
        fs::unlinkat(self.make_upper_dir(&child.dir)?, child.name(), AtFlags::REMOVEDIR)
    }
}
