//! The changes that taintfs itself makes to the upper layer, and finding placeholders in the real tree.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, RenameFlags};
use rustix::io::Errno;

use super::deposit::Draft;
use super::dir::{ChildPath, DIRECTORY, EntryStat, Layer, NO_SYMLINKS};
use super::stat::Stat;
use super::{Result, Store, meta, private, scan};
use crate::decide::monitor::{Monitor, Place, Presence, Source, Verdict, presence};
use crate::decide::policy::Policy;
use crate::enforce::session::{Action, Permit};
use crate::enforce::state::upper;

/// One file of a placeholder, which may be a directory.
pub struct Filling {
    pub path: PathBuf,
    pub contents: Vec<u8>,
    pub is_symlink: bool,
    pub is_executable: bool,
}

impl ChildPath {
    pub fn sibling(&self, name: &OsStr) -> Result<Self> {
        self.dir.child(name)
    }

    pub fn presence(&self, real: &EntryStat, policy: &Policy) -> Presence {
        presence(policy, self.place(real))
    }

    pub fn is_superseded(&self, monitor: &Monitor, real: &EntryStat, copy: &Stat) -> bool {
        // A file that was moved here keeps its modification time.
        let written = real.stat.born.into_iter().fold(real.stat.modified, Ord::max);
        !real.stat.is_dir()
            && !copy.is_dir()
            && monitor.supersedes(self.place(real), written > copy.changed)
    }

    /// Whether the real directory here has one of the owner's files with a placeholder, at any depth.
    /// In doubt it has.
    pub(super) fn holds_placeholder(&self, policy: &Policy) -> bool {
        let search = || {
            let (top, mut pending) = (self.dir.real()?, vec![PathBuf::from(self.name())]);
            while let Some(below) = pending.pop() {
                let dir = fs::openat2(top, &below, DIRECTORY, Mode::empty(), NO_SYMLINKS)?;
                for entry in scan::entries(dir.as_fd())? {
                    let is_dir = match entry.file_type {
                        FileType::Unknown => {
                            Stat::at(&dir, &entry.name, AtFlags::empty())?.is_dir()
                        }
                        known => known == FileType::Directory,
                    };
                    let below = below.join(&*entry.name);
                    let path = self.dir.path.join(&below);
                    let place = Place { is_dir, ..Place::real(&path) };
                    if presence(policy, place) == Presence::Placeholder(Source::Project) {
                        return Ok(true);
                    }
                    pending.extend(is_dir.then_some(below));
                }
            }
            Result::Ok(false)
        };
        policy.project().is_some() && search().unwrap_or(true)
    }
}

impl Store {
    /// What each layer has at a name, whatever the session sees. A whiteout counts as a copy.
    pub fn both_layers(&self, child: &ChildPath) -> Result<(Option<EntryStat>, Option<Stat>)> {
        let copy = match child.dir.upper()?.map(|dir| Stat::at(dir, child.name(), AtFlags::empty()))
        {
            Some(Err(Errno::NOENT)) | None => None,
            Some(copy) => Some(copy?),
        };
        Ok((self.find_real(child)?, copy))
    }
}

/// Changing a name of the upper layer on the session's behalf.
pub struct Derive<'a>(pub &'a ChildPath);

impl Action for Derive<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.derive(self.0.vacancy())
    }
}

impl Permit<'_, Derive<'_>> {
    /// Makes the placeholder of `real`, unless the session has changed that name meanwhile.
    pub fn fill(&self, store: &Store, real: &EntryStat, fillings: &[Filling]) -> Result<()> {
        let (child, name) = (self.0, self.0.name());
        let dir = store.upper_dir_for(child, &self.monitor())?;
        let copy = store.both_layers(child)?.1;
        if copy.is_some_and(|copy| !upper::is_untouched(&child.path, copy.modified)) {
            return Ok(());
        }
        if real.stat.is_dir() {
            self.remove(store)?;
            fs::mkdirat(dir, name, Mode::RWXU)?;
            private::make_opaque(dir, name)?;
            return fillings.iter().try_for_each(|file| put_below(dir, child, file, &real.stat));
        }
        let Some(file) = fillings.iter().find(|file| file.path == child.path) else {
            return self.remove(store);
        };
        let is_current = |stat| {
            let contents = store.read_whole(child, &EntryStat { stat, layer: Layer::Upper });
            contents.is_ok_and(|contents| contents == file.contents)
        };
        if copy.is_some_and(is_current) {
            // This renews its change time, which says when it was last compared with its source.
            return stamp(dir, name, &attributes(file, &real.stat));
        }
        let flags = if copy.is_some() { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        put(dir, name, file, &real.stat, flags)
    }

    /// Removes a placeholder that the session has not changed.
    pub fn remove(&self, store: &Store) -> Result<()> {
        match fs::unlinkat(store.make_upper_dir(&self.0.dir)?, self.0.name(), AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => removed,
        }
    }

    /// Uncovers the owner's file. The session's version stays beside it, where `taintfs diff` shows it.
    pub fn put_aside(&self, store: &Store) -> Result<()> {
        let (dir, name) = (store.make_upper_dir(&self.0.dir)?, self.0.name());
        if private::is_whiteout(dir, name) {
            return self.remove(store);
        }
        for number in 1.. {
            let mut aside = name.to_owned();
            aside.push(format!(".superseded-{number}"));
            match fs::renameat_with(dir, name, dir, aside, RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => {}
                Err(Errno::NOENT) => break,
                moved => return moved,
            }
        }
        Ok(())
    }
}

/// Of the owner's file, a placeholder has only the owner and group.
fn attributes(file: &Filling, real: &Stat) -> Stat {
    let time = upper::placeholder_time(&file.path);
    Stat {
        file_type: if file.is_symlink { FileType::Symlink } else { FileType::RegularFile },
        permissions: if file.is_executable { 0o700 } else { 0o600 },
        accessed: time,
        modified: time,
        ..*real
    }
}

fn stamp(dir: BorrowedFd, name: &OsStr, like: &Stat) -> Result<()> {
    fs::utimensat(dir, name, &meta::times_of(like), AtFlags::SYMLINK_NOFOLLOW)
}

fn put(
    dir: BorrowedFd,
    name: &OsStr,
    file: &Filling,
    real: &Stat,
    flags: RenameFlags,
) -> Result<()> {
    let like = attributes(file, real);
    let draft = Draft::holding(dir, &file.contents, &like, false)?;
    stamp(dir, draft.name.as_ref(), &like)?;
    match fs::renameat_with(dir, &draft.name, dir, name, flags) {
        Err(Errno::EXIST) => Ok(()),
        renamed => renamed,
    }
}

/// Puts a file in the placeholder of a directory. `parent` is the upper directory of `top`.
fn put_below(parent: BorrowedFd, top: &ChildPath, file: &Filling, real: &Stat) -> Result<()> {
    let below = file.path.strip_prefix(&top.dir.path).map_err(|_| Errno::INVAL)?;
    let (Some(dirs), Some(name)) =
        (below.parent().filter(|_| file.path != top.path), below.file_name())
    else {
        return Ok(());
    };
    let mut here = fs::openat(parent, ".", DIRECTORY, Mode::empty())?;
    for dir in dirs.iter().map(Path::new) {
        match fs::mkdirat(&here, dir, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno),
        }
        here = fs::openat2(&here, dir, DIRECTORY, Mode::empty(), NO_SYMLINKS)?;
    }
    // These have no source to be made again from, so they count as the session's own.
    let own = Filling { path: top.path.clone(), contents: file.contents.clone(), ..*file };
    put(here.as_fd(), name, &own, real, RenameFlags::NOREPLACE)
}
