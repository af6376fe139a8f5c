//! Telling whether a change to a file was the session's own, or has outdated what the kernel has.

use std::time::Duration;

use parking_lot::Mutex;

use super::coherence::Job;
use super::nodes::{Name, Pages};
use super::store::{File, Stat};
use super::{Result, Vfs};

/// How long one file's change may keep all other notices waiting.
const PATIENCE: Duration = Duration::from_millis(1);

/// Keeps a look at a file's stamp from falling inside one of the session's own changes to it.
#[derive(Default)]
pub struct Changing([Mutex<()>; 32]);

impl Changing {
    fn of(&self, file: &Stat) -> &Mutex<()> {
        self.0.get(file.identity.inode as usize % self.0.len()).unwrap_or(&self.0[0])
    }
}

impl Vfs {
    /// What the kernel has that a change to this file made wrong. Most events are for the session's
    /// own changes, which it knows of already.
    pub(super) fn outdated_by(&self, name: &Name, data: bool) -> Result<Option<Job>> {
        let _tree = self.tree.read_recursive();
        let child = self.dir(name.parent)?.dir.child(&name.name)?;
        let Some(mut found) = self.find(&child)? else { return Ok(None) };
        let Some(_unchanging) = self.changing.of(&found.stat).try_lock_for(PATIENCE) else {
            self.watcher.queue(Job::Changed { name: name.clone(), data });
            return Ok(None);
        };
        if self.is_open_to_change(&found.stat) {
            // A write of the session's may have been under way.
            found = self.find(&child)?.unwrap_or(found);
        }
        let mut nodes = self.nodes.lock();
        // A lookup of it may be on its way.
        let Some(node) = nodes.find(&found.stat.identity) else {
            return Ok(Some(Job::Changed { name: name.clone(), data }));
        };
        // Pages of a file that nobody has open are checked at its next open.
        let is_read = nodes.handles(node).iter().any(|handle| !handle.is_write_only());
        let known = nodes.get_mut(node)?;
        let stamp = found.stat.stamp();
        let by_session = data && std::mem::take(&mut known.wrote) && known.expected == stamp;
        if data && is_read && !by_session && known.pages != Pages::Of(stamp) {
            known.expected = stamp;
            return Ok(Some(Job::Contents(node)));
        }
        Ok((known.told != stamp).then_some(Job::Attributes(node)))
    }

    fn is_open_to_change(&self, stat: &Stat) -> bool {
        let nodes = self.nodes.lock();
        let handles = nodes.find(&stat.identity).map(|node| nodes.handles(node));
        handles.into_iter().flatten().any(|handle| handle.is_read_write())
    }

    /// Runs a change that the kernel makes to its own pages too, so that its event needs no answer.
    pub(super) fn change_with_pages<T>(
        &self,
        node: u64,
        file: &File,
        change: impl FnOnce() -> rustix::io::Result<T>,
    ) -> Result<T> {
        if !file.is_local() {
            // It sends no events, and asking for its times would flush it.
            return Ok(change()?);
        }
        let _alone = self.changing.of(file.opened()).lock();
        let before = self.store.stat_file(file)?;
        let changed = change()?;
        // If this fails, the change counts as one from outside.
        if let Ok(after) = self.store.stat_file(file) {
            self.note_own_change(node, &before, &after);
        }
        Ok(changed)
    }

    pub(super) fn note_own_change(&self, node: u64, before: &Stat, after: &Stat) {
        let mut nodes = self.nodes.lock();
        if let Some(known) =
            nodes.get_mut(node).ok().filter(|known| known.expected == before.stamp())
        {
            (known.expected, known.wrote) = (after.stamp(), true);
        }
    }
}
