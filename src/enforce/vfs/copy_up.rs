//! Giving the session its own copy of a real file, when it first changes that file.
//!
//! Each function here ends in [`Error::Again`], and the request then finds the copy. The caller
//! must hold no lock and no permit.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use rustix::fs::OFlags;

use super::handle::Handle;
use super::store::{ChildPath, CopyUp, File, Identity, Object, Open};
use super::{Error, Request, Result, Vfs};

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
    pub(super) fn original(&self, node: u64, object: &Object) -> Result<Option<ChildPath>> {
        let place = object.names.place();
        if place.upper
            || object.stat.is_dir()
            || !self.consult(|monitor| monitor.writes_to_upper(place))
        {
            return Ok(None);
        }
        match object.child() {
            Some(child) => Ok(Some(child.clone())),
            None => Ok(self.named(node)?.0.into_iter().next().map(|(child, _)| child)),
        }
    }

    /// Copies the original that has this name.
    pub(super) fn copy_up<T>(
        &self,
        request: &Request,
        child: &ChildPath,
        contents: bool,
    ) -> Result<T> {
        let found =
            self.find(child)?.filter(|found| !found.in_upper_layer()).ok_or(Error::Again)?;
        let original = Arc::new(self.store.pin(child, found).map_err(Error::again_if_stale)?);
        self.copy_file(request, &original, Some(child), contents)
    }

    /// Gives a handle that still reads the original a file that it can write.
    pub(super) fn copy_up_handle<T>(
        &self,
        request: &Request,
        handle: &Handle,
        contents: bool,
    ) -> Result<T> {
        let tree = self.tree.read_recursive();
        let file = handle.file();
        if !file.is_copy_on_write() {
            return Err(Error::Again);
        }
        let mut object = self.complete_to_read(self.held_object(handle.node, Arc::clone(&file))?);
        if self.consult(|monitor| monitor.writes_to_upper(object.names.place())) {
            let child = self.original(handle.node, &object)?;
            drop(tree);
            return self.copy_file(request, &file, child.as_ref(), contents);
        }
        // The file has left the places that are copied, so this is now a write to the real file.
        self.complete_to_write(&mut object.names, &object.stat.identity, object.stat.links)?;
        let open = Open { object: &object, flags: handle.flags };
        *handle.file.lock() = Arc::new(self.permit(request, open)?.open(&self.store, false)?);
        Err(Error::Again)
    }

    /// An original that has lost its name gets a copy with no name.
    fn copy_file<T>(
        &self,
        request: &Request,
        original: &Arc<File>,
        name: Option<&ChildPath>,
        contents: bool,
    ) -> Result<T> {
        if contents && !request.may_wait {
            return Err(Error::Wait);
        }
        let identity = original.opened().identity;
        let _only_copy = self.copies.begin(identity).ok_or(Error::Again)?;
        let before = self.check_original(original, name)?;
        let copy_up = CopyUp { original: &before, contents };
        let draft = self.permit(request, copy_up)?.begin(&self.store)?;
        draft.fill()?;

        let _tree = self.tree.write();
        let after = self.check_original(original, name)?;
        let permit = self.permit(request, CopyUp { original: &after, contents })?;
        let copy = Arc::new(permit.install(&self.store, &draft, name)?);
        let mut nodes = self.nodes.lock();
        if let Some(node) = nodes.find(&identity) {
            nodes.replace(node, copy.opened());
            // They share the node's pages, so they must not go on reading the original.
            for handle in nodes.handles(node) {
                let sync = handle.flags & (OFlags::SYNC | OFlags::DSYNC);
                let own = (!sync.is_empty()).then(|| copy.reopen_with(sync).ok()).flatten();
                *handle.file.lock() = own.map_or_else(|| Arc::clone(&copy), Arc::new);
            }
        }
        Err(Error::Again)
    }

    /// The original as it is now, if it still has this name and has not been copied.
    fn check_original(&self, original: &Arc<File>, name: Option<&ChildPath>) -> Result<Object> {
        let identity = original.opened().identity;
        let Some(child) = name else {
            let node = self.nodes.lock().find(&identity).ok_or(Error::Again)?;
            return Ok(self.complete_to_read(self.held_object(node, Arc::clone(original))?));
        };
        let found = self.find(child)?.filter(|found| found.stat.identity == identity);
        let (found, names) = (found.ok_or(Error::Again)?, original.names()?);
        if names.is_deleted() || names.path() != child.path() {
            return Err(Error::Again);
        }
        Ok(Object::held(Arc::clone(original), found.stat, names))
    }
}
