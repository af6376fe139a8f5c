//! The files that the kernel has open.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use dashmap::DashMap;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::page_cache::{Access, Reload};
use crate::enforce::vfs::store::File;

pub struct Handle {
    pub node: u64,
    pub flags: OFlags,
    pub opened: Instant,
    /// The session's epoch when it was opened.
    pub epoch: usize,
    file: Mutex<Arc<File>>,
    /// To be reported once a request through the handle shows that the kernel has finished the open.
    pub reload: Mutex<Option<Reload>>,
    /// How many reads through it are waiting for a raise.
    pub raising: AtomicU32,
    /// A write has begun whose version the node has not been told.
    pub has_written: AtomicBool,
}

impl Handle {
    pub fn new(
        node: u64,
        file: Arc<File>,
        flags: OFlags,
        epoch: usize,
        opened: Instant,
    ) -> Arc<Self> {
        let (file, reload) = (Mutex::new(file), Mutex::default());
        Arc::new(Self {
            node,
            flags,
            opened,
            epoch,
            file,
            reload,
            raising: 0.into(),
            has_written: false.into(),
        })
    }

    pub fn file(&self) -> Arc<File> {
        Arc::clone(&self.file.lock())
    }

    /// A copy takes the original's place.
    pub fn replace_file(&self, file: Arc<File>) {
        *self.file.lock() = file;
    }

    pub fn access(&self) -> Access {
        match self.flags & OFlags::ACCMODE {
            OFlags::WRONLY => Access::WriteOnly,
            _ if self.flags.intersects(OFlags::ACCMODE | OFlags::TRUNC) => Access::ReadWrite,
            _ => Access::Read,
        }
    }

    /// Only such a descriptor can give a shared, writable mapping.
    pub fn is_read_write(&self) -> bool {
        self.flags & OFlags::ACCMODE == OFlags::RDWR
    }

    /// Writes through such a descriptor bypass the page cache.
    pub fn is_write_only(&self) -> bool {
        self.access() == Access::WriteOnly
    }
}

/// The handles by the numbers that the kernel has for them.
pub struct Handles {
    open: DashMap<u64, Arc<Handle>, foldhash::fast::RandomState>,
    next: AtomicU64,
}

impl Handles {
    pub fn new(era: u64) -> Self {
        Self { open: DashMap::default(), next: AtomicU64::new(era + 1) }
    }

    pub fn insert(&self, handle: Arc<Handle>) -> u64 {
        let number = self.next.fetch_add(1, Relaxed);
        self.open.insert(number, handle);
        number
    }

    pub fn get(&self, number: u64) -> Result<Arc<Handle>, Errno> {
        self.open.get(&number).map(|handle| Arc::clone(&handle)).ok_or(Errno::BADF)
    }

    pub fn remove(&self, number: u64) -> Option<Arc<Handle>> {
        self.open.remove(&number).map(|(_, handle)| handle)
    }

    pub fn all(&self) -> Vec<Arc<Handle>> {
        self.open.iter().map(|handle| Arc::clone(&handle)).collect()
    }
}
