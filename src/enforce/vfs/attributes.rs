//! Attributes, extended attributes, symlinks and whole filesystems.

use std::ffi::OsStr;

use rustix::fs::{StatVfs, XattrFlags};
use rustix::io::Errno;

use super::nodes::Pages;
use super::store::{Change, Changes, Fetched, Follow, Inspect, Object};
use super::{Attributes, Error, ROOT, Request, Result, Vfs};
use crate::enforce::session::Permit;

impl Vfs {
    pub fn attributes(&self, request: &Request, node: u64) -> Result<Attributes> {
        let _tree = self.tree.read_recursive();
        Ok(self.attributes_of(node, self.object(request, node)?.stat))
    }

    pub fn set_attributes(
        &self,
        request: &Request,
        node: u64,
        handle: Option<u64>,
        changes: &Changes,
    ) -> Result<Attributes> {
        if changes.size.is_some() {
            self.settle(node)?.get_mut(node)?.pages = Pages::Unknown;
        }
        let (before, stat) = self.change(request, node, handle, changes.size, |permit| {
            Ok((permit.object.stat, permit.apply(&self.store, changes)?))
        })?;
        self.note_own_change(node, &before, &stat);
        Ok(self.attributes_of(node, stat))
    }

    /// With no value, removes it.
    pub fn set_xattr(
        &self,
        request: &Request,
        node: u64,
        name: &OsStr,
        value: Option<(&[u8], XattrFlags)>,
        drop_group_id: bool,
    ) -> Result<()> {
        self.change(request, node, None, None, |permit| {
            permit.set_xattr(&self.store, name, value, drop_group_id)
        })
    }

    fn change<T>(
        &self,
        request: &Request,
        node: u64,
        handle: Option<u64>,
        size: Option<u64>,
        act: impl FnOnce(Permit<Change>) -> rustix::io::Result<T>,
    ) -> Result<T> {
        let keeps_contents = size != Some(0);
        let open = self.nodes.lock().handles(node).to_vec();
        if let Some(deferred) = open.iter().find(|handle| handle.file().is_copy_on_write()) {
            return self.copy_up_handle(request, deferred, keeps_contents);
        }
        let tree = self.tree.read_recursive();
        let handle = handle.map(|handle| self.handle(handle)).transpose()?;
        let mut object = match &handle {
            Some(handle) => self.held_object(node, handle.file())?,
            None => self.object(request, node)?,
        };
        // A copy of git's index that `chmod -R` made would hide the owner's later commits.
        let is_harmless = size.is_none()
            && object.stat.links == 1
            && self.consult(|monitor| monitor.judged(object.names.place()).is_some());
        if !is_harmless && let Some(original) = self.original(node, &object)? {
            drop(tree);
            return self.copy_up(request, &original, keeps_contents);
        }
        self.complete_to_write(&mut object.names, &object.stat.identity, object.stat.links)?;
        let epoch = handle.map(|handle| handle.epoch);
        Ok(act(self.permit(request, Change { object: &object, epoch, is_harmless })?)?)
    }

    pub fn xattr(&self, request: &Request, node: u64, name: &OsStr) -> Result<Vec<u8>> {
        self.inspect(request, node, |object| self.store.xattr(object, name))
    }

    /// The names, each ended by a NUL. Only root is shown the `trusted` ones.
    pub fn xattr_names(&self, request: &Request, node: u64, is_root: bool) -> Result<Vec<u8>> {
        let trusted = is_root && !self.is_confined();
        self.inspect(request, node, |object| self.store.xattr_names(object, trusted))
    }

    fn inspect(
        &self,
        request: &Request,
        node: u64,
        fetch: impl FnOnce(&Object) -> rustix::io::Result<Option<Fetched>>,
    ) -> Result<Vec<u8>> {
        let _tree = self.tree.read_recursive();
        let object = self.object(request, node)?;
        let fetched = fetch(&object)?.ok_or(Error::Again)?;
        let object = if fetched.is_data() { self.complete_to_read(object) } else { object };
        Ok(self.permit(request, Inspect { object: &object, fetched })?.bytes())
    }

    pub fn read_link(&self, request: &Request, node: u64) -> Result<Vec<u8>> {
        let _tree = self.tree.read_recursive();
        let object = self.complete_to_read(self.object(request, node)?);
        self.permit(request, Follow(&object))?.target(&self.store)?.ok_or(Error::Again)
    }

    pub fn statfs(&self, node: u64) -> Result<StatVfs> {
        let _tree = self.tree.read_recursive();
        let dir = {
            let nodes = self.nodes.lock();
            let known = nodes.get(node)?;
            if known.file_type.is_dir() {
                node
            } else {
                known.name().map_or(ROOT, |name| name.parent)
            }
        };
        let of = |dir| Ok(self.store.statfs(&self.dir(dir)?.dir)?);
        of(dir).or_else(|_: Error| of(ROOT))
    }

    pub fn sync_dir(&self, node: u64) -> Result<()> {
        let tree = self.tree.read_recursive();
        let held = match self.dir(node) {
            // It has been removed, and has nothing left to write.
            Err(Error::Os(Errno::STALE)) => return Ok(()),
            held => held?,
        };
        drop(tree);
        Ok(self.store.sync_dir(&held.dir)?)
    }

    pub fn sync_filesystem(&self) -> Result<()> {
        Ok(self.store.sync_filesystem(&self.dir(ROOT)?.dir)?)
    }
}
