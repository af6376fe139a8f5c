//! Making, linking and removing names.

use std::ffi::OsStr;

use rustix::fs::Mode;
use rustix::io::Errno;

use super::Vfs;
use super::coherence::{Event, Task};
use super::store::{ChildPath, Creator, EntryStat, File, Find, Link, Make, New, Remove};
use super::tables::{CachedDir, Dentry, PathGuard, Scope};
use super::types::{Entry, Error, Request, Result};
use crate::decide::monitor::{Objection, git_dir_entry};
use crate::enforce::activity::How;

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
        self.follow_mounts();
        let guard = self.lock_dentry(parent, name);
        let namespace =
            self.lock_namespace(&guard, parent, git_dir_entry(name.as_ref()).is_some())?;
        let cached = self.dir(&guard, parent)?;
        let child = cached.dir.child(name)?;
        let is_held = !self.judge_new_git_dir(&namespace, request, &cached.dir, &child)?;
        let permit = self.permit(request, Make { child: &child, new, is_held })?;
        let read = permit.then_read(&permit.monitor());
        if read.is_err() && !request.may_wait {
            return Err(Error::Wait);
        }
        let made = self.expecting(&[(parent, &cached, name, Event::Appeared)], || {
            permit.make(&self.store, creator)
        });
        let file = self.unless_taken(request, &child, made)?;
        let found = match &file {
            Some(file) if file.staged.is_none() => file.found(),
            _ => self.find(&child)?.ok_or(Errno::NOENT)?,
        };
        permit.record_use(&found);
        let entry = self.register_new_entry(&guard, parent, &cached, &child, &found)?;
        let epoch = permit.epoch();
        drop((permit, namespace, guard));
        if let Err(Objection::Raise(cause)) = read {
            // The file is empty, and each read of it is judged. So the name stands either way.
            let _ = self.raise(request, cause);
        }
        Ok((entry, file, epoch))
    }

    /// `EEXIST` tells of a name as a lookup does.
    pub(super) fn unless_taken<T>(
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

    /// Runs a change that the kernel knows of, so that its inotify events invalidate nothing.
    pub(super) fn expecting<T>(
        &self,
        events: &[(u64, &CachedDir, &OsStr, Event)],
        change: impl FnOnce() -> rustix::io::Result<T>,
    ) -> rustix::io::Result<T> {
        for &(parent, cached, name, event) in events {
            if cached.watched && cached.dir.is_layered() {
                self.own_layered_events.expect(parent, name, event);
            }
        }
        // A change in the upper layer sends none.
        let events =
            events.iter().filter(|(_, cached, ..)| cached.watched && !cached.dir.is_layered());
        events
            .clone()
            .for_each(|&(parent, _, name, event)| self.own_events.expect(parent, name, event));
        change().inspect_err(|_| {
            // An event that was taken for this change's came from outside.
            for &(parent, _, name, _) in events
                .filter(|&&(parent, _, name, event)| !self.own_events.take(parent, name, event))
            {
                self.queue.push(Task::Expire { dentry: Dentry::new(parent, name), is_dir: true });
            }
        })
    }

    pub fn link(&self, request: &Request, node: u64, parent: u64, name: &OsStr) -> Result<Entry> {
        self.follow_mounts();
        let guard = self.path_locks.lock(
            [Scope::Node(node), Scope::dentry(parent, name)],
            false,
            &self.nodes,
        );
        let namespace =
            self.lock_namespace(&guard, parent, git_dir_entry(name.as_ref()).is_some())?;
        let mut object = self.object(&guard, request, node)?;
        self.find_links_to_read(&mut object);
        let cached = self.dir(&guard, parent)?;
        let to = cached.dir.child(name)?;
        let stat = object.stat;
        let is_sessions_work = self.nodes.lock().get(node)?.cache.is_sessions_work(stat.version());
        let link = Link { object: &object, to: &to };
        if self.consult(|monitor| link.is_trial(monitor, is_sessions_work)) {
            drop((namespace, guard));
            let mode = Mode::from_raw_mode(u32::from(stat.permissions) & 0o777);
            let creator = Creator { uid: stat.uid, gid: stat.gid, umask: Mode::empty() };
            return self.make(request, parent, name, &New::Node(stat.file_type, mode, 0), creator);
        }
        let (from_upper, to_upper) = self.consult(|monitor| {
            (monitor.writes_to_upper(object.paths.place()), to.writes_to_upper(monitor, None))
        });
        if from_upper != to_upper
            || !self.judge_new_git_dir(&namespace, request, &cached.dir, &to)?
        {
            return Err(Errno::XDEV.into());
        }
        if let Some(original) = self.original(&guard, node, &object)? {
            drop(namespace);
            return self.copy_up(guard, request, &original, true);
        }
        let permit = self.permit(request, Link { object: &object, to: &to })?;
        if object.stat.links == 0 {
            self.note_first_name(node, &object, to.path())?;
        }
        let linked = self
            .expecting(&[(parent, &cached, name, Event::Appeared)], || permit.link(&self.store));
        if !self.unless_taken(request, &to, linked)? {
            return Err(Error::Again);
        }
        permit.record_use();
        self.register_new_entry(&guard, parent, &cached, &to, &self.find(&to)?.ok_or(Errno::NOENT)?)
    }

    pub fn remove(&self, request: &Request, parent: u64, name: &OsStr, is_dir: bool) -> Result<()> {
        self.follow_mounts();
        let guard = self.lock_dentry(parent, name);
        let cached = self.dir(&guard, parent)?;
        let child = cached.dir.child(name)?;
        let found = self.find(&child)?.ok_or(Errno::NOENT)?;
        if found.stat.is_dir() != is_dir {
            return Err(if is_dir { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        let permit = self.permit(request, Remove { child: &child, found })?;
        let pin = self.pin_last_link(&child, found);
        self.expecting(&[(parent, &cached, name, Event::Vanished)], || permit.remove(&self.store))?;
        permit.record_use(How::REMOVED);
        self.note_unlinked(&guard, &Dentry::new(parent, name), &child, &found, pin);
        Ok(())
    }

    /// Keeps a file that is about to lose its last name, for requests that are already on their way.
    pub(super) fn pin_last_link(&self, child: &ChildPath, found: EntryStat) -> Option<File> {
        // A network filesystem would keep it under a stray name.
        let wanted = !found.stat.has_other_links() && child.is_local();
        wanted.then(|| self.store.pin(child, found).ok()).flatten()
    }

    /// Updates the tables after a dentry has been removed or replaced.
    pub(super) fn note_unlinked(
        &self,
        _: &PathGuard,
        dentry: &Dentry,
        child: &ChildPath,
        found: &EntryStat,
        pin: Option<File>,
    ) {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&found.stat.identity) else { return };
        if let Ok(known) = nodes.get_mut(node) {
            known.unlinked = !found.stat.has_other_links();
        }
        nodes.remove_dentry(node, dentry);
        drop(nodes);
        self.note_removal(node, child.path(), &found.stat);
        if found.stat.is_dir() {
            self.dirs.remove(node);
        }
        if let Some(pin) = pin {
            self.removed.insert(node, pin);
        }
    }
}
