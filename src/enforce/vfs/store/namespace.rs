//! Making, removing and linking names.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{self, AtFlags, Dev, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::data::{KEPT_FLAGS, reads};
use super::dir::Layer;
use super::stat::Volume;
use super::{ChildPath, Creator, EntryStat, File, Object, Result, Store, position, private};
use crate::decide::monitor::{Kind, Monitor, Verdict};
use crate::enforce::session::{Action, Permit};

pub enum New {
    File(Mode, OFlags),
    Directory(Mode),
    Symlink(PathBuf),
    Node(FileType, Mode, Dev),
}

impl New {
    fn kind(&self) -> Kind {
        match self {
            Self::Directory(_) => Kind::Directory,
            Self::Symlink(_) => Kind::Symlink,
            Self::File(..) | Self::Node(..) => Kind::Other,
        }
    }
}

impl ChildPath {
    /// Whether a new entry here would be private.
    fn creates_in_upper(&self, monitor: &Monitor, new: &New) -> bool {
        monitor.creates_in_upper(self.vacancy(), new.kind())
    }

    /// Whether a change to the entry here would be private.
    pub fn writes_to_upper(&self, monitor: &Monitor, found: Option<&EntryStat>) -> bool {
        monitor.writes_to_upper(found.map_or(self.vacancy(), |found| self.place(found)))
    }

    /// Whether `source` must be given to this path by its contents, because one of the two is held.
    pub fn takes_contents_of(&self, from: &Self, source: &EntryStat, monitor: &Monitor) -> bool {
        let is_file = source.stat.file_type == FileType::RegularFile;
        (monitor.takes_contents(self.vacancy(), source.stat.kind())
            && !from.writes_to_upper(monitor, Some(source)))
            || (is_file && monitor.renames_out_of_hold(from.place(source), self.vacancy()))
    }

    /// Runs `put`, which makes an entry of this name in the directory that it is given.
    pub(super) fn fill<T>(
        &self,
        (store, monitor): (&Store, &Monitor),
        upper: bool,
        put: impl FnOnce(BorrowedFd) -> Result<T>,
    ) -> Result<T> {
        if !upper {
            return put(self.dir.real()?);
        }
        put(store.vacate(self, monitor)?)
            .or_else(|errno| store.hide_original(self, monitor).and(Err(errno)))
    }

    fn opened(&self, fd: OwnedFd, upper: bool, store: &Store) -> Result<File> {
        let layer = if upper { Layer::Upper } else { Layer::Real };
        let mut found = EntryStat { stat: store.stat_fd(fd.as_fd(), AtFlags::empty())?, layer };
        if self.volume(&found) == Volume::Overlay {
            found.stat.born = None;
        }
        Ok(File::new(fd, found, self.volume(&found), &self.paths(&found)))
    }
}

pub struct Make<'a> {
    pub child: &'a ChildPath,
    pub new: &'a New,
    /// It would make a git directory of one whose files are not all harmless.
    pub is_held: bool,
}

impl Action for Make<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        match self.child.vacancy() {
            place if self.is_held => monitor.complete_harmful_git_dir(place, self.new.kind()),
            place if self.lands(monitor) => monitor.land(place),
            place => monitor.create(place, self.new.kind()),
        }
    }
}

impl Make<'_> {
    /// Whether the entry is real although others at its path would be held. A new file of git's is,
    /// because it stays empty until it is closed and its contents are judged.
    fn lands(&self, monitor: &Monitor) -> bool {
        let place = self.child.vacancy();
        !self.is_held
            && match self.new {
                New::File(..) => monitor.judged(place).is_some(),
                New::Symlink(target) => monitor.is_symlink_trial(place, target),
                New::Directory(_) | New::Node(..) => false,
            }
    }

    /// Whether the new entry is in the upper layer, unless a whiteout is in the way.
    pub fn is_upper(&self, monitor: &Monitor) -> bool {
        self.is_held || (self.child.creates_in_upper(monitor, self.new) && !self.lands(monitor))
    }

    /// Opening the new file for reading is a read, which comes after making it.
    pub fn then_read(&self, monitor: &Monitor) -> Verdict {
        match *self.new {
            New::File(_, flags) if reads(flags) && !self.is_upper(monitor) => {
                monitor.read(self.child.vacancy())
            }
            _ => Ok(()),
        }
    }
}

impl Permit<'_, Make<'_>> {
    /// Gives the open file, if it is one. Never opens something that is there already.
    pub fn make(&self, store: &Store, creator: Creator) -> Result<Option<File>> {
        let monitor = &self.monitor();
        let Make { child, new, .. } = **self;
        let (name, mut upper) = (child.name(), self.is_upper(monitor));
        child.check_new_name(monitor.policy)?;
        if child.dir.is_layered() && store.find(child, monitor.policy)?.is_some() {
            return Err(Errno::EXIST);
        }
        if !upper && child.is_whited_out(monitor.policy)? {
            match store.find_real(child)? {
                Some(real) if real.stat.is_dir() && new.kind() == Kind::Directory => {
                    return store.restore_empty(child, real, monitor).map(|()| None);
                }
                Some(_) => upper = true,
                None => drop(store.vacate(child, monitor)?),
            }
        }
        child.fill((store, monitor), upper, |dir| match *new {
            New::File(mode, flags) => {
                store.owners.check_file_mode(mode)?;
                let flags = flags & KEPT_FLAGS | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let fd = creator.act(|| fs::openat(dir, name, flags, mode))?;
                self.note_created(&child.path, &fd);
                let file = child.opened(fd, upper, store)?;
                if upper || !self.lands(monitor) {
                    return Ok(Some(file));
                }
                child.stage(file.found, flags, true).map(Some)
            }
            New::Directory(mode) => {
                creator.act(|| fs::mkdirat(dir, name, mode))?;
                if upper
                    && (monitor.is_held_change(child.vacancy())
                        || store.shows_through(child, monitor.policy)?)
                {
                    private::make_opaque(dir, name)?;
                }
                Ok(None)
            }
            New::Symlink(ref target) => {
                creator.act(|| fs::symlinkat(target, dir, name)).map(|()| None)
            }
            New::Node(file_type, mode, device) => {
                store.owners.check_file_mode(mode)?;
                creator.act(|| fs::mknodat(dir, name, file_type, mode, device)).map(|()| None)
            }
        })
    }
}

/// Making a file with no name. It is judged as the path, which stands for any name in its directory.
pub struct Tmpfile<'a>(pub Make<'a>);

impl Action for Tmpfile<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        self.0.verdict(monitor).and_then(|()| self.0.then_read(monitor))
    }
}

impl Permit<'_, Tmpfile<'_>> {
    pub fn make(&self, store: &Store, creator: Creator) -> Result<File> {
        let Make { child, new, .. } = self.0;
        let New::File(mode, flags) = *new else { return Err(Errno::INVAL) };
        store.owners.check_file_mode(mode)?;
        let upper = child.creates_in_upper(&self.monitor(), new);
        let dir = store.layer(&child.dir, upper)?;
        let flags = flags & (KEPT_FLAGS | OFlags::EXCL) | OFlags::TMPFILE | OFlags::CLOEXEC;
        let file =
            child.opened(creator.act(|| fs::openat(dir, ".", flags, mode))?, upper, store)?;
        file.follow()?;
        Ok(file)
    }
}

pub struct Remove<'a> {
    pub child: &'a ChildPath,
    pub found: EntryStat,
}

impl Action for Remove<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.remove(self.child.place(&self.found))
    }
}

impl Permit<'_, Remove<'_>> {
    pub fn remove(&self, store: &Store) -> Result<()> {
        let Remove { child, found } = **self;
        let flags = if found.stat.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let monitor = &self.monitor();
        if monitor.removes_really(child.place(&found)) {
            if found.stat.is_dir() && child.has_upper_dir()? {
                return store.remove_merged_dir(child, found, monitor);
            }
            return fs::unlinkat(child.dir.real()?, child.name(), flags);
        }
        if found.stat.is_dir() {
            store.remove_upper_dir(child, found, self.monitor().policy)?;
        } else if found.in_upper_layer() {
            fs::unlinkat(store.make_upper_dir(&child.dir)?, child.name(), flags)?;
        }
        store.hide_original(child, monitor)
    }
}

pub struct Link<'a> {
    pub object: &'a Object,
    pub to: &'a ChildPath,
}

impl Action for Link<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let Object { paths, stat, .. } = self.object;
        monitor.link_file(paths.links(), self.to.vacancy(), stat.kind(), stat.links == 0)
    }
}

impl Link<'_> {
    /// Whether an empty private file is to stand in for the link.
    pub fn is_trial(&self, monitor: &Monitor, is_sessions_work: bool) -> bool {
        let Object { paths, stat, .. } = self.object;
        stat.file_type == FileType::RegularFile
            && stat.links == 1
            && monitor.is_link_trial(paths.place(), self.to.vacancy(), stat.size, is_sessions_work)
    }
}

impl Permit<'_, Link<'_>> {
    /// Gives `false`, having undone the link, if the file has moved since it was judged. The owner may
    /// have moved it up, and must not then fill it while it has this name.
    pub fn link(&self, store: &Store) -> Result<bool> {
        let Link { object, to } = **self;
        to.check_new_name(self.monitor().policy)?;
        if to.dir.is_layered() && store.find(to, self.monitor().policy)?.is_some() {
            return Err(Errno::EXIST);
        }
        if !object.paths.place().upper && to.is_whited_out(self.monitor().policy)? {
            return Err(Errno::XDEV);
        }
        let mut is_linked = false;
        let in_place = object.fetch_in_place(store, |fd| {
            let (links, link) = position::magic_link(fd)?;
            to.fill((store, &self.monitor()), object.paths.place().upper, |dir| {
                fs::linkat(links, link, dir, to.name(), AtFlags::SYMLINK_FOLLOW)
            })
            .map(|()| is_linked = true)
        });
        if is_linked && in_place != Ok(Some(())) {
            fs::unlinkat(to.dir.real()?, to.name(), AtFlags::empty())?;
        }
        Ok(in_place?.is_some())
    }
}
