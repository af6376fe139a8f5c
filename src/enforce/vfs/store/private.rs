//! The upper layer of a run: its private copies and held changes, as the session sees them.
//!
//! [`crate::enforce::state::upper`] describes the stored format.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self, AtFlags, FileType, Mode};
use rustix::io::Errno;

use super::dir::{DIRECTORY, Layer, NO_SYMLINKS};
use super::{ChildPath, Dir, EntryStat, Result, Stat, Store, position, scan};
use crate::decide::monitor::{GitFile, Hold, Monitor, hold_in_git_dir};
use crate::decide::policy::{Policy, Zone};
use crate::enforce::state::upper::{HELD, OPAQUE, WHITEOUT, is_reserved};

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

/// Whether an entry of `upper` is in the session's view. One that is not only leads to other entries,
/// and stands or falls with the real directory, or is left from a place that is no longer private.
pub(super) fn is_shown(dir: &Dir, upper: BorrowedFd, name: &OsStr, policy: &Policy) -> bool {
    let is_private =
        || dir.has_private && policy.classify(&dir.path.join(name)).zone != Zone::Ordinary;
    let is_dir = || Stat::at(upper, name, AtFlags::empty()).is_ok_and(|stat| stat.is_dir());
    dir.found.in_upper_layer()
        || is_private()
        || (exists(upper, HELD.as_ref()) && (!is_dir() || is_opaque(upper, name)))
}

fn exists(dir: BorrowedFd, path: &Path) -> bool {
    fs::statat(dir, path, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

fn is_opaque(dir: BorrowedFd, name: &OsStr) -> bool {
    exists(dir, &Path::new(name).join(OPAQUE))
}

/// Makes a whiteout or a marker, unless something has that name.
fn put_whiteout(dir: BorrowedFd, path: &Path) -> Result<()> {
    match fs::symlinkat(WHITEOUT, dir, path) {
        Err(Errno::EXIST) => Ok(()),
        made => made,
    }
}

pub(super) fn make_opaque(dir: BorrowedFd, name: &OsStr) -> Result<()> {
    put_whiteout(dir, &Path::new(name).join(OPAQUE))
}

/// Removes a directory of the upper layer that holds nothing but whiteouts and others like itself.
fn remove_scaffolding(parent: BorrowedFd, name: &OsStr) -> Result<()> {
    let mut pending = vec![(Path::new(name).to_owned(), false)];
    while let Some((path, is_emptied)) = pending.pop() {
        if is_emptied {
            fs::unlinkat(parent, &path, AtFlags::REMOVEDIR)?;
            continue;
        }
        let dir = match fs::openat2(parent, &path, DIRECTORY, Mode::empty(), NO_SYMLINKS) {
            Err(Errno::NOENT) => continue,
            Err(Errno::NOTDIR | Errno::LOOP) => return Err(Errno::NOTEMPTY),
            dir => dir?,
        };
        pending.push((path.clone(), true));
        let (whiteouts, others): (Vec<_>, Vec<_>) = scan::entries(dir.as_fd())?
            .into_iter()
            .partition(|entry| is_whiteout(dir.as_fd(), &entry.name));
        let is_dir = |entry: &scan::Entry| {
            Stat::at(&dir, &entry.name, AtFlags::empty()).is_ok_and(|stat| stat.is_dir())
        };
        if !others.iter().all(is_dir) {
            return Err(Errno::NOTEMPTY);
        }
        for entry in whiteouts {
            fs::unlinkat(&dir, &*entry.name, AtFlags::empty())?;
        }
        pending.extend(others.iter().map(|entry| (path.join(&*entry.name), false)));
    }
    Ok(())
}

impl ChildPath {
    /// Whether the session has removed a real entry here, in its own view only.
    pub fn is_whited_out(&self, policy: &Policy) -> Result<bool> {
        let name = self.name();
        Ok(self.dir.upper()?.is_some_and(|upper| {
            is_whiteout(upper, name) && is_shown(&self.dir, upper, name, policy)
        }))
    }

    /// Whether the upper layer has a directory here, which leads to held changes or once did.
    pub(super) fn has_upper_dir(&self) -> Result<bool> {
        let is_dir =
            |upper| Stat::at(upper, self.name(), AtFlags::empty()).is_ok_and(|stat| stat.is_dir());
        Ok(self.dir.upper()?.is_some_and(is_dir))
    }
}

impl Store {
    /// A directory's counterpart in the upper layer. It and those above it are made if need be, with
    /// their originals' permissions.
    pub(super) fn make_upper_dir<'d>(&self, dir: &'d Dir) -> Result<BorrowedFd<'d>> {
        if let Some(upper) = dir.upper()? {
            return Ok(upper);
        }
        let root = self.shared.upper.as_ref().ok_or(Errno::ACCESS)?;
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
        self.shared.upper_dirs_changed();
        Ok(dir.upper.get_or_init(|| here).as_fd())
    }

    /// The same for the directory of `child`, which is about to get an entry for it.
    pub(super) fn upper_dir_for<'c>(
        &self,
        child: &'c ChildPath,
        monitor: &Monitor,
    ) -> Result<BorrowedFd<'c>> {
        let dir = self.make_upper_dir(&child.dir)?;
        if monitor.is_held_change(child.vacancy()) {
            put_whiteout(dir, HELD.as_ref())?;
        }
        Ok(dir)
    }

    /// The directory in which to change a name: the upper layer's if `upper`, else the real one.
    pub(super) fn layer<'d>(&self, dir: &'d Dir, upper: bool) -> Result<BorrowedFd<'d>> {
        if upper { self.make_upper_dir(dir) } else { dir.real() }
    }

    pub(super) fn find_layered(
        &self,
        child: &ChildPath,
        policy: &Policy,
    ) -> Result<Option<EntryStat>> {
        let name = child.name();
        let Some(dir) = child.dir.upper()?.filter(|_| !is_reserved(name)) else {
            return self.find_lower(child, policy);
        };
        let upper = match Stat::at(dir, name, AtFlags::empty()) {
            Err(Errno::NOENT) => return self.find_lower(child, policy),
            upper => upper?,
        };
        if upper.is_dir()
            && let Some(real) = self.find_lower(child, policy)?.filter(|real| real.stat.is_dir())
            && !is_opaque(dir, name)
        {
            return Ok(Some(EntryStat {
                stat: merged(real.stat, upper, &child.path, policy),
                ..real
            }));
        }
        if !is_shown(&child.dir, dir, name, policy) {
            return self.find_lower(child, policy);
        }
        if upper.file_type == FileType::Symlink && is_whiteout(dir, name) {
            return Ok(None);
        }
        Ok(Some(EntryStat { stat: upper, layer: Layer::Upper }))
    }

    /// Makes room for a new entry in the upper layer, and gives the directory for it.
    pub(super) fn vacate<'c>(
        &self,
        child: &'c ChildPath,
        monitor: &Monitor,
    ) -> Result<BorrowedFd<'c>> {
        if is_reserved(child.name()) {
            return Err(Errno::PERM);
        }
        let dir = self.upper_dir_for(child, monitor)?;
        if is_whiteout(dir, child.name()) {
            fs::unlinkat(dir, child.name(), AtFlags::empty())?;
        }
        Ok(dir)
    }

    /// Hides the real entry, if there is one and nothing in the upper layer is over it.
    pub(super) fn hide_original(&self, child: &ChildPath, monitor: &Monitor) -> Result<()> {
        if !self.shows_through(child, monitor.policy)? {
            return Ok(());
        }
        put_whiteout(self.upper_dir_for(child, monitor)?, child.name().as_ref())
    }

    /// Removes the upper part of a directory that the session sees as empty.
    pub(super) fn remove_upper_dir(
        &self,
        child: &ChildPath,
        found: EntryStat,
        policy: &Policy,
    ) -> Result<()> {
        if !self.merge(&self.enter(child, found, policy)?, policy)?.is_empty() {
            return Err(Errno::NOTEMPTY);
        }
        child.dir.upper()?.map_or(Ok(()), |parent| remove_scaffolding(parent, child.name()))
    }

    /// Removes a real directory that has a part in the upper layer. If it still has files whose removal
    /// is held, its own removal is held too.
    pub(super) fn remove_merged_dir(
        &self,
        child: &ChildPath,
        found: EntryStat,
        monitor: &Monitor,
    ) -> Result<()> {
        let (policy, name) = (monitor.policy, child.name());
        let dir = Arc::new(self.enter(child, found, policy)?);
        if !self.merge(&dir, policy)?.is_empty() {
            return Err(Errno::NOTEMPTY);
        }
        let mut holds_removals = false;
        for entry in scan::entries(dir.real()?)? {
            let left = dir.child(&entry.name)?;
            if left.is_whited_out(policy)? {
                // The owner's settings must not be deleted where a copy of them would be held.
                let is_config =
                    hold_in_git_dir(left.name().as_ref()) == Some(Hold::Judged(GitFile::Config));
                let goes = monitor.goes_with_directory(left.vacancy())
                    && (!is_config || self.would_land(monitor, &left));
                holds_removals |=
                    !(goes && fs::unlinkat(dir.real()?, left.name(), AtFlags::empty()).is_ok());
            }
        }
        let parent = self.make_upper_dir(&child.dir)?;
        if holds_removals {
            remove_scaffolding(parent, name)?;
            return self.hide_original(child, monitor);
        }
        fs::unlinkat(child.dir.real()?, name, AtFlags::REMOVEDIR)?;
        // What is left there is out of the session's view, and `taintfs diff` still lists it.
        let _ = remove_scaffolding(parent, name);
        Ok(())
    }

    /// Shows a real directory whose removal was held again, as an empty one. An opaque directory would
    /// be simpler, but all that the session then made in it would be held.
    pub(super) fn restore_empty(
        &self,
        child: &ChildPath,
        real: EntryStat,
        monitor: &Monitor,
    ) -> Result<()> {
        let dir = Arc::new(self.enter(child, real, monitor.policy)?);
        self.vacate(child, monitor)?;
        scan::entries(dir.real()?)?
            .iter()
            .try_for_each(|entry| self.hide_original(&dir.child(&entry.name)?, monitor))
    }

    /// Runs `rename`, which moves a real directory, and moves the held changes below it too.
    pub(super) fn rename_merged_dir(
        &self,
        (from, to): (&ChildPath, &ChildPath),
        rename: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if to.has_upper_dir()? {
            // Removals that are held there must not come undone, so the caller must copy.
            let is_empty = |found| {
                Ok(scan::entries(self.open_found(to, &found, DIRECTORY)?.as_fd())?.is_empty())
            };
            if !self.find_real(to)?.map_or(Ok(true), is_empty)? {
                return Err(Errno::XDEV);
            }
            remove_scaffolding(self.make_upper_dir(&to.dir)?, to.name())?;
        }
        if !from.has_upper_dir()? {
            return rename();
        }
        let (old, new) = (self.make_upper_dir(&from.dir)?, self.make_upper_dir(&to.dir)?);
        rename()?;
        let moved = fs::renameat(old, from.name(), new, to.name());
        self.shared.upper_dirs_changed();
        moved
    }
}
