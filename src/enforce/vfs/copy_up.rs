//! Giving the session its own copy of a real file, when it first changes that file.
//!
//! A copy is made with no path lock or permit held, so those that start one take the caller's guard and
//! drop it. Each ends in [`Error::Again`], and the request then finds the copy.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use rustix::fs::{FileType, OFlags};

use super::Vfs;
use super::coherence::Task;
use super::store::{ChildPath, CopyUp, File, Identity, Object, Open, Unshare};
use super::tables::{Handle, PathGuard};
use super::types::{Error, Request, Result};

/// The originals that are being copied, so that each is copied once.
#[derive(Default)]
pub struct Copies {
    originals: Mutex<HashSet<Identity>>,
    finished: Condvar,
}

struct CopyGuard<'a>(&'a Copies, Identity);

impl Copies {
    /// If another thread is copying this original, waits for it and gives `None`.
    fn begin(&self, original: Identity) -> Option<CopyGuard<'_>> {
        let mut originals = self.originals.lock();
        if originals.insert(original) {
            return Some(CopyGuard(self, original));
        }
        self.finished.wait_while(&mut originals, |originals| originals.contains(&original));
        None
    }
}

impl Drop for CopyGuard<'_> {
    fn drop(&mut self) {
        self.0.originals.lock().remove(&self.1);
        self.0.finished.notify_all();
    }
}

impl Vfs {
    /// The name of an original that must be copied before the session can change it.
    pub(super) fn original(
        &self,
        guard: &PathGuard,
        node: u64,
        object: &Object,
    ) -> Result<Option<ChildPath>> {
        let place = object.paths.place();
        if place.upper
            || object.stat.is_dir()
            || !self.consult(|monitor| monitor.writes_to_upper(place))
        {
            return Ok(None);
        }
        match object.child() {
            Some(child) => Ok(Some(child.clone())),
            None => Ok(self
                .confirm_dentries(guard, node)?
                .entries
                .into_iter()
                .next()
                .map(|(child, _)| child)),
        }
    }

    /// Copies the original that has this name into the upper layer.
    pub(super) fn copy_up<T>(
        &self,
        guard: PathGuard,
        request: &Request,
        child: &ChildPath,
        contents: bool,
    ) -> Result<T> {
        let original = self.pin_original(child)?;
        drop(guard);
        self.copy_file(request, &original, Some(child), contents)
    }

    /// Gives a handle that still reads the original a file that it can write.
    pub(super) fn copy_up_handle<T>(
        &self,
        request: &Request,
        handle: &Handle,
        contents: bool,
    ) -> Result<T> {
        let guard = self.lock_node(handle.node);
        let file = handle.file();
        if !file.is_copy_on_write() {
            return Err(Error::Again);
        }
        let mut object = self.file_object(&guard, handle.node, Arc::clone(&file))?;
        if self.consult(|monitor| monitor.writes_to_upper(object.paths.place())) {
            let child = self.original(&guard, handle.node, &object)?;
            drop(guard);
            return self.copy_file(request, &file, child.as_ref(), contents);
        }
        // The file is not in a place that is copied, so this is a write to the real file.
        self.find_links_to_write(&guard, &mut object.paths, &object.stat, file.disk())?;
        let open = Open { object: &object, flags: handle.flags - OFlags::TRUNC };
        handle.replace_file(Arc::new(self.permit(request, open)?.open(&self.store, false)?));
        Err(Error::Again)
    }

    /// An original that has lost its name gets a copy with no name.
    fn copy_file<T>(
        &self,
        request: &Request,
        original: &Arc<File>,
        name: Option<&ChildPath>,
        reads_original: bool,
    ) -> Result<T> {
        if reads_original && !request.may_wait {
            return Err(Error::Wait);
        }
        let _only_copy = self.copies.begin(original.opened().identity).ok_or(Error::Again)?;
        let before = self.check_original(&self.lock_original(original, false), original, name)?;
        let draft = self
            .permit(request, CopyUp { original: &before, reads_original })?
            .begin(&self.store)?;
        draft.fill()?;

        let guard = self.lock_original(original, true);
        let after = self.check_original(&guard, original, name)?;
        let permit = self.permit(request, CopyUp { original: &after, reads_original })?;
        permit.record_use();
        self.switch_to_copy(&guard, original, permit.install(&self.store, &draft, name)?);
        Err(Error::Again)
    }

    /// The name that must get a copy of its own before this file is changed through it. A request does
    /// not say which name it came through, so there must be only one that the kernel knows.
    pub(super) fn name_to_unshare(
        &self,
        guard: &PathGuard,
        node: u64,
        object: &Object,
    ) -> Result<Option<ChildPath>> {
        let is_shared =
            object.stat.file_type == FileType::RegularFile && !object.paths.others.is_empty();
        if !is_shared || !self.consult(|monitor| monitor.must_unshare(object.paths.links())) {
            return Ok(None);
        }
        let mut entries = self.confirm_dentries(guard, node)?.entries;
        Ok(entries.pop().filter(|_| entries.is_empty()).map(|(child, _)| child))
    }

    /// Replaces one name of a real file with a real copy.
    pub(super) fn unshare<T>(
        &self,
        guard: PathGuard,
        request: &Request,
        child: &ChildPath,
        object: &Object,
    ) -> Result<T> {
        if !request.may_wait {
            return Err(Error::Wait);
        }
        let original = self.pin_original(child)?;
        drop(guard);
        let _only_copy = self.copies.begin(object.stat.identity).ok_or(Error::Again)?;
        let copy = self
            .permit(request, Unshare { original: object, child })?
            .begin(&self.store)
            .map_err(Error::again_if_stale)?;
        copy.fill()?;

        let guard = self.lock_original(&original, true);
        let _namespace = self.namespace.lock(original.disk(), false)?;
        // With the same version, it has the same contents and names as when it was judged.
        let now = self.check_original(&guard, &original, Some(child))?;
        if now.stat.version() != object.stat.version() || now.paths.path() != object.paths.path() {
            return Err(Error::Again);
        }
        let permit = self.permit(request, Unshare { original: object, child })?;
        self.switch_to_copy(&guard, &original, permit.install(&self.store, &copy)?);
        Err(Error::Again)
    }

    fn pin_original(&self, child: &ChildPath) -> Result<Arc<File>> {
        let found =
            self.find(child)?.filter(|found| !found.in_upper_layer()).ok_or(Error::Again)?;
        Ok(Arc::new(self.store.pin(child, found).map_err(Error::again_if_stale)?))
    }

    fn lock_original(&self, original: &File, exclusive: bool) -> PathGuard<'_> {
        // No node has the number 0, and nothing can be using a file that has no node.
        let node = self.nodes.lock().find(&original.opened().identity).unwrap_or(0);
        self.lock_file(node, exclusive)
    }

    /// The original as it is now, if it still has this name and has not been copied.
    fn check_original(
        &self,
        guard: &PathGuard,
        original: &Arc<File>,
        name: Option<&ChildPath>,
    ) -> Result<Object> {
        let identity = original.opened().identity;
        let Some(child) = name else {
            let node = self.nodes.lock().find(&identity).ok_or(Error::Again)?;
            let mut object = self.file_object(guard, node, Arc::clone(original))?;
            self.find_links_to_read(&mut object);
            return Ok(object);
        };
        let found = self.find(child)?.filter(|found| found.stat.identity == identity);
        let (found, paths) = (found.ok_or(Error::Again)?, original.paths()?);
        if paths.is_deleted() || paths.path() != child.path() {
            return Err(Error::Again);
        }
        Ok(Object::of_file(Arc::clone(original), found.stat, paths))
    }

    fn switch_to_copy(&self, guard: &PathGuard, original: &File, copy: File) {
        let Some(node) = self.nodes.lock().find(&original.opened().identity) else { return };
        self.replace_file(guard, node, &Arc::new(copy));
        // A listing that was under way may have given the name another node, for the original.
        let dentry = self.nodes.lock().dentries(node).next().cloned();
        dentry
            .into_iter()
            .for_each(|dentry| self.queue.push(Task::Expire { dentry, is_dir: false }));
    }

    /// The node now stands for another file. Its handles share its pages, so they all follow.
    pub(super) fn replace_file(&self, _: &PathGuard, node: u64, file: &Arc<File>) {
        let mut nodes = self.nodes.lock();
        nodes.replace(node, file.opened());
        let handles = nodes.handles(node).to_vec();
        drop(nodes);
        for handle in handles.iter().filter(|handle| handle.file().staged.is_none()) {
            let sync = handle.flags & (OFlags::SYNC | OFlags::DSYNC);
            let needs_own = !sync.is_empty() && !file.is_copy_on_write();
            let own = needs_own.then(|| file.reopen_with(sync).ok()).flatten();
            handle.replace_file(own.map_or_else(|| Arc::clone(file), Arc::new));
        }
        self.kernel().invalidate_attributes(node);
    }
}
