//! Giving the kernel names, and taking them back.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::coherence::Job;
use super::held::HeldDir;
use super::nodes::Name;
use super::store::{ChildPath, Dir, Find, Found, List, Listed, Stat};
use super::{Attributes, Entry, Error, ROOT, Request, Result, Vfs};
use crate::decide::policy::Guard;
use crate::enforce::session::Action;

/// For what a watch would report changes to.
const LONG: Duration = Duration::from_secs(24 * 3600);
/// For all else. With the kernel's rounding it keeps the promise of 100 ms.
const SHORT: Duration = Duration::from_millis(60);

/// The offset that ext4 gives after a listing's last entry. No entry can follow it anywhere.
const END_OF_LISTING: u64 = i64::MAX as u64;

/// The kernel's second try of a system call comes within this time.
const AT_ONCE: Duration = Duration::from_millis(20);

/// Which thread was told of which moved directory, and when.
pub type Moves = Vec<(u32, u64, Instant)>;

/// One entry of a listing, with its node where the kernel may have that.
pub struct Item<'a> {
    pub name: &'a OsStr,
    pub inode: u64,
    pub file_type: FileType,
    pub next: u64,
    pub entry: Option<Entry>,
}

fn ttl(watched: bool) -> Duration {
    if watched { LONG } else { SHORT }
}

impl Vfs {
    /// The entry, or else how long the kernel may remember that there is none.
    pub fn lookup(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
    ) -> Result<std::result::Result<Entry, Duration>> {
        let _tree = self.tree.read_recursive();
        // Its place is checked after the look: if it is still there, it cannot have been moved up and
        // filled in between.
        let held = self.held.dir(parent).map_or_else(|| self.dir(parent), Ok)?;
        let child = held.dir.child(name)?;
        let found = self.find(&child);
        if !held.dir.is_in_place()? {
            return self.dir(parent).and(Err(Error::Again));
        }
        let pid = request.caller.pid;
        let Some(mut found) = found? else {
            if held.watched {
                self.watcher.note_absent(Name::new(parent, name));
            }
            return Ok(Err(ttl(held.watched)));
        };
        if child.is_misspelled(&found)? {
            return Err(Errno::NOENT.into());
        }
        let mut pin = None;
        if !found.stat.is_dir() && self.held.is_retrying(pid) {
            match self.store.pin(&child, found) {
                Err(Errno::STALE) => return Err(Error::Again),
                pinned => pin = pinned.ok(),
            }
        }
        found = self.permit(request, Find { child: &child, found: &found })?.found();
        let moved = found.stat.is_dir() && self.check_move(pid, parent, &found.stat);
        let entry = self.adopt(parent, &held, name, &found.stat)?;
        if moved {
            self.moves.lock().push((pid, entry.attributes.node, Instant::now()));
        }
        if let Some(pin) = pin {
            self.held.pin_for_retry(pid, entry.attributes.node, pin);
        }
        Ok(Ok(if found.stat.is_dir() { self.with_watch(entry) } else { entry }))
    }

    /// Says whether the kernel is about to move its entry for this directory to another parent.
    ///
    /// In the middle of a rename it cannot, if the old entry is in use. It then asks again at once,
    /// and for the last time, so that answer is a new node.
    fn check_move(&self, pid: u32, parent: u64, stat: &Stat) -> bool {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&stat.identity) else { return false };
        let mut moves = self.moves.lock();
        moves.retain(|(.., when)| when.elapsed() < AT_ONCE);
        let elsewhere = nodes.names(node).any(|name| name.parent != parent);
        let asks_again = moves.iter().any(|&(asker, moved, _)| (asker, moved) == (pid, node));
        if asks_again {
            // The rename's other end may have moved too.
            self.held.expect_retry(pid);
        }
        let is_last_try = asks_again || (elsewhere && self.held.is_retrying(pid));
        if is_last_try && node != ROOT {
            nodes.set_aside(node);
        }
        elsewhere && !is_last_try
    }

    /// Opens and watches a directory at once, so that its attributes can be kept for long.
    pub(super) fn with_watch(&self, mut entry: Entry) -> Entry {
        let Attributes { node, ttl, .. } = entry.attributes;
        if ttl != LONG
            && let Ok(held) = self.dir(node)
            && let Ok(stat) = self.store.stat_dir(&held.dir, &self.session.policy())
        {
            entry.attributes = self.attributes_of(node, stat);
        }
        entry
    }

    pub(super) fn adopt(
        &self,
        parent: u64,
        held: &HeldDir,
        name: &OsStr,
        stat: &Stat,
    ) -> Result<Entry> {
        let adopted = self.nodes.lock().adopt(Some(Name::new(parent, name)), stat)?;
        let node = adopted.node;
        if adopted.reborn {
            self.let_go(node);
        }
        if let Some(was) = adopted.was {
            if stat.is_dir() && !adopted.reborn {
                // What the kernel has below it was released at the level of its old place.
                if let Some(old) = self.held.dir(node) {
                    self.held.drop_below(old.dir.path());
                }
                self.tell_kernel(|caches| caches.invalidate_data(node));
                if was.parent != parent {
                    self.drop_old_name(&was);
                }
            }
            if !adopted.reborn {
                self.watcher.queue(Job::Tree(node));
            }
            self.watcher.queue(Job::Name(was));
        }
        let watched = match stat.is_dir() {
            true => self.watcher.is_watched(node),
            false => held.watched && !stat.has_several_names(),
        };
        let attributes = Attributes { node, stat: *stat, ttl: ttl(watched) };
        Ok(Entry { attributes, generation: adopted.generation, ttl: ttl(held.watched) })
    }

    /// As [`Self::adopt`], for a name that the session has just made. Writing does not raise, so the
    /// kernel must ask again before it finds a name that it may not know of for free.
    pub(super) fn adopt_new(
        &self,
        parent: u64,
        held: &HeldDir,
        child: &ChildPath,
        found: &Found,
    ) -> Result<Entry> {
        self.watcher.note_present(parent, child.name());
        let mut entry = self.adopt(parent, held, child.name(), &found.stat)?;
        if self.consult(|monitor| Find { child, found }.verdict(monitor)).is_err() {
            entry.ttl = Duration::ZERO;
        }
        Ok(entry)
    }

    /// Attributes that are about to be given to the kernel.
    pub(super) fn attributes_of(&self, node: u64, stat: Stat) -> Attributes {
        let mut nodes = self.nodes.lock();
        let parent = nodes.get_mut(node).ok().and_then(|known| {
            known.told = stat.stamp();
            known.name().map(|name| name.parent)
        });
        drop(nodes);
        // A change through another link, or to a file with no name, sends its directory no event.
        let reporter = if stat.is_dir() { Some(node) } else { parent.filter(|_| stat.links == 1) };
        Attributes {
            node,
            stat,
            ttl: ttl(reporter.is_some_and(|dir| self.watcher.is_watched(dir))),
        }
    }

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
        let _tree = self.tree.read_recursive();
        let held = self.dir(node)?;
        let permit = self.permit(request, List(&held.dir))?;
        if !held.watched {
            self.watcher.queue(Job::Later(node));
        }
        let monitor = permit.monitor();
        // The listing has read the directory, so only a guard can stand against finding its entries.
        let guarded = monitor.policy.classify(held.dir.path()).guard != Guard::None;
        let entry = |name: &OsStr| {
            let child = held.dir.child(name).ok()?;
            let found = self.store.find(&child, monitor.policy).ok()??;
            let allowed =
                !guarded || Find { child: &child, found: &found }.verdict(&monitor).is_ok();
            allowed.then(|| self.adopt(node, &held, name, &found.stat).ok()).flatten()
        };
        let reuse = held.watched && !held.dir.is_layered();
        let mut sent = Vec::new();
        let listed = permit.list(&self.store, offset, |Listed { name, inode, file_type, next }| {
            // The kernel's attributes for a name that it has looked up here are still good.
            let known = reuse.then(|| self.nodes.lock().child(node, name, inode)).flatten();
            let (inode, entry) = known.map_or_else(|| (inode, entry(name)), |known| (known, None));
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
        let outcome = listed.and_then(|()| match held.dir.moved()?.is_none_or(may_list) {
            true => Ok(()),
            false => Err(Errno::STALE),
        });
        if outcome.is_err() {
            sent.into_iter().for_each(|node| self.forget(node, 1));
        }
        Ok(outcome?)
    }

    pub fn forget(&self, node: u64, lookups: u64) {
        let mut nodes = self.nodes.lock();
        nodes.forget(node, lookups);
        // Under the lock, so that a lookup cannot bring the node back in between.
        for (node, file_type) in nodes.take_dropped() {
            if nodes.get(node).is_err() && file_type == FileType::Directory {
                self.let_go(node);
            }
        }
        let (shrunk, dropped) = (nodes.shrink(), nodes.get(node).is_err());
        drop(nodes);
        if dropped {
            self.held.drop_removed(node);
        }
        if shrunk {
            self.watcher.queue(Job::Trim);
        }
    }

    fn let_go(&self, node: u64) {
        self.held.drop_dir(node);
        self.watcher.unwatch(node);
    }
}
