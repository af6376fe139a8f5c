//! Making, removing, moving and linking names.

use std::ffi::OsStr;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::coherence::Job;
use super::held::HeldDir;
use super::nodes::Name;
use super::store::{ChildPath, Creator, File, Find, Found, Link, Make, New, Remove, Rename};
use super::watch::Event;
use super::{Entry, Error, Request, Result, Vfs};
use crate::decide::monitor::{Objection, git_dir_entry};

impl Vfs {
    pub fn make(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
        new: &New,
        creator: Creator,
    ) -> Result<Entry> {
        Ok(self.make_entry(request, parent, name, new, creator)?.0)
    }

    /// Gives the entry, the open file if it is one, and the permit's epoch.
    pub(super) fn make_entry(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
        new: &New,
        creator: Creator,
    ) -> Result<(Entry, Option<File>, usize)> {
        let tree = self.tree.read_recursive();
        let names = self.names.lock(git_dir_entry(name.as_ref()).is_some())?;
        let held = self.dir(parent)?;
        let child = held.dir.child(name)?;
        let is_held = !self.judge_new_git_dir(request, &held.dir, &child)?;
        let permit = self.permit(request, Make { child: &child, new, is_held })?;
        let read = permit.then_read(&permit.monitor());
        if read.is_err() && !request.may_wait {
            return Err(Error::Wait);
        }
        let made = self.expecting(&[(parent, &held, name, Event::Appeared)], || {
            permit.make(&self.store, creator)
        });
        let file = self.unless_taken(request, &child, made)?;
        let found = match &file {
            Some(file) if file.staged.is_none() => file.found(),
            _ => self.find(&child)?.ok_or(Errno::NOENT)?,
        };
        let entry = self.adopt_new(parent, &held, &child, &found)?;
        let entry = if found.stat.is_dir() { self.with_watch(entry) } else { entry };
        let epoch = permit.epoch();
        drop((permit, names, tree));
        if let Err(Objection::Raise(cause)) = read {
            // The file is empty, and each read of it is judged. So the name stands either way.
            let _ = self.raise(request, cause);
        }
        Ok((entry, file, epoch))
    }

    /// `EEXIST` tells of a name as a lookup does.
    fn unless_taken<T>(
        &self,
        request: &Request,
        child: &ChildPath,
        made: rustix::io::Result<T>,
    ) -> Result<T> {
        if matches!(made, Err(Errno::EXIST))
            && let Some(found) = self.find(child)?
        {
            self.permit(request, Find { child, found: &found })?.found();
        }
        Ok(made?)
    }

    /// Runs a change whose events need no answer, because the kernel knows of it.
    fn expecting<T>(
        &self,
        events: &[(u64, &HeldDir, &OsStr, Event)],
        change: impl FnOnce() -> rustix::io::Result<T>,
    ) -> rustix::io::Result<T> {
        // A change in the private store sends none.
        let events = events.iter().filter(|(_, held, ..)| held.watched && !held.dir.is_layered());
        events
            .clone()
            .for_each(|&(parent, _, name, event)| self.watcher.expect(parent, name, event));
        change().inspect_err(|_| {
            events.for_each(|&(parent, _, name, event)| self.watcher.withdraw(parent, name, event));
        })
    }

    pub fn link(&self, request: &Request, node: u64, parent: u64, name: &OsStr) -> Result<Entry> {
        let tree = self.tree.read_recursive();
        let names = self.names.lock(git_dir_entry(name.as_ref()).is_some())?;
        let object = self.complete_to_read(self.object(request, node)?);
        let held = self.dir(parent)?;
        let to = held.dir.child(name)?;
        let (from_upper, to_upper) = self.consult(|monitor| {
            (monitor.writes_to_upper(object.names.place()), to.writes_to_upper(monitor, None))
        });
        if from_upper != to_upper || !self.judge_new_git_dir(request, &held.dir, &to)? {
            return Err(Errno::XDEV.into());
        }
        if let Some(original) = self.original(node, &object)? {
            drop((names, tree));
            return self.copy_up(request, &original, true);
        }
        let permit = self.permit(request, Link { object: &object, to: &to })?;
        if object.stat.links == 0 {
            self.note_first_name(node, &object, to.path())?;
        }
        let linked =
            self.expecting(&[(parent, &held, name, Event::Appeared)], || permit.link(&self.store));
        self.unless_taken(request, &to, linked)?;
        self.adopt_new(parent, &held, &to, &self.find(&to)?.ok_or(Errno::NOENT)?)
    }

    pub fn remove(&self, request: &Request, parent: u64, name: &OsStr, is_dir: bool) -> Result<()> {
        let _tree = self.tree.read_recursive();
        let held = self.dir(parent)?;
        let child = held.dir.child(name)?;
        let found = self.find(&child)?.ok_or(Errno::NOENT)?;
        if found.stat.is_dir() != is_dir {
            return Err(if is_dir { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        let permit = self.permit(request, Remove { child: &child, found })?;
        let pin = self.last_hold(&child, found);
        self.expecting(&[(parent, &held, name, Event::Vanished)], || permit.remove(&self.store))?;
        self.unnamed(&Name::new(parent, name), &child, &found, pin);
        Ok(())
    }

    /// Keeps a file that is about to lose its last name, for requests that are already on their way.
    fn last_hold(&self, child: &ChildPath, found: Found) -> Option<File> {
        // A network filesystem would keep it under a stray name.
        let wanted = !found.stat.has_several_names() && child.is_local();
        wanted.then(|| self.store.pin(child, found).ok()).flatten()
    }

    pub(super) fn unnamed(&self, name: &Name, child: &ChildPath, found: &Found, pin: Option<File>) {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&found.stat.identity) else { return };
        if let Ok(known) = nodes.get_mut(node) {
            known.gone = !found.stat.has_several_names();
        }
        nodes.remove_name(node, name);
        drop(nodes);
        self.note_removal(node, child.path(), &found.stat);
        if found.stat.is_dir() {
            self.held.drop_dir(node);
        }
        if let Some(pin) = pin {
            self.held.keep_removed(node, pin);
        }
    }

    pub fn rename(
        &self,
        request: &Request,
        old: (u64, &OsStr),
        new: (u64, &OsStr),
        flags: RenameFlags,
    ) -> Result<()> {
        let tree = self.tree.write();
        let (old_dir, new_dir) = (self.dir(old.0)?, self.dir(new.0)?);
        let (from, to) = (old_dir.dir.child(old.1)?, new_dir.dir.child(new.1)?);
        let policy = self.session.policy();
        let crosses = from.crosses_levels(&to, &policy);
        let names = self.names.lock(crosses || git_dir_entry(to.path()).is_some())?;
        // Either may have been moved while this waited for the lock.
        if !(old_dir.dir.is_in_place()? && new_dir.dir.is_in_place()?) {
            return Err(Error::Again);
        }
        let source = self.find(&from)?.ok_or(Errno::NOENT)?;
        let mut target = self.find(&to)?;
        if let Some(found) = &target
            && to.is_misspelled(found)?
        {
            // Only a change of the source's own spelling replaces nothing.
            if found.stat.identity != source.stat.identity {
                return Err(Errno::EXIST.into());
            }
            target = None;
        }
        let may_complete = target.is_none() && !source.stat.is_dir();
        if may_complete && !self.judge_new_git_dir(request, &new_dir.dir, &to)? {
            return Err(Errno::XDEV.into());
        }
        if self.consult(|monitor| to.takes_contents_of(&from, &source, monitor)) {
            drop((names, tree));
            let (old, new) = (Name::new(old.0, old.1), Name::new(new.0, new.1));
            return self.rename_by_contents(
                request,
                (&from, source, &old),
                (&to, target, &new),
                flags,
            );
        }
        let rename = Rename { from: &from, source, to: &to, target, flags };
        if let Some(original) = self.consult(|monitor| rename.original(monitor))? {
            drop((names, tree));
            return self.copy_up(request, original, true);
        }
        let permit = self.permit(request, rename)?;
        if !std::ptr::eq(permit.monitor().policy, &*policy) {
            return Err(Error::Again);
        }
        if crosses && !request.may_wait {
            return Err(Error::Wait);
        }
        let mut must_sync = false;
        for raised in permit.raised(&permit.monitor()) {
            let at = if raised.identity == source.stat.identity { &from } else { &to };
            must_sync |= self.record_move_up(at, &raised)?;
        }
        if must_sync {
            drop((permit, names, tree));
            self.moves_up.sync()?;
            return Err(Error::Again);
        }
        let (old, new) = (Name::new(old.0, old.1), Name::new(new.0, new.1));
        let exchanged = permit.exchanged().copied();
        let replaced = permit.target.filter(|_| exchanged.is_none());
        let pin = replaced.and_then(|replaced| self.last_hold(&to, replaced));
        let events = [
            (old.parent, &*old_dir, &*old.name, Event::Vanished),
            (new.parent, &*new_dir, &*new.name, Event::Appeared),
        ];
        let expected = if flags.contains(RenameFlags::EXCHANGE) { &[][..] } else { &events };
        let renamed = self.expecting(expected, || permit.rename(&self.store));
        self.unless_taken(request, &to, renamed)?;
        drop((permit, names));

        self.watcher.note_present(new.parent, &new.name);
        if let Some(replaced) = replaced {
            self.unnamed(&new, &to, &replaced, pin);
        }
        let moved = [
            self.renamed(&from, &source, &old, &new),
            exchanged.and_then(|target| self.renamed(&to, &target, &new, &old)),
        ];
        drop(tree);
        // What the kernel has of them was released at the old level. It holds both directories' locks
        // until it has the answer, so the names must wait.
        for node in moved.into_iter().flatten().filter(|_| crosses) {
            self.invalidate_data_below(node);
            self.watcher.queue(Job::Tree(node));
        }
        Ok(())
    }

    pub(super) fn renamed(
        &self,
        child: &ChildPath,
        found: &Found,
        old: &Name,
        new: &Name,
    ) -> Option<u64> {
        if found.stat.is_dir() {
            self.held.drop_below(child.path());
        }
        let mut nodes = self.nodes.lock();
        let node = nodes.find(&found.stat.identity)?;
        nodes.add_name(node, new.clone());
        nodes.remove_name(node, old);
        Some(node)
    }
}
