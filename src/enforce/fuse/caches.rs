//! Notices to the kernel.

use std::ffi::OsStr;
use std::io;

use fuser::Notifier;

use super::root::Root;
use crate::enforce::vfs::Caches;

pub struct Kernel {
    pub notifier: Notifier,
    pub root: Root,
}

/// A notice fails when the connection has ended, and then there is no cache to be wrong.
fn sent(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        log::trace!("a notice to the kernel failed: {error}");
    }
}

impl Caches for Kernel {
    fn expire_entry(&self, parent: u64, name: &OsStr) {
        // Only expiring an entry keeps the mounts below it and the working directories in it.
        sent(match self.notifier.expire_entry(self.root.outward(parent), name) {
            Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => {
                self.notifier.inval_entry(self.root.outward(parent), name)
            }
            outcome => outcome,
        });
    }

    fn drop_entry(&self, parent: u64, name: &OsStr) {
        sent(self.notifier.inval_entry(self.root.outward(parent), name));
    }

    fn invalidate_attributes(&self, node: u64) {
        sent(self.notifier.inval_inode(self.root.outward(node), -1, 0));
    }

    fn invalidate_data(&self, node: u64) {
        sent(self.notifier.inval_inode(self.root.outward(node), 0, 0));
    }

    fn extend(&self, node: u64, size: u64) {
        sent(self.notifier.store(self.root.outward(node), size, &[]));
    }

    fn store(&self, node: u64, data: &[u8]) {
        sent(self.notifier.store(self.root.outward(node), 0, data));
    }
}
