//! A file that the kernel has open.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::nodes::Pages;
use super::store::File;
use super::{Result, Vfs};

pub struct Handle {
    pub node: u64,
    pub flags: OFlags,
    pub opened: Instant,
    /// The session's epoch when it was opened.
    pub epoch: usize,
    /// A private copy takes the original's place here.
    pub file: Mutex<Arc<File>>,
    /// What the kernel will have once it has dropped its pages for this open.
    pub fresh_pages: Mutex<Option<Pages>>,
    /// How many reads through it are waiting for a raise.
    pub raising: AtomicU32,
}

impl Handle {
    pub fn file(&self) -> Arc<File> {
        Arc::clone(&self.file.lock())
    }

    /// Only such a descriptor can give a shared, writable mapping.
    pub fn is_read_write(&self) -> bool {
        self.flags & OFlags::ACCMODE == OFlags::RDWR
    }

    /// Writes through such a descriptor bypass the page cache.
    pub fn is_write_only(&self) -> bool {
        self.flags & OFlags::ACCMODE == OFlags::WRONLY
    }
}

impl Vfs {
    pub(super) fn handle(&self, number: u64) -> Result<Arc<Handle>> {
        Ok(self.handles.get(&number).map(|handle| Arc::clone(&handle)).ok_or(Errno::BADF)?)
    }

    pub(super) fn all_handles(&self) -> Vec<Arc<Handle>> {
        self.handles.iter().map(|handle| Arc::clone(&handle)).collect()
    }
}
