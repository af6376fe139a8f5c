//! From a node's number to its file. Callers hold the tree lock.
//!
//! `ESTALE` says that the kernel's idea of a name is out of date. It then looks the whole path up
//! again and retries, once.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::held::HeldDir;
use super::nodes::Name;
use super::store::{ChildPath, File, Found, Object};
use super::{Error, ROOT, Request, Result, Vfs};

const STALE: Error = Error::Os(Errno::STALE);

impl Vfs {
    pub(super) fn dir(&self, node: u64) -> Result<Arc<HeldDir>> {
        let mut below = Vec::new();
        let mut at = node;
        let mut held = loop {
            if let Some(held) = self.held.dir(at) {
                match held.dir.moved() {
                    Ok(None) => break held,
                    Ok(Some(moved)) => {
                        let moved = HeldDir::new(moved, held.watched, at != ROOT);
                        self.held.hold(at, &moved);
                        break moved;
                    }
                    Err(Errno::STALE) if at != ROOT => self.held.drop_dir(at),
                    Err(errno) => return Err(errno.into()),
                }
            }
            let name = self.nodes.lock().get(at)?.name().cloned().ok_or(STALE)?;
            below.push((at, name.name));
            at = name.parent;
        };
        for (node, name) in below.into_iter().rev() {
            let (child, found) = self.confirm(node, &held, &name)?.ok_or(STALE)?;
            let dir = self.store.enter(&child, found, &self.session.policy())?;
            let watched = self.watcher.watch(node, &dir);
            held = HeldDir::new(dir, watched, held.displaced.load(Relaxed));
            self.held.hold(node, &held);
        }
        Ok(held)
    }

    pub(super) fn find(&self, child: &ChildPath) -> Result<Option<Found>> {
        Ok(self.store.find(child, &self.session.policy())?)
    }

    /// What is at a name, if it is this node.
    fn confirm(
        &self,
        node: u64,
        parent: &HeldDir,
        name: &OsStr,
    ) -> Result<Option<(ChildPath, Found)>> {
        let child = parent.dir.child(name)?;
        let Some(found) = self.find(&child)? else { return Ok(None) };
        Ok(self.nodes.lock().get(node)?.is(&found.stat).then_some((child, found)))
    }

    /// The names that a node still has, and whether the kernel may know it by one that it has lost.
    pub(super) fn named(&self, node: u64) -> Result<(Vec<(ChildPath, Found)>, bool)> {
        let names: Vec<Name> = self.nodes.lock().names(node).cloned().collect();
        let (mut valid, mut lost, mut displaced) = (Vec::with_capacity(1), Vec::new(), false);
        for name in names {
            let confirmed = self.dir(name.parent).and_then(|parent| {
                displaced |= parent.displaced.load(Relaxed);
                self.confirm(node, &parent, &name.name)
            });
            match confirmed {
                Ok(Some(entry)) => valid.push(entry),
                Ok(None) | Err(STALE) => lost.push(name),
                Err(error) => return Err(error),
            }
        }
        if !valid.is_empty() {
            lost.iter().for_each(|name| self.nodes.lock().remove_name(node, name));
        }
        if valid.len() > 1 {
            // A directory that was moved from outside can have two nodes.
            let mut paths = foldhash::HashSet::default();
            valid.retain(|(child, _)| paths.insert(child.path().to_owned()));
        }
        Ok((valid, displaced || !lost.is_empty()))
    }

    fn at_names(names: Vec<(ChildPath, Found)>) -> Option<Object> {
        let mut names = names.into_iter();
        let (child, found) = names.next()?;
        let mut object = Object::at(child, found);
        object.names.others = names.map(|(child, _)| child.path().to_owned()).collect();
        if !object.names.others.is_empty() {
            object.names.count(found.stat.links);
        }
        Some(object)
    }

    fn open_file(&self, node: u64) -> Option<Arc<File>> {
        self.nodes.lock().handles(node).first().map(|handle| handle.file())
    }

    pub(super) fn held_object(&self, node: u64, file: Arc<File>) -> Result<Object> {
        // In this order, a removal in between cannot make it seem to have a link elsewhere.
        let names = file.names()?;
        let stat = self.store.stat_file(&file)?;
        let mut object = Object::held(file, stat, names);
        self.add_known_names(node, &mut object.names, if stat.is_dir() { 0 } else { stat.links })?;
        Ok(object)
    }

    /// The object of a request that may come through a descriptor as well as a path.
    pub(super) fn object(&self, request: &Request, node: u64) -> Result<Object> {
        if let Some(file) = self.open_file(node) {
            return self.held_object(node, file);
        }
        let is_dir = self.nodes.lock().get(node)?.file_type == FileType::Directory;
        let by_name = if is_dir {
            self.dir(node).and_then(|held| {
                let stat = self.store.stat_dir(&held.dir, &self.session.policy())?;
                Ok(Object::directory(Arc::clone(&held.dir), stat))
            })
        } else {
            Self::at_names(self.named(node)?.0).ok_or(STALE)
        };
        match by_name {
            Err(STALE) => {
                self.held_object(node, self.held.pinned(node, request.caller.pid).ok_or(STALE)?)
            }
            object => object,
        }
    }

    /// The object of an open, which must be what the path leads to now.
    pub(super) fn object_to_open(&self, request: &Request, node: u64) -> Result<Object> {
        let pid = request.caller.pid;
        let (names, doubtful) = self.named(node)?;
        if doubtful && !self.held.is_retrying(pid) {
            let parents: Vec<_> = self.nodes.lock().names(node).map(|name| name.parent).collect();
            for parent in parents.into_iter().filter_map(|parent| self.held.dir(parent)) {
                parent.displaced.store(false, Relaxed);
            }
            return Err(STALE);
        }
        if let Some(object) = Self::at_names(names) {
            return Ok(object);
        }
        // It lost its name after the lookup, or is being opened again through /proc.
        let file = self.open_file(node).or_else(|| self.held.pinned(node, pid));
        self.held_object(node, file.ok_or(STALE)?)
    }
}
