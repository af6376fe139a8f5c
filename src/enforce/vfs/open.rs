//! Opening and closing files, and whether the kernel may keep the pages that it has of them.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::handle::Handle;
use super::io::Buffer;
use super::nodes::{Nodes, Pages};
use super::store::{CopyUp, Creator, File, Make, New, Open, Read, Tmpfile};
use super::{Attributes, Entry, Error, Request, Result, Vfs};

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
        let tree = self.tree.read_recursive();
        let mut object = self.complete_to_read(self.object_to_open(request, node)?);
        if let Some((file, epoch)) = self.stage_rewrite(request, &object, flags)? {
            return self.register(request, node, file, flags, epoch);
        }
        let original = if Open::changes(flags) { self.original(node, &object)? } else { None };
        // It was replaced just now. If this is the kernel's last try, a pin has the old one.
        let is_named = object.child().is_some();
        let replaced =
            |errno| if is_named { Error::again_if_stale(errno) } else { Error::Os(errno) };
        let opened = match original {
            Some(original) if flags.contains(OFlags::TRUNC) => {
                drop(tree);
                return self.copy_up(request, &original, false);
            }
            Some(_) => {
                let permit = self.permit(request, CopyUp { original: &object, contents: true })?;
                let file = permit.defer(&self.store).map_err(replaced)?;
                self.register(request, node, file, flags, permit.epoch())?
            }
            None => {
                if Open::changes(flags) {
                    self.complete_to_write(
                        &mut object.names,
                        &object.stat.identity,
                        object.stat.links,
                    )?;
                }
                let permit = self.permit(request, Open { object: &object, flags })?;
                let file = permit.open(&self.store, drop_privileges).map_err(replaced)?;
                let epoch = permit.epoch();
                drop(permit);
                self.register(request, node, file, flags, epoch)?
            }
        };
        self.held.end_retry(request.caller.pid);
        Ok(opened)
    }

    pub fn create(
        &self,
        request: &Request,
        (parent, name): (u64, &OsStr),
        mode: Mode,
        flags: OFlags,
        creator: Creator,
    ) -> Result<(Entry, Opened)> {
        let (entry, file, epoch) =
            match self.make_entry(request, parent, name, &New::File(mode, flags), creator) {
                Err(Error::Os(Errno::EXIST)) if !flags.contains(OFlags::EXCL) => {
                    return self.open_existing(request, parent, name, flags, creator);
                }
                made => made?,
            };
        let opened = self.register_new(&entry, file.ok_or(Errno::IO)?, flags, epoch);
        Ok((entry, opened))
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
        if self.store.outranks(creator) || !self.held.is_retrying(request.caller.pid) {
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
        let _tree = self.tree.read_recursive();
        let child = self.dir(parent)?.dir.child(OsStr::new("#"))?;
        let new = New::File(mode, flags);
        let permit =
            self.permit(request, Tmpfile(Make { child: &child, new: &new, is_held: false }))?;
        let file = permit.make(&self.store, creator)?;
        let adopted = self.nodes.lock().adopt(None, file.opened())?;
        // The kernel counts down from one link as it takes the name away.
        let mut stat = *file.opened();
        stat.links = 1;
        let attributes = Attributes { node: adopted.node, stat, ttl: Duration::ZERO };
        let entry = Entry { attributes, generation: adopted.generation, ttl: Duration::ZERO };
        Ok((entry, self.register_new(&entry, file, flags, permit.epoch())))
    }

    /// Locks the table once no other thread is storing the node's pages.
    pub(super) fn settle(&self, node: u64) -> Result<MutexGuard<'_, Nodes>> {
        loop {
            let nodes = self.nodes.lock();
            if nodes.get(node)?.pages != Pages::Filling {
                return Ok(nodes);
            }
            drop(nodes);
            std::thread::yield_now();
        }
    }

    fn new_handle(
        &self,
        node: u64,
        file: Arc<File>,
        flags: OFlags,
        epoch: usize,
    ) -> (u64, Arc<Handle>) {
        let (file, fresh_pages) = (Mutex::new(file), Mutex::default());
        let handle = Arc::new(Handle {
            node,
            flags,
            opened: Instant::now(),
            epoch,
            file,
            fresh_pages,
            raising: 0.into(),
        });
        let number = self.next_handle.fetch_add(1, Relaxed);
        self.handles.insert(number, Arc::clone(&handle));
        (number, handle)
    }

    fn register_new(&self, entry: &Entry, file: File, flags: OFlags, epoch: usize) -> Opened {
        let (node, is_plain) = (entry.attributes.node, file.is_local() && file.staged.is_none());
        let (number, handle) =
            self.new_handle(node, Arc::new(file.opened_with(flags)), flags, epoch);
        let bypass_cache = handle.is_write_only();
        let mut nodes = self.nodes.lock();
        if let Some(known) = nodes.get_mut(node).ok().filter(|_| !bypass_cache) {
            known.pages = Pages::Unknown;
        }
        nodes.opened(handle);
        // Nobody else can hold a lock on such a file yet, and its own go with the last close.
        let plain_output = bypass_cache && flags.contains(OFlags::EXCL) && is_plain;
        Opened { handle: number, keep_pages: false, bypass_cache, report_close: !plain_output }
    }

    fn register(
        &self,
        request: &Request,
        node: u64,
        file: File,
        flags: OFlags,
        epoch: usize,
    ) -> Result<Opened> {
        let file = Arc::new(file);
        let stat = *file.opened();
        let stamp = stat.stamp();
        let read_only = !Open::changes(flags);
        let mut nodes = self.settle(node)?;
        let is_first = nodes.handles(node).is_empty();
        let known = nodes.get_mut(node)?;
        let (number, handle) = self.new_handle(node, Arc::clone(&file), flags, epoch);
        let (had, resized) = (known.pages, known.told != stamp);
        let fill = had == Pages::None
            && is_first
            && read_only
            && !file.last_names().is_deleted()
            && !flags.contains(OFlags::DIRECT)
            && (1..=STORED_AT_OPEN).contains(&stat.size);
        let bypass_cache = handle.is_write_only();
        if !bypass_cache {
            known.expected = stamp;
        }
        let keep_pages = bypass_cache || had == Pages::None || had == Pages::Of(stamp);
        if !bypass_cache && had != Pages::Of(stamp) {
            known.pages = if fill { Pages::Filling } else { Pages::Unknown };
        }
        nodes.opened(Arc::clone(&handle));
        drop(nodes);

        if !bypass_cache && !fill && had != Pages::Of(stamp) && stat.size > 0 {
            self.tell_kernel(|caches| caches.extend(node, stat.size));
        }
        if resized {
            self.tell_kernel(|caches| caches.invalidate_attributes(node));
        }
        if !bypass_cache && had != Pages::Of(stamp) {
            let pages =
                if read_only && file.is_settled(&stat) { Pages::Of(stamp) } else { Pages::Unknown };
            if fill {
                self.fill(request, node, &file);
                self.set_pages(node, pages);
            } else {
                // Until the kernel has dropped the old pages, another open must not keep them.
                *handle.fresh_pages.lock() = Some(pages);
            }
        }
        let report_close = !read_only || self.locks.any_on(node);
        Ok(Opened { handle: number, keep_pages, bypass_cache, report_close })
    }

    /// Failing here only leaves the reading to the kernel.
    fn fill(&self, request: &Request, node: u64, file: &File) {
        let mut buffer = Buffer::of(file.opened().size as usize);
        let names = file.last_names();
        if let Ok(permit) = self.permit(request, Read { file, names: &names })
            && permit.read(0, &mut buffer) == Ok(Some(buffer.len()))
        {
            self.tell_kernel(|caches| caches.store(node, &buffer));
        }
    }

    pub(super) fn set_pages(&self, node: u64, pages: Pages) {
        if let Ok(known) = self.nodes.lock().get_mut(node) {
            known.pages = pages;
        }
    }

    /// A request through the handle shows that the kernel has finished opening it.
    pub(super) fn confirm_pages(&self, handle: &Handle) {
        if let Some(pages) = handle.fresh_pages.lock().take() {
            self.set_pages(handle.node, pages);
        }
    }

    /// One of the descriptors that share a handle was closed.
    pub fn close(&self, request: &Request, number: u64, owner: u64) -> Result<()> {
        let handle = self.handle(number)?;
        self.locks.release(handle.node, |holder, _| holder == Some(owner));
        self.deposit_staged(request, &handle, false)?;
        Ok(handle.file().flush()?)
    }

    /// The last descriptor and mapping of a handle are gone.
    pub fn release(&self, request: &Request, number: u64) {
        if let Ok(handle) = self.handle(number) {
            // A mapping may have been written since the last close. Nobody is left to hear of an error.
            let _ = self.attempt(request, || self.deposit_staged(request, &handle, true));
        }
        if let Some((_, handle)) = self.handles.remove(&number) {
            self.locks.release(handle.node, |_, through| through == number);
            self.confirm_pages(&handle);
            self.nodes.lock().closed(&handle);
        }
    }
}
