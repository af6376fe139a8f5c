//! `LOOKUP` and `FORGET`: giving the kernel nodes, with the TTLs that they can have.

use std::ffi::OsStr;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::Vfs;
use super::coherence::{REPEAT_DELAY, Task};
use super::store::{ChildPath, EntryStat, Find, Stat};
use super::tables::{CachedDir, Dentry, DirectoryReply, PathGuard, RETRY_TIMEOUT};
use super::types::{Attributes, Entry, Error, LONG_TTL, ROOT, Request, Result, SHORT_TTL};
use crate::enforce::session::Action;

fn ttl(watched: bool) -> Duration {
    if watched { LONG_TTL } else { SHORT_TTL }
}

impl Vfs {
    /// The entry, or else the TTL of a negative dentry.
    pub fn lookup(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
    ) -> Result<std::result::Result<Entry, Duration>> {
        let guard = self.lock_dentry(parent, name);
        // The directory's place is checked after the look. If it is still there, it cannot have been
        // moved up and filled in between.
        let cached = self.unchecked_dir(&guard, parent)?;
        let child = cached.dir.child(name)?;
        let is_derived = self.is_derived(&cached.dir, &child);
        if is_derived {
            self.derive(request, &child)?;
        }
        let found = self.find(&child);
        if !cached.dir.is_in_place()? {
            return self.dir(&guard, parent).and(Err(Error::Again));
        }
        let Some(mut found) = found? else {
            if cached.watched && self.negative.insert(parent, name) {
                self.queue.push(Task::ExpireNegative);
            }
            return Ok(Err(ttl(cached.watched && !is_derived)));
        };
        if child.is_misspelled(&found)? {
            return Err(Errno::NOENT.into());
        }
        let mut pin = None;
        if !found.stat.is_dir() && self.is_retrying(request) {
            match self.store.pin(&child, found) {
                Err(Errno::STALE) => return Err(Error::Again),
                pinned => pin = pinned.ok(),
            }
        }
        found = self.permit(request, Find { child: &child, found: &found })?.found();
        let is_closed_socket = self.is_closed_socket(&child, &found);
        if is_closed_socket {
            self.refuse_connection(request, &child)?;
        }
        let thread = request.caller.pid;
        let has_moved = found.stat.is_dir() && self.will_move_dentry(thread, parent, &found.stat);
        let (entry, old_dentry) =
            self.register_entry(&guard, (parent, &cached, name), &found.stat, is_derived)?;
        let mut entry = self.with_watch(&guard, entry);
        if is_closed_socket {
            entry.ttl = Duration::ZERO;
        }
        drop(guard);
        old_dentry.inspect(|old| self.drop_old_dentry(old));
        let node = entry.attributes.node;
        if has_moved {
            self.retries.lock().sent_moved_directory(thread, node, Instant::now());
        }
        if let Some(pin) = pin {
            self.retries.lock().pin(thread, node, Arc::new(pin), Instant::now());
            self.queue.push(Task::ExpireRetries.after(RETRY_TIMEOUT));
        }
        Ok(Ok(entry))
    }

    /// Whether the reply will make the kernel move its dentry for this directory to another parent.
    fn will_move_dentry(&self, thread: u32, parent: u64, dir: &Stat) -> bool {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&dir.identity).filter(|node| *node != ROOT) else {
            return false;
        };
        let has_moved = nodes.dentries(node).any(|dentry| dentry.parent != parent);
        let reply = self.retries.lock().directory_lookup(thread, node, has_moved, Instant::now());
        if reply == DirectoryReply::Fresh {
            nodes.detach(node);
        }
        reply == DirectoryReply::Moved
    }

    /// The kernel has one dentry for a directory, and cannot move it to another parent in the middle of
    /// a rename: the rename would fail with `ESTALE`. So the old one is dropped before the reply.
    pub(super) fn drop_old_dentry(&self, old: &Dentry) {
        let successor = || {
            let guard = self.lock_dentry(old.parent, &old.name);
            self.find(&self.dir(&guard, old.parent).ok()?.dir.child(&old.name).ok()?).ok()?
        };
        if successor().is_some_and(|found| self.nodes.lock().find(&found.stat.identity).is_some()) {
            return;
        }
        let (kernel, old, (done, finished)) =
            (Arc::clone(self.kernel()), old.clone(), mpsc::channel::<()>());
        // The caller may hold the kernel's lock on the old parent, so this must not wait for long.
        let dropping = thread::Builder::new().spawn(move || {
            kernel.drop_dentry(old.parent, &old.name);
            drop(done);
        });
        if dropping.is_ok() {
            let _ = finished.recv_timeout(REPEAT_DELAY);
        }
    }

    /// Opens and watches a directory at once, so that its attributes can have the long TTL.
    pub(super) fn with_watch(&self, guard: &PathGuard, mut entry: Entry) -> Entry {
        let Attributes { node, stat, ttl } = entry.attributes;
        if stat.is_dir()
            && ttl != LONG_TTL
            && let Ok(cached) = self.dir(guard, node)
            && let Ok(stat) = self.store.stat_dir(&cached.dir, &self.session.policy())
        {
            entry.attributes = self.attributes_to_send(node, stat);
        }
        entry
    }

    /// Counts one lookup. For a directory that has moved to this parent, it also gives the dentry for
    /// [`Self::drop_old_dentry`].
    pub(super) fn register_entry(
        &self,
        _: &PathGuard,
        (parent, cached, name): (u64, &CachedDir, &OsStr),
        stat: &Stat,
        is_derived: bool,
    ) -> Result<(Entry, Option<Dentry>)> {
        self.drop_pages_if_changed(stat);
        let dentry = Dentry::new(parent, name);
        let registered = self.nodes.lock().register(Some(dentry), stat)?;
        let (node, is_dir) = (registered.node, stat.is_dir());
        if let Some(deleted) = registered.replaced {
            // The events of its removal expire its dentries.
            self.forget_dir(deleted);
        }
        if let Some(old) = &registered.moved_from {
            if is_dir {
                // What the kernel has below it was released at the level of its old place.
                if let Some(old) = self.dirs.get(node) {
                    self.dirs.remove_below(old.dir.path());
                }
                self.kernel().invalidate_data(node);
            }
            self.queue.push(Task::InvalidateTree(node));
            self.queue.push(Task::Expire { dentry: old.clone(), is_dir });
        }
        let mut dentry_ttl =
            if registered.cacheable { ttl(cached.watched) } else { Duration::ZERO };
        if is_dir && !self.kernel().can_expire() {
            self.negative.remove(parent, name);
            dentry_ttl = SHORT_TTL;
        }
        if !is_dir && is_derived {
            dentry_ttl = dentry_ttl.min(SHORT_TTL);
        }
        let watched = if is_dir {
            self.watches.is_watched(node)
        } else {
            cached.watched && stat.is_reported_by_its_directory()
        };
        let attributes = Attributes { node, stat: *stat, ttl: ttl(watched) };
        let old_dentry = registered.moved_from.filter(|old| is_dir && old.parent != parent);
        Ok((Entry { attributes, ttl: dentry_ttl }, old_dentry))
    }

    /// As [`Self::register_entry`], for a name that the session has just made. Writing does not raise,
    /// so the kernel may not cache a name whose lookup would.
    pub(super) fn register_new_entry(
        &self,
        guard: &PathGuard,
        parent: u64,
        cached: &CachedDir,
        child: &ChildPath,
        found: &EntryStat,
    ) -> Result<Entry> {
        self.negative.remove(parent, child.name());
        child.note_spelling();
        let (mut entry, _) = self.register_entry(
            guard,
            (parent, cached, child.name()),
            &found.stat,
            self.is_derived(&cached.dir, child),
        )?;
        if self.consult(|monitor| Find { child, found }.verdict(monitor)).is_err() {
            entry.ttl = Duration::ZERO;
        }
        Ok(self.with_watch(guard, entry))
    }

    pub(super) fn attributes_to_send(&self, node: u64, stat: Stat) -> Attributes {
        self.drop_pages_if_changed(&stat);
        let mut nodes = self.nodes.lock();
        let parent = nodes.get_mut(node).ok().and_then(|known| {
            known.cache.attributes_sent(stat.version());
            known.dentry().map(|dentry| dentry.parent)
        });
        drop(nodes);

        let reporter = if stat.is_dir() {
            Some(node)
        } else {
            parent.filter(|_| stat.is_reported_by_its_directory())
        };
        Attributes {
            node,
            stat,
            ttl: ttl(reporter.is_some_and(|dir| self.watches.is_watched(dir))),
        }
    }

    pub fn forget(&self, node: u64, lookups: u64) {
        let mut nodes = self.nodes.lock();
        nodes.forget(node, lookups);
        // Under the lock, so that a lookup cannot bring the node back in between.
        nodes.take_dropped_dirs().into_iter().for_each(|dir| self.forget_dir(dir));
        let (shrunk, dropped) = (nodes.shrink(), nodes.get(node).is_err());
        drop(nodes);
        if dropped {
            self.removed.forget(node);
            self.maybe_open.remove(node);
        }
        if shrunk {
            self.queue.push(Task::TrimMemory);
        }
    }

    fn forget_dir(&self, node: u64) {
        self.dirs.remove(node);
        self.watches.unwatch(node);
    }
}
