//! `fcntl` and `flock` locks, taken on the real files so that they exclude everyone.

mod table;
mod wal;

pub use table::Locks;

use super::Vfs;
use super::store::{File, Lock, LockKind};
use super::tables::Handle;
use super::types::{Error, Request, Result};

impl Vfs {
    /// A byte-range lock for `owner`, or with none an `flock` for the handle.
    pub fn lock(
        &self,
        request: &Request,
        number: u64,
        owner: Option<u64>,
        lock: Lock,
        wait: bool,
    ) -> Result<()> {
        let handle = self.handles.get(number)?;
        let private = self.is_private(&handle.file());
        let take = || self.locks.set((number, &handle), owner, lock, private);
        if wait { self.locks.wait(request, take) } else { Ok(take()?) }?;
        if private
            || lock.kind == LockKind::Unlock
            || (owner.is_some() && wal::is_index_lock(&handle.file(), lock))
        {
            return Ok(());
        }
        self.refresh(request, &handle)
    }

    fn is_private(&self, file: &File) -> bool {
        self.consult(|monitor| monitor.writes_to_upper(file.last_paths().place()))
    }

    /// Whoever takes a lock must see all that was written under it, as on a network filesystem.
    fn refresh(&self, request: &Request, handle: &Handle) -> Result<()> {
        let file = handle.file();
        let stat = self.store.stat_file(&file)?;
        if stat.size == 0 || handle.is_write_only() {
            self.kernel().invalidate_attributes(handle.node);
        } else if !self.nodes.lock().get(handle.node)?.cache.has_pages(stat.version()) {
            if !request.may_wait {
                return Err(Error::Wait);
            }
            self.kernel().extend(handle.node, stat.size);
            self.kernel().invalidate_data(handle.node);
        }
        Ok(())
    }

    /// The lock that keeps `owner` from taking this one.
    pub fn conflict(&self, number: u64, owner: u64, lock: Lock) -> Result<Option<Lock>> {
        let handle = self.handles.get(number)?;
        self.locks.conflict(&handle, owner, lock, self.is_private(&handle.file()))
    }

    /// Says whether the request was waiting for a lock.
    pub fn interrupt(&self, request: u64) -> bool {
        self.locks.interrupt(request)
    }
}
