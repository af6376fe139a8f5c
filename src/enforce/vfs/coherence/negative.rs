//! The names that the kernel remembers as missing. They have no node, so a reload or a lost event
//! finds them here.

use std::ffi::OsStr;
use std::hash::BuildHasher;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::enforce::vfs::tables::Dentry;

const MAX_DENTRIES: usize = 32_768;

#[derive(Default)]
pub struct NegativeDentries {
    by_hash: Mutex<HashMap<u64, Dentry>>,
    hasher: foldhash::quality::RandomState,
}

impl NegativeDentries {
    /// Says whether there are now so many that they should all be expired.
    pub fn insert(&self, parent: u64, name: &OsStr) -> bool {
        let mut by_hash = self.by_hash.lock();
        by_hash.insert(self.hasher.hash_one((parent, name)), Dentry::new(parent, name));
        by_hash.len() == MAX_DENTRIES
    }

    /// Says whether it was there.
    pub fn remove(&self, parent: u64, name: &OsStr) -> bool {
        self.by_hash.lock().remove(&self.hasher.hash_one((parent, name))).is_some()
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Dentry> + use<> {
        std::mem::take(&mut *self.by_hash.lock()).into_values()
    }
}
