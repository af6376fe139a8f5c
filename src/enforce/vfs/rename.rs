//! Renaming and exchanging.

use std::ffi::OsStr;

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::Vfs;
use super::coherence::{Event, Task};
use super::store::{ChildPath, EntryStat, Rename};
use super::tables::{Dentry, PathGuard, Scope};
use super::types::{Error, Request, Result};
use crate::decide::monitor::git_dir_entry;

impl Vfs {
    pub fn rename(
        &self,
        request: &Request,
        old: (u64, &OsStr),
        new: (u64, &OsStr),
        flags: RenameFlags,
    ) -> Result<()> {
        self.follow_mounts();
        let guard =
            self.lock_exclusively([old, new].map(|(parent, name)| Scope::dentry(parent, name)));
        let (old_dir, new_dir) = (self.dir(&guard, old.0)?, self.dir(&guard, new.0)?);
        let (from, to) = (old_dir.dir.child(old.1)?, new_dir.dir.child(new.1)?);
        let (old, new) = (Dentry::new(old.0, old.1), Dentry::new(new.0, new.1));
        let crosses = self.consult(|monitor| monitor.may_change_level(from.path(), to.path()));
        let namespace =
            self.namespace.lock(to.disk(), crosses || git_dir_entry(to.path()).is_some())?;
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
        if may_complete && !self.judge_new_git_dir(&namespace, request, &new_dir.dir, &to)? {
            return Err(Errno::XDEV.into());
        }
        if self.consult(|monitor| to.takes_contents_of(&from, &source, monitor)) {
            return self.rename_by_contents(
                (namespace, guard),
                request,
                (&from, source, &old),
                (&to, target, &new),
                flags,
            );
        }
        let rename = Rename { from: &from, source, to: &to, target, flags };
        if let Some(original) = self.consult(|monitor| rename.original(monitor))? {
            drop(namespace);
            return self.copy_up(guard, request, original, true);
        }
        let permit = self.permit(request, rename)?;
        // A new policy may call for the other kind of lock.
        if !crosses && permit.monitor().may_change_level(from.path(), to.path()) {
            return Err(Error::Again);
        }
        if crosses && !request.may_wait {
            return Err(Error::Wait);
        }
        let mut must_sync = false;
        for (child, stat) in permit.moved_up(&permit.monitor()) {
            must_sync |= self.record_move_up(child, &stat)?;
        }
        if must_sync {
            drop((permit, namespace, guard));
            self.moves_up.sync()?;
            return Err(Error::Again);
        }
        let exchanged = permit.exchanged().copied();
        let replaced = permit.target.filter(|_| exchanged.is_none());
        let pin = replaced.and_then(|replaced| self.pin_last_link(&to, replaced));
        let events = [
            (old.parent, &*old_dir, &*old.name, Event::Vanished),
            (new.parent, &*new_dir, &*new.name, Event::Appeared),
        ];
        let expected = if flags.contains(RenameFlags::EXCHANGE) { &[][..] } else { &events };
        let renamed = self.expecting(expected, || permit.rename(&self.store));
        self.unless_taken(request, &to, renamed)?;
        permit.record_use();
        drop((permit, namespace));

        self.negative.remove(new.parent, &new.name);
        to.note_spelling();
        if let Some(replaced) = replaced {
            self.note_unlinked(&guard, &new, &to, &replaced, pin);
        }
        let moved = [
            self.note_renamed(&guard, &from, &source, &old, &new),
            exchanged.and_then(|target| self.note_renamed(&guard, &to, &target, &new, &old)),
        ];
        drop(guard);
        // What the kernel has of them was released at the old level. It keeps both directories locked
        // until it has the reply, so their dentries are left to the coherence thread.
        for node in moved.into_iter().flatten().filter(|_| crosses) {
            let below = self.nodes.lock().below(node);
            below.into_iter().for_each(|node| self.kernel().invalidate_data(node));
            self.queue.push(Task::InvalidateTree(node));
        }
        Ok(())
    }

    /// Updates the tables after what was found at `from` has moved, and gives its node.
    pub(super) fn note_renamed(
        &self,
        _: &PathGuard,
        from: &ChildPath,
        found: &EntryStat,
        old: &Dentry,
        new: &Dentry,
    ) -> Option<u64> {
        if found.stat.is_dir() {
            self.dirs.remove_below(from.path());
        }
        let mut nodes = self.nodes.lock();
        let node = nodes.find(&found.stat.identity)?;
        nodes.move_dentry(node, old, new.clone());
        Some(node)
    }
}
