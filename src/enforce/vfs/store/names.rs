//! Making, removing, moving and linking names.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dev, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::data::{KEPT_FLAGS, reads};
use super::dir::Layer;
use super::stat::Volume;
use super::{ChildPath, Creator, File, Found, Object, Result, Stat, Store, position, private};
use crate::decide::monitor::{Kind, Monitor, Place, Verdict};
use crate::decide::policy::Policy;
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
    pub fn writes_to_upper(&self, monitor: &Monitor, found: Option<&Found>) -> bool {
        monitor.writes_to_upper(found.map_or(self.vacancy(), |found| self.place(found)))
    }

    /// Whether `source` must be given to this path by its contents, because a change here is held.
    pub fn takes_contents_of(&self, from: &Self, source: &Found, monitor: &Monitor) -> bool {
        monitor.takes_contents(self.vacancy(), source.stat.kind())
            && !from.writes_to_upper(monitor, Some(source))
    }

    /// Whether anything that moves between the two may change its level.
    pub fn crosses_levels(&self, other: &Self, policy: &Policy) -> bool {
        let (here, there) = (policy.classify(&self.path), policy.classify(&other.path));
        let as_dir = |path| policy.classify_entry(path, true).level;
        here.level != there.level
            || as_dir(&self.path) != as_dir(&other.path)
            || here.on_rule_path
            || there.on_rule_path
    }

    /// Runs `put`, which makes an entry of this name in the directory that it is given.
    fn fill<T>(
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
        let mut found =
            Found { stat: store.stat_fd(fd.as_fd(), AtFlags::empty(), &self.path)?, layer };
        if self.volume(&found) == Volume::Overlay {
            found.stat.born = None;
        }
        Ok(File::new(fd, found, self.volume(&found), &self.names(&found)))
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
            place if self.is_held => monitor.hold(place),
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
                        || store.find_real(child)?.is_some())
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
    pub found: Found,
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

pub struct Rename<'a> {
    pub from: &'a ChildPath,
    pub source: Found,
    pub to: &'a ChildPath,
    pub target: Option<Found>,
    pub flags: RenameFlags,
}

impl<'a> Rename<'a> {
    pub fn exchanged(&self) -> Option<&Found> {
        self.target.as_ref().filter(|_| self.flags.contains(RenameFlags::EXCHANGE))
    }

    /// Each entry that moves: from where, what, and to where.
    fn moves(&self) -> impl Iterator<Item = (&'a ChildPath, Found, &'a ChildPath)> + use<'a> {
        let back = self.exchanged().map(|target| (self.to, *target, self.from));
        std::iter::once((self.from, self.source, self.to)).chain(back)
    }

    /// An original that must be copied into the private store before it can move there.
    ///
    /// `EXDEV`, so that the caller copies, for a move into or out of the private store, and for a
    /// directory that is partly in it or whose new name would change which of its files are held.
    pub fn original(&self, monitor: &Monitor) -> Result<Option<&'a ChildPath>> {
        let upper = self.from.writes_to_upper(monitor, Some(&self.source));
        let is_split = |(child, found, to): (&ChildPath, Found, &ChildPath)| {
            let holds_upper =
                || child.dir.has_private && monitor.policy.classify(&child.path).leads_to_private;
            let changes_holds = || {
                !monitor.renames_whole(&child.path, &to.path)
                    || (self.exchanged().is_some() && child.has_upper_dir() != Ok(false))
            };
            found.stat.is_dir()
                && !found.in_upper_layer()
                && (upper || holds_upper() || changes_holds())
        };
        let to = self.target.as_ref().map_or(self.to.vacancy(), |target| self.to.place(target));
        if upper != monitor.creates_in_upper(to, self.source.stat.kind())
            || (!upper && self.to.is_whited_out(monitor.policy)?)
            || self.moves().any(is_split)
        {
            return Err(Errno::XDEV);
        }
        Ok(self
            .moves()
            .find(|(_, found, _)| upper && !found.in_upper_layer())
            .map(|(child, ..)| child))
    }

    /// What moves to a higher level, or holds something that does.
    pub fn raised(&self, monitor: &Monitor) -> Vec<Stat> {
        let level = |path: &Path| monitor.policy.classify(path).level;
        let rises = |&(from, found, to): &(&ChildPath, Found, &ChildPath)| {
            let rises_below = |below: &PathBuf| {
                level(&from.path.join(below)) < level(&to.path.join(below))
                    && kind_below(from, below).is_some()
            };
            let own = |path| monitor.policy.classify_entry(path, found.stat.is_dir()).level;
            level(&from.path) < level(&to.path)
                || own(&from.path) < own(&to.path)
                || (found.stat.is_dir()
                    && monitor.boundaries(&from.path, &to.path).iter().any(rises_below))
        };
        let shared = self.moves().filter(|(_, found, _)| !found.in_upper_layer());
        shared.filter(rises).map(|(_, found, _)| found.stat).collect()
    }

    fn one_way(monitor: &Monitor, from: &ChildPath, found: &Found, to: Place) -> Verdict {
        monitor.rename(from.place(found), to, found.stat.kind())?;
        if !found.stat.is_dir() || found.in_upper_layer() {
            return Ok(());
        }
        for below in monitor.boundaries(&from.path, to.path) {
            let (old, new) = (from.path.join(&below), to.path.join(&below));
            if let Some(kind) = kind_below(from, &below) {
                monitor.rename(Place::real(&old), Place::real(&new), kind)?;
            }
        }
        Ok(())
    }
}

/// What is at a path below a real directory. What cannot be seen is taken for the worst, a symlink.
fn kind_below(top: &ChildPath, below: &Path) -> Option<Kind> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let resolve = fs::ResolveFlags::NO_SYMLINKS | fs::ResolveFlags::NO_XDEV;
    let path = Path::new(top.name()).join(below);
    let opened =
        top.dir.real().and_then(|dir| fs::openat2(dir, path, flags, Mode::empty(), resolve));
    match opened.and_then(Stat::of) {
        Ok(stat) => Some(stat.kind()),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => None,
        Err(_) => Some(Kind::Symlink),
    }
}

impl Action for Rename<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let to = self.target.as_ref().map_or(self.to.vacancy(), |target| self.to.place(target));
        Self::one_way(monitor, self.from, &self.source, to)?;
        match self.exchanged() {
            Some(target) => Self::one_way(monitor, self.to, target, self.from.place(&self.source)),
            None => Ok(()),
        }
    }
}

impl Permit<'_, Rename<'_>> {
    pub fn rename(&self, store: &Store) -> Result<()> {
        let Rename { from, source, to, target, flags } = **self;
        let monitor = self.monitor();
        let policy = monitor.policy;
        if self.original(&monitor)?.is_some() {
            return Err(Errno::STALE);
        }
        to.check_new_name(policy)?;
        if !source.in_upper_layer() {
            let rename = || {
                fs::renameat_with(from.dir.real()?, from.name(), to.dir.real()?, to.name(), flags)
            };
            return if source.stat.is_dir() {
                store.rename_merged_dir((from, to), rename)
            } else {
                rename()
            };
        }
        let old_dir = store.make_upper_dir(&from.dir)?;
        for (child, found, destination) in self.moves() {
            if found.stat.is_dir()
                && (monitor.is_held_change(destination.vacancy())
                    || store.find_real(destination)?.is_some())
            {
                private::make_opaque(store.make_upper_dir(&child.dir)?, child.name())?;
            }
        }
        match target {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST),
            Some(target) if target.stat.is_dir() && self.exchanged().is_none() => {
                store.remove_upper_dir(to, target, policy)?;
            }
            _ => {}
        }
        to.fill((store, &monitor), true, |dir| {
            fs::renameat_with(old_dir, from.name(), dir, to.name(), flags)
        })?;
        store.hide_original(from, &monitor)
    }
}

pub struct Link<'a> {
    pub object: &'a Object,
    pub to: &'a ChildPath,
}

impl Action for Link<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let Object { names, stat, .. } = self.object;
        let link = |from| monitor.link(from, self.to.vacancy(), stat.kind(), stat.links == 0);
        if !names.is_deleted() || stat.links == 0 {
            return link(names.place());
        }
        // The name that it is held by is gone, and says nothing of what it holds now.
        names.places().try_for_each(link)?;
        if names.is_incomplete() { monitor.link_unknown_name(names.place()) } else { Ok(()) }
    }
}

impl Permit<'_, Link<'_>> {
    pub fn link(&self, store: &Store) -> Result<()> {
        let Link { object, to } = **self;
        to.check_new_name(self.monitor().policy)?;
        if to.dir.is_layered() && store.find(to, self.monitor().policy)?.is_some() {
            return Err(Errno::EXIST);
        }
        if !object.names.place().upper && to.is_whited_out(self.monitor().policy)? {
            return Err(Errno::XDEV);
        }
        object.with_fd(store, false, |fd| {
            let (links, link) = position::magic_link(fd)?;
            to.fill((store, &self.monitor()), object.names.place().upper, |dir| {
                fs::linkat(links, link, dir, to.name(), AtFlags::SYMLINK_FOLLOW)
            })
        })
    }
}
