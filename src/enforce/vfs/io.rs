//! Requests on open files. Each is judged anew, where the file is now.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::fs::{FallocateFlags, SeekFrom};

use super::Vfs;
use super::coherence::Task;
use super::store::{File, FilePaths, Read, Write};
use super::tables::Handle;
use super::types::{Error, Request, Result};
use crate::enforce::session::{Action, Permit};

const COPY_STEP: usize = 1 << 20;
/// One request copies no more, so that it stays short. The caller asks again for the rest.
const COPY_LIMIT: u64 = 64 << 20;

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// Bytes on their way to the kernel, in memory that the thread uses again.
pub struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub(super) fn of(length: usize) -> Self {
        let mut bytes = SPARE.take();
        bytes.resize(length.max(bytes.len()), 0);
        Self { bytes, length }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.get_mut(..self.length).unwrap_or_default()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.bytes));
    }
}

/// How a write came about.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteMode {
    pub append: bool,
    /// It is a dirty page of a shared mapping.
    pub from_mapping: bool,
    pub drop_privileges: bool,
}

impl Vfs {
    pub fn read(&self, request: &Request, handle: u64, offset: u64, size: usize) -> Result<Buffer> {
        let handle = self.handles.get(handle)?;
        self.confirm_reload(&handle);
        let file = handle.file();
        match self.read_file(request, handle.node, &file, offset, size) {
            Err(Error::Raise(cause)) if request.may_wait => {
                // The kernel keeps pages of this file locked until it has the reply.
                handle.raising.fetch_add(1, SeqCst);
                let raised = self.raise(request, *cause);
                handle.raising.fetch_sub(1, SeqCst);
                raised.and(Err(Error::Again))
            }
            read => read,
        }
    }

    pub(super) fn read_file(
        &self,
        request: &Request,
        node: u64,
        file: &Arc<File>,
        offset: u64,
        size: usize,
    ) -> Result<Buffer> {
        let paths = self.paths_to_read(node, file)?;
        let permit = match self.permit(request, Read { file, paths: &paths }) {
            // The owner may have moved it down since it was last seen.
            Err(Error::Raise(_)) if file.follow()? => return Err(Error::Again),
            permit => permit?,
        };
        let mut buffer = Buffer::of(size);
        buffer.length = permit.read(offset, &mut buffer)?.ok_or(Error::Again)?;
        permit.record_use();
        drop(permit);
        self.confirm_read(node, file, &paths)?;
        Ok(buffer)
    }

    fn confirm_read(&self, node: u64, file: &Arc<File>, judged: &FilePaths) -> Result<()> {
        self.confirm_other_names(
            judged,
            || self.paths_to_read(node, file),
            |monitor, paths| Read { file, paths }.verdict(monitor),
        )
    }

    fn paths_to_read(&self, node: u64, file: &Arc<File>) -> Result<FilePaths> {
        let paths = file.last_paths();
        if !paths.is_deleted() {
            return Ok(paths);
        }
        let mut object = self.file_object(&self.lock_node(node), node, Arc::clone(file))?;
        self.find_links_to_read(&mut object);
        Ok(object.paths)
    }

    /// Calls `act` with a permit to write and the file's size.
    fn writing<T>(
        &self,
        request: &Request,
        handle: &Handle,
        epoch: usize,
        act: impl FnOnce(Permit<Write>, u64) -> rustix::io::Result<T>,
    ) -> Result<T> {
        let (node, file) = (handle.node, handle.file());
        if file.is_copy_on_write() {
            return self.copy_up_handle(request, handle, true);
        }
        let mut paths = file.paths()?;
        // A remote file sends no events, and asking for its times would flush it.
        let is_cached = !handle.is_write_only() && file.is_local();
        let mut stat = is_cached.then(|| self.store.stat_file(&file)).transpose()?;
        let (links, size) =
            stat.map_or_else(|| file.links_and_size(), |it| Ok((it.links, it.size)))?;
        paths.count(links);
        if paths.is_incomplete() || links == 0 {
            let guard = self.lock_node(node);
            self.add_known_links(&guard, node, &mut paths, links)?;
            self.find_links_to_write(
                &guard,
                &mut paths,
                &self.store.stat_file(&file)?,
                file.disk(),
            )?;
            // The search may have taken long.
            stat = None;
        }
        let write = || -> Result<T> {
            let permit = self.permit(request, Write { file: &file, paths: &paths, epoch })?;
            permit.record_use();
            Ok(act(permit, size)?)
        };
        if !is_cached {
            handle.has_written.store(true, SeqCst);
            return write();
        }
        // The kernel makes this change to its own pages too, so its event should invalidate nothing.
        // If a version cannot be read, the change counts as one from outside.
        let version = || self.store.stat_file(&file).ok().map(|stat| stat.version());
        let expected = self.wait_for_pages(node)?.get_mut(node)?.cache.lock_for_change();
        // Another of the session's writes may have come in between.
        let before = stat.map(|stat| stat.version()).filter(|seen| *seen == expected);
        let (before, outcome) = (before.or_else(version), write());
        self.unlock_pages(node, before.filter(|_| outcome.is_ok()).zip(version()));
        outcome
    }

    pub fn write(
        &self,
        request: &Request,
        handle: u64,
        offset: u64,
        data: &[u8],
        mode: WriteMode,
    ) -> Result<usize> {
        let handle = self.handles.get(handle)?;
        let mut epoch = handle.epoch;
        if mode.from_mapping {
            // The kernel sends a page through any handle, whichever mapping dirtied it.
            let nodes = self.nodes.lock();
            let mappable = nodes.handles(handle.node).iter().filter(|open| open.is_read_write());
            epoch = mappable.map(|open| open.epoch).fold(epoch, usize::min);
        }
        let append = mode.append && !mode.from_mapping;
        let mut misplaced = false;
        let written = self.writing(request, &handle, epoch, |permit, size| {
            if mode.drop_privileges {
                permit.drop_privileges()?;
            }
            misplaced = append && size != offset;
            permit.write((!append).then_some(offset), data)
        });
        if misplaced {
            self.kernel().invalidate_attributes(handle.node);
        }
        let failed = matches!(written, Err(Error::Os(_) | Error::Refused(_)));
        if (misplaced || failed) && !handle.is_write_only() {
            // The kernel has these bytes in its pages, where they do not belong.
            self.nodes.lock().get_mut(handle.node)?.cache.distrust();
            self.queue.push(Task::InvalidateData(handle.node));
        }
        written
    }

    pub fn allocate(
        &self,
        request: &Request,
        handle: u64,
        mode: FallocateFlags,
        offset: u64,
        length: u64,
    ) -> Result<()> {
        let handle = self.handles.get(handle)?;
        self.writing(request, &handle, handle.epoch, |permit, _| {
            permit.allocate(mode, offset, length)
        })
    }

    /// The bytes pass through here, since only bytes in hand can be judged with no race.
    pub fn copy(
        &self,
        request: &Request,
        from: (u64, u64),
        to: (u64, u64),
        length: u64,
    ) -> Result<u64> {
        let target = self.handles.get(to.0)?;
        let length = length.min(COPY_LIMIT);
        let mut done = 0;
        while done < length {
            let size = COPY_STEP.min((length - done) as usize);
            let step = self.read(request, from.0, from.1 + done, size).and_then(|bytes| {
                if bytes.is_empty() {
                    return Ok(0);
                }
                self.writing(request, &target, target.epoch, |permit, _| {
                    permit.write(Some(to.1 + done), &bytes)
                })
            });
            match step {
                Ok(copied) if copied == size => done += copied as u64,
                Ok(copied) => return Ok(done + copied as u64),
                Err(error) if done == 0 => return Err(error),
                Err(_) => break,
            }
        }
        Ok(done)
    }

    /// Where the holes are is a read of the file.
    pub fn seek(&self, request: &Request, handle: u64, to: SeekFrom) -> Result<u64> {
        let handle = self.handles.get(handle)?;
        let file = handle.file();
        file.follow()?;
        let paths = self.paths_to_read(handle.node, &file)?;
        let offset = self.permit(request, Read { file: &file, paths: &paths })?.seek(to)?;
        self.confirm_read(handle.node, &file, &paths)?;
        offset.ok_or(Error::Again)
    }

    pub fn sync(&self, request: &Request, handle: u64, data_only: bool) -> Result<()> {
        let handle = self.handles.get(handle)?;
        self.deposit_staged(request, &handle, false)?;
        Ok(handle.file().sync(data_only)?)
    }
}
