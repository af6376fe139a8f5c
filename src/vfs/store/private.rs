//! The copy-on-write layer of a run.
//!
//! The private store mirrors absolute paths. An entry there hides the real one, and two directories
//! merge. A symlink to [`WHITEOUT`] stands for a removed entry, and a directory that holds
//! [`OPAQUE`] hides the real directory's entries. This is part of the session's stored format.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Timestamps};
use rustix::io::Errno;

use super::dir::Layer;
use super::{Dir, Found, Result, Spot, Stat, Store, errno, list, meta, position};
use crate::monitor::{Monitor, Place, Verdict};
use crate::policy::{Policy, Zone};
use crate::session::{Action, Permit};

const WHITEOUT: &str = "taintfs:whiteout";
const OPAQUE: &str = ".taintfs-opaque";
const COPY: &str = ".taintfs-copy";
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const NO_SYMLINKS: ResolveFlags = ResolveFlags::NO_SYMLINKS.union(ResolveFlags::BENEATH);

pub(super) fn is_reserved(name: &OsStr) -> bool {
    name == OPAQUE || name == COPY
}

/// A directory in a private place shows its copy's attributes, one on the way there its own.
pub(super) fn merged(real: Stat, own: Stat, path: &Path, policy: &Policy) -> Stat {
    if policy.classify(path).zone != Zone::Private {
        return real;
    }
    // A link count of 1 tells `find` not to guess the number of subdirectories from it.
    Stat { identity: real.identity, born: real.born, mount_root: real.mount_root, links: 1, ..own }
}

pub(super) fn is_whiteout(dir: BorrowedFd, name: &OsStr) -> bool {
    fs::readlinkat(dir, name, Vec::new())
        .is_ok_and(|target| target.as_bytes() == WHITEOUT.as_bytes())
}

/// Whether an entry of the private store only leads to private places, and so stands or falls with
/// the real one.
pub(super) fn is_leftover(dir: &Dir, path: &Path, policy: &Policy) -> bool {
    !dir.found.is_own() && policy.classify(path).zone == Zone::Ordinary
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
    pub(super) fn own_dir<'d>(&self, dir: &'d Dir) -> Result<Option<BorrowedFd<'d>>> {
        let Some(root) = self.private.as_ref().filter(|_| dir.layered) else { return Ok(None) };
        if let Some(own) = dir.own.get() {
            return Ok(Some(own.as_fd()));
        }
        let inside = [b".", dir.path.as_os_str().as_bytes()].concat();
        match fs::openat2(root, inside, DIRECTORY, Mode::empty(), NO_SYMLINKS) {
            Ok(own) => Ok(Some(dir.own.get_or_init(|| own).as_fd())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(errno) => Err(errno),
        }
    }

    /// As [`Self::own_dir`], making it and those above it with their originals' permissions.
    pub(super) fn make_own_dir<'d>(&self, dir: &'d Dir) -> Result<BorrowedFd<'d>> {
        if let Some(own) = self.own_dir(dir)? {
            return Ok(own);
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
        Ok(dir.own.get_or_init(|| here).as_fd())
    }

    /// The directory in which to change a name: the private store's if `own`, else the real one.
    pub(super) fn layer<'d>(&self, dir: &'d Dir, own: bool) -> Result<BorrowedFd<'d>> {
        if own { self.make_own_dir(dir) } else { dir.real() }
    }

    pub(super) fn find_layered(&self, spot: &Spot, policy: &Policy) -> Result<Option<Found>> {
        let name = spot.name();
        let Some(dir) = self.own_dir(&spot.dir)?.filter(|_| !is_reserved(name)) else {
            return self.find_real(spot);
        };
        let own = match Stat::at(dir, name, AtFlags::empty()) {
            Err(Errno::NOENT) => return self.find_real(spot),
            own => own?,
        };
        if own.file_type == FileType::Symlink && is_whiteout(dir, name) {
            return Ok(None);
        }
        if own.is_dir()
            && let Some(real) = self.find_real(spot)?.filter(|real| real.stat.is_dir())
            && !is_opaque(dir, name)
        {
            return Ok(Some(Found { stat: merged(real.stat, own, &spot.path, policy), ..real }));
        }
        if is_leftover(&spot.dir, &spot.path, policy) {
            return self.find_real(spot);
        }
        Ok(Some(Found { stat: own, layer: Layer::Own }))
    }

    /// Makes room for a new private entry, and gives the directory for it.
    pub(super) fn vacate<'s>(&self, spot: &'s Spot) -> Result<BorrowedFd<'s>> {
        if is_reserved(spot.name()) {
            return Err(Errno::PERM);
        }
        let dir = self.make_own_dir(&spot.dir)?;
        if is_whiteout(dir, spot.name()) {
            fs::unlinkat(dir, spot.name(), AtFlags::empty())?;
        }
        Ok(dir)
    }

    /// Hides the real entry, if there is one and nothing private is over it.
    pub(super) fn hide_original(&self, spot: &Spot) -> Result<()> {
        if self.find_real(spot)?.is_none() {
            return Ok(());
        }
        match fs::symlinkat(WHITEOUT, self.make_own_dir(&spot.dir)?, spot.name()) {
            Err(Errno::EXIST) => Ok(()),
            hidden => hidden,
        }
    }

    /// Removes the private part of a directory that the session sees as empty.
    pub(super) fn remove_own_dir(&self, spot: &Spot, found: Found, policy: &Policy) -> Result<()> {
        let dir = self.enter(spot, found, policy)?;
        if !self.merge(&dir, policy)?.is_empty() {
            return Err(Errno::NOTEMPTY);
        }
        let Some(own) = self.own_dir(&dir)? else { return Ok(()) };
        for marker in list::entries(own)? {
            fs::unlinkat(own, &*marker.name, AtFlags::empty())?;
        }
        fs::unlinkat(self.make_own_dir(&spot.dir)?, spot.name(), AtFlags::REMOVEDIR)
    }
}

/// Copying an original that is not a directory into the private store.
pub struct CopyUp<'a> {
    pub spot: &'a Spot,
    pub found: Found,
    /// False when the copy is about to be emptied, so that the original is not read.
    pub contents: bool,
}

impl Action for CopyUp<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let place = self.spot.place(&self.found);
        monitor.write(Place { own: true, ..place })?;
        if self.contents { monitor.read(place) } else { Ok(()) }
    }
}

impl Permit<'_, CopyUp<'_>> {
    /// Returns the copy, and a descriptor that reads it. One copy may be made at a time.
    pub fn copy(&self, store: &Store) -> Result<(Stat, OwnedFd)> {
        let CopyUp { spot, found, contents } = **self;
        let dir = store.make_own_dir(&spot.dir)?;
        // Left by a crash, if it is there.
        let _ = fs::unlinkat(dir, COPY, AtFlags::empty());
        let flags = OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let copy = match found.stat.file_type {
            FileType::RegularFile => {
                let flags = flags | OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
                let mut copy = std::fs::File::from(fs::openat(dir, COPY, flags, Mode::RUSR)?);
                if contents {
                    let original = store.open_found(spot, &found, OFlags::RDONLY)?;
                    if position::moved(original.as_fd(), &spot.path)?.is_some() {
                        return Err(Errno::STALE);
                    }
                    std::io::copy(&mut std::fs::File::from(original), &mut copy).map_err(errno)?;
                    // A crash must not leave an empty copy over the original.
                    fs::fdatasync(&copy)?;
                }
                fs::fchmod(&copy, Mode::from_raw_mode(u32::from(found.stat.permissions) & 0o777))?;
                copy.into()
            }
            FileType::Symlink => {
                fs::symlinkat(
                    fs::readlinkat(spot.dir.real()?, spot.name(), Vec::new())?,
                    dir,
                    COPY,
                )?;
                fs::openat(dir, COPY, flags | OFlags::PATH, Mode::empty())?
            }
            _ => return Err(Errno::XDEV),
        };
        let times = Timestamps {
            last_access: meta::timespec(found.stat.accessed),
            last_modification: meta::timespec(found.stat.modified),
        };
        fs::utimensat(dir, COPY, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        fs::renameat(dir, COPY, dir, spot.name())?;
        Ok((Stat::of(&copy)?, copy))
    }
}
