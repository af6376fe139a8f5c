//! Renaming and exchanging.

use std::path::Path;

use rustix::fs::{self, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::dir::{ChildPath, EntryStat};
use super::stat::Stat;
use super::{Result, Store, private};
use crate::decide::monitor::{Kind, Monitor, Place, Verdict};
use crate::enforce::session::{Action, Permit};

pub struct Rename<'a> {
    pub from: &'a ChildPath,
    pub source: EntryStat,
    pub to: &'a ChildPath,
    pub target: Option<EntryStat>,
    pub flags: RenameFlags,
}

impl<'a> Rename<'a> {
    pub fn exchanged(&self) -> Option<&EntryStat> {
        self.target.as_ref().filter(|_| self.flags.contains(RenameFlags::EXCHANGE))
    }

    /// Each entry that moves: from where, what, and to where.
    fn moves(&self) -> impl Iterator<Item = (&'a ChildPath, EntryStat, &'a ChildPath)> + use<'a> {
        let back = self.exchanged().map(|target| (self.to, *target, self.from));
        std::iter::once((self.from, self.source, self.to)).chain(back)
    }

    /// An original that must be copied into the upper layer before it can move there.
    ///
    /// `EXDEV`, so that the caller copies, for a move into or out of the upper layer, and for a
    /// directory that is partly in it or whose new name would change which of its files are held.
    pub fn original(&self, monitor: &Monitor) -> Result<Option<&'a ChildPath>> {
        let upper = self.from.writes_to_upper(monitor, Some(&self.source));
        let is_split = |(child, found, to): (&ChildPath, EntryStat, &ChildPath)| {
            let holds_upper =
                || child.dir.has_private && monitor.policy.classify(&child.path).leads_to_private;
            let changes_holds = || {
                !monitor.renames_whole(&child.path, &to.path)
                    || (self.exchanged().is_some() && child.has_upper_dir() != Ok(false))
            };
            found.stat.is_dir()
                && !found.in_upper_layer()
                && (upper
                    || holds_upper()
                    || changes_holds()
                    || child.holds_placeholder(monitor.policy))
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
    pub fn moved_up(&self, monitor: &Monitor) -> Vec<(&'a ChildPath, Stat)> {
        let rises = |(from, found, to): &(&ChildPath, EntryStat, &ChildPath)| {
            monitor.moves_up(from.place(found), &to.path, |below| kind_below(from, below))
        };
        self.moves().filter(rises).map(|(from, found, _)| (from, found.stat)).collect()
    }

    fn one_way(monitor: &Monitor, from: &ChildPath, found: &EntryStat, to: Place) -> Verdict {
        monitor
            .rename_tree(from.place(found), to, found.stat.kind(), |below| kind_below(from, below))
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
                    || store.shows_through(destination, policy)?)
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
