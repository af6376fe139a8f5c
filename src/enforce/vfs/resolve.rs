//! From a node's number to its file.
//!
//! `ESTALE` says that the kernel's idea of a name is out of date. It then looks the whole path up
//! again and retries, once.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::io::Errno;

use super::Vfs;
use super::store::{ChildPath, EntryStat, File, Object};
use super::tables::{CachedDir, Dentry, PathGuard, Scope};
use super::types::{Error, ROOT, Request, Result};
use crate::enforce::state::NamespaceGuard;

const STALE: Error = Error::Os(Errno::STALE);

/// The dentries of a node that still lead to its file.
#[derive(Default)]
pub(super) struct Confirmed {
    pub entries: Vec<(ChildPath, EntryStat)>,
    /// The kernel may also reach the node by a path that no longer leads to it.
    is_doubtful: bool,
}

impl Confirmed {
    pub fn into_object(self) -> Option<Object> {
        let mut entries = self.entries.into_iter();
        let (child, found) = entries.next()?;
        let mut object = Object::at(child, found);
        object.paths.others = entries.map(|(child, _)| child.path().to_owned()).collect();
        if !object.paths.others.is_empty() {
            object.paths.count(found.stat.links);
        }
        Some(object)
    }
}

impl Vfs {
    pub(super) fn lock_node(&self, node: u64) -> PathGuard<'_> {
        self.path_locks.lock([Scope::Node(node); 2], false, &self.nodes)
    }

    pub(super) fn lock_dentry(&self, parent: u64, name: &OsStr) -> PathGuard<'_> {
        self.path_locks.lock([Scope::dentry(parent, name); 2], false, &self.nodes)
    }

    /// Locks a node together with its dentry.
    pub(super) fn lock_file(&self, node: u64, exclusive: bool) -> PathGuard<'_> {
        let dentry = self
            .nodes
            .lock()
            .dentries(node)
            .next()
            .map(|dentry| Scope::dentry(dentry.parent, &dentry.name));
        self.path_locks.lock(
            [Scope::Node(node), dentry.unwrap_or(Scope::Node(node))],
            exclusive,
            &self.nodes,
        )
    }

    /// For a change of what these nodes or dentries lead to.
    pub(super) fn lock_exclusively(&self, scopes: [Scope; 2]) -> PathGuard<'_> {
        self.path_locks.lock(scopes, true, &self.nodes)
    }

    /// Takes the lock that all sessions share for a directory's disk. Check where the directory is
    /// afterwards, since another session may have moved it while this waited.
    pub(super) fn lock_namespace(
        &self,
        guard: &PathGuard,
        dir: u64,
        exclusive: bool,
    ) -> Result<NamespaceGuard<'_>> {
        Ok(self.namespace.lock(self.unchecked_dir(guard, dir)?.dir.disk(), exclusive)?)
    }

    pub(super) fn is_retrying(&self, request: &Request) -> bool {
        self.retries.lock().is_retrying(request.caller.pid, Instant::now())
    }

    /// A directory that may have moved since it was last used.
    pub(super) fn unchecked_dir(&self, guard: &PathGuard, node: u64) -> Result<Arc<CachedDir>> {
        self.dirs.get(node).map_or_else(|| self.dir(guard, node), Ok)
    }

    /// A directory, where it is now. If it is not cached, it is opened from the nearest one that is.
    pub(super) fn dir(&self, _: &PathGuard, node: u64) -> Result<Arc<CachedDir>> {
        let mut below = Vec::new();
        let mut at = node;
        let mut cached = loop {
            if let Some(cached) = self.dirs.get(at) {
                match cached.dir.moved() {
                    Ok(None) => break cached,
                    Ok(Some(moved)) => {
                        break self
                            .cache_dir(at, CachedDir::new(moved, cached.watched, at != ROOT));
                    }
                    Err(Errno::STALE) if at != ROOT => self.dirs.remove(at),
                    Err(errno) => return Err(errno.into()),
                }
            }
            let dentry = self.nodes.lock().get(at)?.dentry().cloned().ok_or(STALE)?;
            below.push((at, dentry.name));
            at = dentry.parent;
        };
        for (node, name) in below.into_iter().rev() {
            let (child, found) = self.confirm(node, &cached, &name)?.ok_or(STALE)?;
            let dir = self.store.enter(&child, found, &self.session.policy())?;
            let watched = self.watches.watch(node, &dir);
            cached =
                self.cache_dir(node, CachedDir::new(dir, watched, cached.displaced.load(Relaxed)));
        }
        Ok(cached)
    }

    fn cache_dir(&self, node: u64, cached: Arc<CachedDir>) -> Arc<CachedDir> {
        self.dirs.insert(node, &cached);
        if cached.dir.removable_mount().is_some() {
            self.release_disks_when_idle();
        }
        cached
    }

    pub(super) fn find(&self, child: &ChildPath) -> Result<Option<EntryStat>> {
        Ok(self.store.find(child, &self.session.policy())?)
    }

    /// What is at a name, if it is this node.
    fn confirm(
        &self,
        node: u64,
        parent: &CachedDir,
        name: &OsStr,
    ) -> Result<Option<(ChildPath, EntryStat)>> {
        let child = parent.dir.child(name)?;
        let Some(found) = self.find(&child)? else { return Ok(None) };
        Ok(self.nodes.lock().get(node)?.is(&found.stat).then_some((child, found)))
    }

    /// Checks each of a node's dentries. Those that are out of date are dropped, unless all are.
    pub(super) fn confirm_dentries(&self, guard: &PathGuard, node: u64) -> Result<Confirmed> {
        let dentries: Vec<Dentry> = self.nodes.lock().dentries(node).cloned().collect();
        let (mut confirmed, mut lost) = (Confirmed::default(), Vec::new());
        for dentry in dentries {
            let entry = self.dir(guard, dentry.parent).and_then(|parent| {
                confirmed.is_doubtful |= parent.displaced.load(Relaxed);
                self.confirm(node, &parent, &dentry.name)
            });
            match entry {
                Ok(Some(entry)) => {
                    // A directory that was moved from outside can have two nodes.
                    if confirmed.entries.iter().all(|(known, _)| known.path() != entry.0.path()) {
                        confirmed.entries.push(entry);
                    }
                }
                Ok(None) | Err(STALE) => lost.push(dentry),
                Err(error) => return Err(error),
            }
        }
        if !confirmed.entries.is_empty() {
            lost.iter().for_each(|dentry| self.nodes.lock().remove_dentry(node, dentry));
        }
        confirmed.is_doubtful |= !lost.is_empty();
        Ok(confirmed)
    }

    fn open_file(&self, node: u64) -> Option<Arc<File>> {
        self.nodes.lock().handles(node).first().map(|handle| handle.file())
    }

    /// A descriptor of a node that has lost its name.
    fn pinned_file(&self, request: &Request, node: u64) -> Option<Arc<File>> {
        self.removed
            .get(node)
            .or_else(|| self.maybe_open.get(node))
            .or_else(|| self.retries.lock().pinned(request.caller.pid, node, Instant::now()))
    }

    /// The object behind a descriptor.
    pub(super) fn file_object(
        &self,
        guard: &PathGuard,
        node: u64,
        file: Arc<File>,
    ) -> Result<Object> {
        // In this order, a removal in between cannot make it seem to have a link elsewhere.
        let paths = file.paths()?;
        let stat = self.store.stat_file(&file)?;
        let mut object = Object::of_file(file, stat, paths);
        self.add_known_links(
            guard,
            node,
            &mut object.paths,
            if stat.is_dir() { 0 } else { stat.links },
        )?;
        Ok(object)
    }

    /// The object of a request that may come through a descriptor as well as a path.
    pub(super) fn object(&self, guard: &PathGuard, request: &Request, node: u64) -> Result<Object> {
        if let Some(file) = self.open_file(node) {
            return self.file_object(guard, node, file);
        }
        let is_dir = self.nodes.lock().get(node)?.file_type.is_dir();
        let by_name = if is_dir {
            self.dir(guard, node).and_then(|cached| {
                let stat = self.store.stat_dir(&cached.dir, &self.session.policy())?;
                Ok(Object::directory(Arc::clone(&cached.dir), stat))
            })
        } else {
            self.confirm_dentries(guard, node)?.into_object().ok_or(STALE)
        };
        match by_name {
            Err(STALE) => {
                self.file_object(guard, node, self.pinned_file(request, node).ok_or(STALE)?)
            }
            object => object,
        }
    }

    /// The object of an open, which must be what the path leads to now.
    pub(super) fn object_to_open(
        &self,
        guard: &PathGuard,
        request: &Request,
        node: u64,
    ) -> Result<Object> {
        let confirmed = self.confirm_dentries(guard, node)?;
        if confirmed.is_doubtful && !self.is_retrying(request) {
            // The retry looks every component up again.
            let parents: Vec<_> =
                self.nodes.lock().dentries(node).map(|dentry| dentry.parent).collect();
            for parent in parents.into_iter().filter_map(|parent| self.dirs.get(parent)) {
                parent.displaced.store(false, Relaxed);
            }
            return Err(STALE);
        }
        if let Some(object) = confirmed.into_object() {
            return Ok(object);
        }
        // It lost its name after the lookup, or is being opened again through /proc.
        let file = self.open_file(node).or_else(|| self.pinned_file(request, node));
        self.file_object(guard, node, file.ok_or(STALE)?)
    }
}
