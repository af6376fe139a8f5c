//! `READDIRPLUS`: a listing that also looks its entries up.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::time::Duration;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::Vfs;
use super::coherence::{REPEAT_DELAY, Task};
use super::store::{Dir, Find, List, Listed};
use super::types::{Entry, LONG_TTL, Request, Result};
use crate::enforce::session::Action;

/// The offset that ext4 gives after a listing's last entry. No entry can follow it anywhere.
const END_OF_LISTING: u64 = i64::MAX as u64;

/// One entry of a listing, with its node where the kernel may have that.
pub struct Item<'a> {
    pub name: &'a OsStr,
    pub inode: u64,
    pub file_type: FileType,
    pub next: u64,
    pub entry: Option<Entry>,
}

impl Vfs {
    /// Offers the entries from `offset` to `add`, until it says that one did not fit.
    pub fn list(
        &self,
        request: &Request,
        node: u64,
        offset: u64,
        mut add: impl FnMut(Item) -> bool,
    ) -> Result<()> {
        if offset == END_OF_LISTING {
            return Ok(());
        }
        let guard = self.lock_node(node);
        let cached = self.dir(&guard, node)?;
        let permit = self.permit(request, List(&cached.dir))?;
        permit.record_use(offset);
        if !cached.watched {
            // A listing has no TTL.
            self.queue.push(Task::InvalidateData(node).after(REPEAT_DELAY));
        }
        let monitor = permit.monitor();
        let all_allowed = monitor.listing_covers_lookups(cached.dir.path());
        let (mut sent, mut old_dentries) = (Vec::new(), Vec::new());
        let mut look_up = |name: &OsStr| {
            let child = cached.dir.child(name).ok()?;
            let found = self.store.find(&child, monitor.policy).ok()??;
            if !found.stat.is_dir() && self.is_derived(&cached.dir, &child) {
                // Only a lookup brings it up to date.
                return None;
            }
            if self.is_closed_socket(&child, &found) {
                return None;
            }
            if !all_allowed {
                Find { child: &child, found: &found }.verdict(&monitor).ok()?;
            }
            let (mut entry, old_dentry) =
                self.register_entry(&guard, (node, &cached, name), &found.stat, false).ok()?;
            old_dentries.extend(old_dentry);
            if self.is_confined() && found.stat.is_dir() && entry.attributes.ttl != LONG_TTL {
                // `inotify_add_watch` then sends a `GETATTR`, at which the real directory is watched.
                entry.attributes.ttl = Duration::ZERO;
            }
            Some(entry)
        };
        let reuse = cached.watched && !cached.dir.is_layered();
        let listed = permit.list(&self.store, offset, |Listed { name, inode, file_type, next }| {
            // The kernel's attributes for a name that it has looked up here are still good.
            let known = reuse.then(|| self.nodes.lock().child(node, name, inode)).flatten();
            let (inode, entry) =
                known.map_or_else(|| (inode, look_up(name)), |known| (known, None));
            if add(Item { name, inode, file_type, next, entry }) {
                sent.extend(entry.map(|entry| entry.attributes.node));
                return ControlFlow::Continue(());
            }
            if let Some(unsent) = entry {
                self.forget(unsent.attributes.node, 1);
            }
            ControlFlow::Break(())
        });
        // It may have been moved up and filled meanwhile. The entries cannot be offered a second time.
        let may_list = |moved: Dir| List(&moved).verdict(&monitor).is_ok();
        let outcome = listed.and_then(|()| match cached.dir.moved()?.is_none_or(may_list) {
            true => Ok(()),
            false => Err(Errno::STALE),
        });
        drop((permit, guard));
        old_dentries.iter().for_each(|old| self.drop_old_dentry(old));
        if outcome.is_err() {
            sent.into_iter().for_each(|node| self.forget(node, 1));
        }
        Ok(outcome?)
    }
}
