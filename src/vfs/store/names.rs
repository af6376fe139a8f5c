//! Making, removing, moving and linking names.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dev, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::data::{KEPT_FLAGS, reads};
use super::dir::Layer;
use super::stat::Volume;
use super::{Creator, File, Found, Object, Result, Spot, Stat, Store, position, private};
use crate::monitor::{Kind, Monitor, Place, Verdict};
use crate::policy::Policy;
use crate::session::{Action, Permit};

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

impl Spot {
    /// Whether a new entry here would be private.
    fn takes_own(&self, monitor: &Monitor, new: &New) -> bool {
        monitor.creates_own(self.vacancy(), new.kind())
    }

    /// Whether a change to the entry here would be private.
    pub fn changes_own(&self, monitor: &Monitor, found: Option<&Found>) -> bool {
        monitor.changes_own(found.map_or(self.vacancy(), |found| self.place(found)))
    }

    /// Whether anything that moves between the two may change its level.
    pub fn crosses_levels(&self, other: &Self, policy: &Policy) -> bool {
        let (here, there) = (policy.classify(&self.path), policy.classify(&other.path));
        here.level != there.level || here.on_trail || there.on_trail
    }

    /// Runs `put`, which makes an entry of this name in the directory that it is given.
    fn fill<T>(
        &self,
        store: &Store,
        own: bool,
        put: impl FnOnce(BorrowedFd) -> Result<T>,
    ) -> Result<T> {
        if !own {
            return put(self.dir.real()?);
        }
        put(store.vacate(self)?).or_else(|errno| store.hide_original(self).and(Err(errno)))
    }

    fn opened(&self, fd: OwnedFd, own: bool, store: &Store) -> Result<File> {
        let layer = if own { Layer::Own } else { Layer::Real };
        let mut found =
            Found { stat: store.stat_fd(fd.as_fd(), AtFlags::empty(), &self.path)?, layer };
        if self.volume(&found) == Volume::Overlay {
            found.stat.born = None;
        }
        Ok(File::new(fd, found, self.volume(&found), &self.names(&found)))
    }
}

pub struct Make<'a> {
    pub spot: &'a Spot,
    pub new: &'a New,
}

impl Action for Make<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.create(self.spot.vacancy(), self.new.kind())
    }
}

impl Make<'_> {
    /// Opening the new file for reading is a read, which comes after making it.
    pub fn then_read(&self, monitor: &Monitor) -> Verdict {
        match *self.new {
            New::File(_, flags) if reads(flags) && !self.spot.takes_own(monitor, self.new) => {
                monitor.read(self.spot.vacancy())
            }
            _ => Ok(()),
        }
    }
}

impl Permit<'_, Make<'_>> {
    /// Gives the open file, if it is one. Never opens something that is there already.
    pub fn make(&self, store: &Store, creator: Creator) -> Result<Option<File>> {
        let policy = self.monitor().policy;
        let Make { spot, new } = **self;
        let (name, own) = (spot.name(), spot.takes_own(&self.monitor(), new));
        spot.check_new_name(policy)?;
        if spot.dir.layered && store.find(spot, policy)?.is_some() {
            return Err(Errno::EXIST);
        }
        spot.fill(store, own, |dir| match *new {
            New::File(mode, flags) => {
                store.owners.check_file_mode(mode)?;
                let flags = flags & KEPT_FLAGS | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let fd = creator.act(|| fs::openat(dir, name, flags, mode))?;
                spot.opened(fd, own, store).map(Some)
            }
            New::Directory(mode) => {
                creator.act(|| fs::mkdirat(dir, name, mode))?;
                if own && store.find_real(spot)?.is_some() {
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

/// Making a file with no name. It is judged as the spot, which stands for any name in its directory.
pub struct Tmpfile<'a>(pub Make<'a>);

impl Action for Tmpfile<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        self.0.verdict(monitor).and_then(|()| self.0.then_read(monitor))
    }
}

impl Permit<'_, Tmpfile<'_>> {
    pub fn make(&self, store: &Store, creator: Creator) -> Result<File> {
        let Make { spot, new } = self.0;
        let New::File(mode, flags) = *new else { return Err(Errno::INVAL) };
        store.owners.check_file_mode(mode)?;
        let own = spot.takes_own(&self.monitor(), new);
        let dir = store.layer(&spot.dir, own)?;
        let flags = flags & (KEPT_FLAGS | OFlags::EXCL) | OFlags::TMPFILE | OFlags::CLOEXEC;
        let file = spot.opened(creator.act(|| fs::openat(dir, ".", flags, mode))?, own, store)?;
        file.follow()?;
        Ok(file)
    }
}

pub struct Remove<'a> {
    pub spot: &'a Spot,
    pub found: Found,
}

impl Action for Remove<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.remove(self.spot.place(&self.found))
    }
}

impl Permit<'_, Remove<'_>> {
    pub fn remove(&self, store: &Store) -> Result<()> {
        let Remove { spot, found } = **self;
        let flags = if found.stat.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        if !spot.changes_own(&self.monitor(), Some(&found)) {
            let policy = self.monitor().policy;
            if found.stat.is_dir()
                && spot.dir.layered
                && policy.classify(&spot.path).leads_to_private
                && !store.merge(&store.enter(spot, found, policy)?, policy)?.is_empty()
            {
                return Err(Errno::NOTEMPTY);
            }
            return fs::unlinkat(spot.dir.real()?, spot.name(), flags);
        }
        if found.stat.is_dir() {
            store.remove_own_dir(spot, found, self.monitor().policy)?;
        } else if found.is_own() {
            fs::unlinkat(store.make_own_dir(&spot.dir)?, spot.name(), flags)?;
        }
        store.hide_original(spot)
    }
}

pub struct Rename<'a> {
    pub from: &'a Spot,
    pub source: Found,
    pub to: &'a Spot,
    pub target: Option<Found>,
    pub flags: RenameFlags,
}

impl<'a> Rename<'a> {
    pub fn exchanged(&self) -> Option<&Found> {
        self.target.as_ref().filter(|_| self.flags.contains(RenameFlags::EXCHANGE))
    }

    /// Each entry that moves: from where, what, and to where.
    fn moves(&self) -> impl Iterator<Item = (&'a Spot, Found, &'a Spot)> + use<'a> {
        let back = self.exchanged().map(|target| (self.to, *target, self.from));
        std::iter::once((self.from, self.source, self.to)).chain(back)
    }

    /// An original that must be copied into the private store before it can move there.
    ///
    /// `EXDEV`, so that the caller copies, for a move into or out of the private store, and for a
    /// directory that is partly in it.
    pub fn original(&self, monitor: &Monitor) -> Result<Option<&'a Spot>> {
        let own = self.from.changes_own(monitor, Some(&self.source));
        let is_split = |(spot, found, _): (&Spot, Found, &Spot)| {
            let holds_own =
                || spot.dir.layered && monitor.policy.classify(&spot.path).leads_to_private;
            found.stat.is_dir() && !found.is_own() && (own || holds_own())
        };
        if own != self.to.changes_own(monitor, self.target.as_ref()) || self.moves().any(is_split) {
            return Err(Errno::XDEV);
        }
        Ok(self.moves().find(|(_, found, _)| own && !found.is_own()).map(|(spot, ..)| spot))
    }

    /// What moves to a higher level, or holds something that does.
    pub fn raised(&self, monitor: &Monitor) -> Vec<Stat> {
        let level = |path: &Path| monitor.policy.classify(path).level;
        let rises = |&(from, found, to): &(&Spot, Found, &Spot)| {
            let rises_below = |below: &PathBuf| {
                level(&from.path.join(below)) < level(&to.path.join(below))
                    && kind_below(from, below).is_some()
            };
            level(&from.path) < level(&to.path)
                || (found.stat.is_dir()
                    && monitor.boundaries(&from.path, &to.path).iter().any(rises_below))
        };
        let shared = self.moves().filter(|(_, found, _)| !found.is_own());
        shared.filter(rises).map(|(_, found, _)| found.stat).collect()
    }

    fn one_way(monitor: &Monitor, from: &Spot, found: &Found, to: Place) -> Verdict {
        monitor.rename(from.place(found), to, found.stat.kind())?;
        if !found.stat.is_dir() || found.is_own() {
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
fn kind_below(top: &Spot, below: &Path) -> Option<Kind> {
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
        if !source.is_own() {
            return fs::renameat_with(
                from.dir.real()?,
                from.name(),
                to.dir.real()?,
                to.name(),
                flags,
            );
        }
        let old_dir = store.make_own_dir(&from.dir)?;
        for (spot, found, destination) in self.moves() {
            if found.stat.is_dir() && store.find_real(destination)?.is_some() {
                private::make_opaque(store.make_own_dir(&spot.dir)?, spot.name())?;
            }
        }
        match target {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST),
            Some(target) if target.stat.is_dir() && self.exchanged().is_none() => {
                store.remove_own_dir(to, target, policy)?;
            }
            _ => {}
        }
        to.fill(store, true, |dir| fs::renameat_with(old_dir, from.name(), dir, to.name(), flags))?;
        store.hide_original(from)
    }
}

pub struct Link<'a> {
    pub object: &'a Object,
    pub to: &'a Spot,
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
        if to.dir.layered && store.find(to, self.monitor().policy)?.is_some() {
            return Err(Errno::EXIST);
        }
        object.with_fd(store, false, |fd| {
            let (links, link) = position::magic_link(fd)?;
            to.fill(store, object.names.place().own, |dir| {
                fs::linkat(links, link, dir, to.name(), AtFlags::SYMLINK_FOLLOW)
            })
        })
    }
}
