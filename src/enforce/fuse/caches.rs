//! FUSE's notifications, which change what the kernel has cached.

use std::ffi::OsStr;
use std::io;

use fuser::{INodeNo, Notifier};

use super::root::Root;
use crate::enforce::vfs::Caches;

/// Set it to behave as on a kernel without `FUSE_HAS_EXPIRE_ONLY`.
const NO_EXPIRE_VARIABLE: &str = "TAINTFS_NO_EXPIRE_ONLY";

pub struct Kernel {
    notifier: Notifier,
    root: Root,
    can_expire: bool,
}

impl Kernel {
    pub fn new(notifier: Notifier, root: Root) -> Self {
        // No node has the number 0, so this changes nothing and waits for no lock.
        let probe = notifier.expire_entry(INodeNo(0), OsStr::new("probe"));
        let is_missing = probe.is_err_and(|error| error.raw_os_error() == Some(libc::ENOTSUP));
        Self {
            notifier,
            root,
            can_expire: !is_missing && std::env::var_os(NO_EXPIRE_VARIABLE).is_none(),
        }
    }
}

/// A notification fails when the connection has ended, and then there is no cache to be wrong.
fn sent(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        log::trace!("a notification to the kernel failed: {error}");
    }
}

impl Caches for Kernel {
    fn can_expire(&self) -> bool {
        self.can_expire
    }

    fn expire_dentry(&self, parent: u64, name: &OsStr) {
        match self.can_expire {
            true => sent(self.notifier.expire_entry(self.root.outward(parent), name)),
            false => self.drop_dentry(parent, name),
        }
    }

    fn drop_dentry(&self, parent: u64, name: &OsStr) {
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
