//! The files that callers may have open on a connection that is not told of opens.
//!
//! A descriptor of each file that has been read serves its node after the file has lost its name.

use foldhash::HashMap;
use parking_lot::Mutex;

/// Whether a file is a program or library, and its size. Those stay open longest, and a large file is
/// the least likely to be all in the kernel's cache.
type Rank = (bool, u64);

pub struct MaybeOpen<F> {
    files: Mutex<HashMap<u64, (Rank, F)>>,
    capacity: usize,
}

impl<F: Clone> MaybeOpen<F> {
    pub fn new(capacity: usize) -> Self {
        Self { files: Mutex::default(), capacity }
    }

    /// When the table is full, the quarter with the lowest rank is closed.
    pub fn insert(&self, node: u64, rank: Rank, file: F) {
        let mut files = self.files.lock();
        let mut closed = Vec::from_iter(files.insert(node, (rank, file)));
        if files.len() > self.capacity {
            let mut ranks: Vec<_> = files.iter().map(|(node, (rank, _))| (*rank, *node)).collect();
            ranks.sort_unstable();
            let lowest = ranks.iter().take(self.capacity.div_ceil(4));
            closed.extend(lowest.filter_map(|(_, node)| files.remove(node)));
        }
        drop(files);
    }

    pub fn get(&self, node: u64) -> Option<F> {
        self.files.lock().get(&node).map(|(_, file)| file.clone())
    }

    pub fn clear(&self) {
        let _closed_after_the_unlock = std::mem::take(&mut *self.files.lock());
    }

    pub fn remove(&self, node: u64) {
        let _closed_after_the_unlock = self.files.lock().remove(&node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_through_data_files_pushes_out_no_library() {
        let table = MaybeOpen::new(8);
        table.insert(1, (true, 10), "library");
        table.insert(2, (false, 1 << 20), "locales");
        (3..100).for_each(|node| table.insert(node, (false, 5000), "header"));
        assert_eq!([table.get(1), table.get(2)], [Some("library"), Some("locales")]);
        assert!((1..100).filter_map(|node| table.get(node)).count() <= 8);
    }
}
