//! Attributes, extended attributes, symlinks and whole filesystems.

use std::ffi::OsStr;

use rustix::fs::{StatVfs, XattrFlags};
use rustix::io::Errno;

use super::Vfs;
use super::store::{Change, Changes, Fetched, Follow, Inspect, Object};
use super::types::{Attributes, Error, ROOT, Request, Result};
use crate::decide::monitor::gate::socket;
use crate::enforce::session::Permit;

impl Vfs {
    pub fn attributes(&self, request: &Request, node: u64) -> Result<Attributes> {
        let guard = self.lock_node(node);
        Ok(self.attributes_to_send(node, self.object(&guard, request, node)?.stat))
    }

    pub fn set_attributes(
        &self,
        request: &Request,
        node: u64,
        handle: Option<u64>,
        changes: &Changes,
    ) -> Result<Attributes> {
        if changes.size.is_some() {
            self.wait_for_pages(node)?.get_mut(node)?.cache.distrust();
        }
        let (before, stat, copy) = self.change(request, node, handle, changes.size, |permit| {
            let place = permit.object.paths.place();
            let copy = (place.upper && !place.is_dir).then(|| place.path.to_owned());
            let stat = permit.apply(&self.store, changes)?;
            permit.record_use(Some(changes));
            Ok((permit.object.stat, stat, copy))
        })?;
        if copy.is_some_and(|path| self.drop_if_unchanged(request, node, &path) == Ok(true)) {
            return self.attributes(request, node);
        }
        self.nodes.lock().get_mut(node)?.cache.changed_by_session(before.version(), stat.version());
        Ok(self.attributes_to_send(node, stat))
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
            permit
                .set_xattr(&self.store, name, value, drop_group_id)
                .map(|()| permit.record_use(None))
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
        self.follow_mounts();
        let keeps_contents = size != Some(0);
        let open = self.nodes.lock().handles(node).to_vec();
        if let Some(deferred) = open.iter().find(|handle| handle.file().is_copy_on_write()) {
            return self.copy_up_handle(request, deferred, keeps_contents);
        }
        let guard = self.lock_node(node);
        let handle = handle.map(|handle| self.handles.get(handle)).transpose()?;
        let mut object = match &handle {
            Some(handle) => self.file_object(&guard, node, handle.file())?,
            None => self.object(&guard, request, node)?,
        };
        // A copy of git's index that `chmod -R` made would hide the owner's later commits.
        let is_harmless = size.is_none()
            && object.stat.links == 1
            && self.consult(|monitor| monitor.judged(object.paths.place()).is_some());
        if !is_harmless && let Some(original) = self.original(&guard, node, &object)? {
            return self.copy_up(guard, request, &original, keeps_contents);
        }
        let disk = object.disk();
        self.find_links_to_write(&guard, &mut object.paths, &object.stat, disk)?;
        if handle.is_none()
            && let Some(shared) = self.name_to_unshare(&guard, node, &object)?
        {
            return self.unshare(guard, request, &shared, &object);
        }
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
        let guard = self.lock_node(node);
        let mut object = self.object(&guard, request, node)?;
        let fetched = fetch(&object)?.ok_or(Error::Again)?;
        if fetched.is_data() && object.paths.is_deleted() {
            // Its other names may have moved since they were found.
            object = self.object(&guard, request, node)?;
            self.find_links_to_read(&mut object);
        }
        let permit = self.permit(request, Inspect { object: &object, fetched })?;
        if permit.fetched.is_data() {
            permit.record_read(object.paths.links());
        }
        Ok(permit.bytes())
    }

    pub fn read_link(&self, request: &Request, node: u64) -> Result<Vec<u8>> {
        let guard = self.lock_node(node);
        let mut object = self.object(&guard, request, node)?;
        let place = object.paths.place().path;
        if let Some(target) =
            socket::stand_in(&self.session.policy(), place).filter(|_| self.is_confined())
        {
            return Ok(target.into_os_string().into_encoded_bytes());
        }
        self.find_links_to_read(&mut object);
        self.permit(request, Follow(&object))?.target(&self.store)?.ok_or(Error::Again)
    }

    pub fn statfs(&self, node: u64) -> Result<StatVfs> {
        let guard = self.lock_node(node);
        let dir = {
            let nodes = self.nodes.lock();
            let known = nodes.get(node)?;
            if known.file_type.is_dir() {
                node
            } else {
                known.dentry().map_or(ROOT, |dentry| dentry.parent)
            }
        };
        let of = |dir| Ok(self.store.statfs(&self.dir(&guard, dir)?.dir)?);
        of(dir).or_else(|_: Error| of(ROOT))
    }

    pub fn sync_dir(&self, node: u64) -> Result<()> {
        let guard = self.lock_node(node);
        let cached = match self.dir(&guard, node) {
            // It has been removed, and has nothing left to write.
            Err(Error::Os(Errno::STALE)) => return Ok(()),
            cached => cached?,
        };
        drop(guard);
        Ok(self.store.sync_dir(&cached.dir)?)
    }

    pub fn sync_filesystem(&self) -> Result<()> {
        Ok(self.store.sync_filesystem(&self.dir(&self.lock_node(ROOT), ROOT)?.dir)?)
    }
}
