//! Opening and closing files.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::Vfs;
use super::io::Buffer;
use super::store::{CopyUp, Creator, File, Make, New, Open, Read, Tmpfile};
use super::tables::{Access, Handle, Nodes};
use super::types::{Attributes, Entry, Error, Request, Result};

/// A file up to this size is put in the kernel's cache when it is opened, which spares a read.
const STORED_AT_OPEN: u64 = 128 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct Opened {
    pub handle: u64,
    pub keep_pages: bool,
    pub bypass_cache: bool,
    /// Each `close` must be reported, and not only the last.
    pub report_close: bool,
}

impl Vfs {
    pub fn open(
        &self,
        request: &Request,
        node: u64,
        flags: OFlags,
        drop_privileges: bool,
    ) -> Result<Opened> {
        let changes = Open::changes(flags);
        if changes {
            self.follow_mounts();
        }
        let guard = self.lock_node(node);
        let mut object = self.object_to_open(&guard, request, node)?;
        self.find_links_to_read(&mut object);
        // If the file is replaced just now and this is the kernel's last try, a pin has the old one.
        let is_named = object.child().is_some();
        let replaced =
            |errno| if is_named { Error::again_if_stale(errno) } else { Error::Os(errno) };
        let (file, epoch) = if let Some(staged) = self.stage_rewrite(request, &object, flags)? {
            staged
        } else if changes && let Some(original) = self.original(&guard, node, &object)? {
            if flags.contains(OFlags::TRUNC) {
                return self.copy_up(guard, request, &original, false);
            }
            let permit =
                self.permit(request, CopyUp { original: &object, reads_original: true })?;
            permit.record_use();
            (permit.defer(&self.store).map_err(replaced)?, permit.epoch())
        } else {
            if changes {
                let disk = object.disk();
                self.find_links_to_write(&guard, &mut object.paths, &object.stat, disk)?;
                if let Some(shared) = self.name_to_unshare(&guard, node, &object)? {
                    return self.unshare(guard, request, &shared, &object);
                }
            }
            let permit = self.permit(request, Open { object: &object, flags })?;
            let file = permit.open(&self.store, drop_privileges).map_err(replaced)?;
            permit.record_open(&file);
            (file, permit.epoch())
        };

        let handle = Handle::new(node, Arc::new(file), flags, epoch, Instant::now());
        let (file, access) = (handle.file(), handle.access());
        let stat = file.opened();
        let mut nodes = self.wait_for_pages(node)?;
        let can_fill = nodes.handles(node).is_empty()
            && !object.paths.is_deleted()
            && !flags.contains(OFlags::DIRECT)
            && (1..=STORED_AT_OPEN).contains(&stat.size);
        let plan = nodes.get_mut(node)?.cache.open(stat.version(), access, can_fill);
        // From here a copy-up finds the handle, so the path need not stay locked for the notifications.
        nodes.opened(Arc::clone(&handle));
        drop((nodes, guard));

        if plan.reload.is_some() && !plan.fill && stat.size > 0 {
            self.kernel().extend(node, stat.size);
        }
        if plan.invalidate_attributes {
            self.kernel().invalidate_attributes(node);
        }
        *handle.reload.lock() =
            plan.reload.filter(|_| access == Access::Read && file.has_reliable_version(stat));
        if plan.fill {
            self.fill_pages(request, node, &file);
            self.confirm_reload(&handle);
            self.unlock_pages(node, None);
        }
        self.retries.lock().end(request.caller.pid);
        self.read_history_ahead(object.paths.path());
        Ok(Opened {
            keep_pages: plan.keep_pages,
            bypass_cache: handle.is_write_only(),
            report_close: changes || self.locks.any_on(node),
            handle: self.handles.insert(handle),
        })
    }

    /// Failing here only leaves the reading to the kernel.
    fn fill_pages(&self, request: &Request, node: u64, file: &File) {
        let mut buffer = Buffer::of(file.opened().size as usize);
        let paths = file.last_paths();
        if let Ok(permit) = self.permit(request, Read { file, paths: &paths })
            && permit.read(0, &mut buffer) == Ok(Some(buffer.len()))
        {
            // The permit keeps a reset from invalidating the pages before they are stored. No request
            // can have them locked, so this does not wait.
            self.kernel().store(node, &buffer);
        }
    }

    /// Locks the node table once no other thread is filling or changing the node's pages.
    pub(super) fn wait_for_pages(&self, node: u64) -> Result<MutexGuard<'_, Nodes>> {
        let mut nodes = self.nodes.lock();
        while nodes.get(node)?.cache.is_locked() {
            self.pages_unlocked.wait(&mut nodes);
        }
        Ok(nodes)
    }

    /// `change` has the file's versions before and after, if the session has changed it.
    pub(super) fn unlock_pages(&self, node: u64, change: Option<(u64, u64)>) {
        if let Ok(known) = self.nodes.lock().get_mut(node) {
            if let Some((before, after)) = change {
                known.cache.changed_by_session(before, after);
            }
            known.cache.unlock();
        }
        self.pages_unlocked.notify_all();
    }

    /// A request through the handle shows that the kernel has finished opening it.
    pub(super) fn confirm_reload(&self, handle: &Handle) {
        let reload = handle.reload.lock().take();
        if let Some(reload) = reload
            && let Ok(known) = self.nodes.lock().get_mut(handle.node)
        {
            known.cache.reloaded(reload);
        }
    }

    pub fn create(
        &self,
        request: &Request,
        (parent, name): (u64, &OsStr),
        mode: Mode,
        flags: OFlags,
        creator: Creator,
    ) -> Result<(Entry, Opened)> {
        match self.make_entry(request, parent, name, &New::File(mode, flags), creator) {
            Ok((entry, file, epoch)) => {
                Ok((entry, self.open_new(&entry, file.ok_or(Errno::IO)?, flags, epoch)))
            }
            Err(Error::Os(Errno::EXIST)) if !flags.contains(OFlags::EXCL) => {
                self.open_existing(request, parent, name, flags, creator)
            }
            Err(error) => Err(error),
        }
    }

    /// Something outside made the name after the kernel had found it missing.
    fn open_existing(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
        flags: OFlags,
        creator: Creator,
    ) -> Result<(Entry, Opened)> {
        // The kernel checks no permissions on a file that it thinks new, so let it start over unless
        // that was its last try and the real filesystem checks the same ones.
        if self.store.has_more_rights_than(creator) || !self.is_retrying(request) {
            return Err(Errno::STALE.into());
        }
        let entry = self.lookup(request, parent, name)?.map_err(|_| Error::Again)?;
        let node = entry.attributes.node;
        let opened =
            self.open(request, node, flags, false).inspect_err(|_| self.forget(node, 1))?;
        let attributes = Attributes { ttl: Duration::ZERO, ..entry.attributes };
        Ok((Entry { attributes, ..entry }, Opened { keep_pages: false, ..opened }))
    }

    pub fn create_nameless(
        &self,
        request: &Request,
        parent: u64,
        mode: Mode,
        flags: OFlags,
        creator: Creator,
    ) -> Result<(Entry, Opened)> {
        self.follow_mounts();
        let guard = self.lock_node(parent);
        let child = self.dir(&guard, parent)?.dir.child(OsStr::new("#"))?;
        let new = New::File(mode, flags);
        let permit =
            self.permit(request, Tmpfile(Make { child: &child, new: &new, is_held: false }))?;
        let file = permit.make(&self.store, creator)?;
        let node = self.nodes.lock().register(None, file.opened())?.node;
        // The kernel counts down from one link as it takes the name away.
        let mut stat = *file.opened();
        stat.links = 1;
        let entry = Entry {
            attributes: Attributes { node, stat, ttl: Duration::ZERO },
            ttl: Duration::ZERO,
        };
        Ok((entry, self.open_new(&entry, file, flags, permit.epoch())))
    }

    fn open_new(&self, entry: &Entry, file: File, flags: OFlags, epoch: usize) -> Opened {
        let (node, is_plain) = (entry.attributes.node, file.is_local() && file.staged.is_none());
        let handle =
            Handle::new(node, Arc::new(file.opened_with(flags)), flags, epoch, Instant::now());
        let bypass_cache = handle.is_write_only();
        let mut nodes = self.nodes.lock();
        if let Ok(known) = nodes.get_mut(node) {
            known.cache.note_written(entry.attributes.stat.version());
            if !bypass_cache {
                known.cache.distrust();
            }
        }
        nodes.opened(Arc::clone(&handle));
        drop(nodes);
        // Nobody else can hold a lock on such a file yet, and its own go with the last close.
        let report_close = !(bypass_cache && flags.contains(OFlags::EXCL) && is_plain);
        Opened {
            handle: self.handles.insert(handle),
            keep_pages: false,
            bypass_cache,
            report_close,
        }
    }

    /// One of the descriptors that share a handle was closed.
    pub fn close(&self, request: &Request, number: u64, owner: u64) -> Result<()> {
        let handle = self.handles.get(number)?;
        self.locks.release(handle.node, |holder, _| holder == Some(owner));
        self.deposit_staged(request, &handle, false)?;
        Ok(handle.file().flush()?)
    }

    /// The last descriptor and mapping of a handle are gone.
    pub fn release(&self, request: &Request, number: u64) -> Result<()> {
        if self.handles.get(number)?.file().staged.is_some() && !request.may_wait {
            // Its deposit may have to wait, and cannot be repeated once the handle is gone.
            return Err(Error::Wait);
        }
        let Some(handle) = self.handles.remove(number) else { return Ok(()) };
        // A mapping may have been written since the last close. Nobody is left to hear of an error.
        let _ = self.attempt(request, || self.deposit_staged(request, &handle, true));
        self.locks.release(handle.node, |_, through| through == number);
        self.confirm_reload(&handle);
        if handle.has_written.load(SeqCst)
            && handle.file().is_local()
            && let Ok(stat) = self.store.stat_file(&handle.file())
            && let Ok(known) = self.nodes.lock().get_mut(handle.node)
        {
            known.cache.note_written(stat.version());
        }
        self.nodes.lock().closed(&handle);
        let file = handle.file();
        if file.found().in_upper_layer() && file.staged.is_none() {
            // If this fails, the copy stays, and `taintfs discard` removes it.
            let _ = self.drop_if_unchanged(request, handle.node, file.last_paths().path());
        }
        Ok(())
    }
}
