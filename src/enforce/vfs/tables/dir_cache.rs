//! The directories that are kept open between requests. Their number is bounded by the descriptor
//! limit, however many nodes there are. Any but the root can be closed at any time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

use crate::enforce::vfs::store::Dir;
use crate::enforce::vfs::types::ROOT;

pub struct CachedDir {
    pub dir: Arc<Dir>,
    /// inotify reports every change in it.
    pub watched: bool,
    /// It was moved from outside, and the kernel may still reach it by its old path.
    pub displaced: AtomicBool,
    /// The cache's counter when it was last used.
    used: AtomicU64,
}

impl CachedDir {
    pub fn new(dir: Dir, watched: bool, displaced: bool) -> Arc<Self> {
        let (dir, displaced) = (Arc::new(dir), AtomicBool::new(displaced));
        Arc::new(Self { dir, watched, displaced, used: AtomicU64::new(0) })
    }
}

pub struct DirCache {
    dirs: RwLock<HashMap<u64, Arc<CachedDir>>>,
    capacity: usize,
    /// Goes up with each insertion and each [`Self::mark`].
    counter: AtomicU64,
}

impl DirCache {
    pub fn new(root: Arc<CachedDir>, capacity: usize) -> Self {
        let dirs = RwLock::new([(ROOT, root)].into_iter().collect());
        Self { dirs, capacity, counter: AtomicU64::new(0) }
    }

    pub fn get(&self, node: u64) -> Option<Arc<CachedDir>> {
        let cached = Arc::clone(self.dirs.read().get(&node)?);
        cached.used.store(self.counter.load(Relaxed), Relaxed);
        Some(cached)
    }

    /// When the cache is full, the quarter that was used least recently is closed.
    pub fn insert(&self, node: u64, cached: &Arc<CachedDir>) {
        cached.used.store(self.counter.fetch_add(1, Relaxed), Relaxed);
        let mut dirs = self.dirs.write();
        dirs.insert(node, Arc::clone(cached));
        if dirs.len() > self.capacity {
            let mut ages: Vec<_> =
                dirs.iter().map(|(node, cached)| (cached.used.load(Relaxed), *node)).collect();
            ages.sort_unstable();
            for (_, node) in ages.iter().take(self.capacity / 4).filter(|(_, node)| *node != ROOT) {
                dirs.remove(node);
            }
        }
    }

    pub fn remove(&self, node: u64) {
        if node != ROOT {
            self.dirs.write().remove(&node);
        }
    }

    /// Closes the directories at and below a path.
    pub fn remove_below(&self, top: &Path) {
        self.dirs
            .write()
            .retain(|node, cached| *node == ROOT || !cached.dir.path().starts_with(top));
    }

    pub fn clear(&self) {
        self.dirs.write().retain(|node, _| *node == ROOT);
    }

    /// A moment for [`Self::release_disks`].
    pub fn mark(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed) + 1
    }

    /// Closes the directories that keep a disk from being unmounted, unless that disk holds one of
    /// `workdirs` or has been used since `mark`. Says whether any was kept for the second reason.
    pub fn release_disks(&self, mark: u64, workdirs: &[PathBuf]) -> bool {
        let mut dirs = self.dirs.write();
        let disks = |wanted: &dyn Fn(&CachedDir) -> bool| -> HashSet<_> {
            dirs.values()
                .filter(|cached| wanted(cached))
                .filter_map(|cached| cached.dir.removable_mount())
                .collect()
        };
        let working = disks(&|cached| workdirs.iter().any(|dir| dir == cached.dir.path()));
        let used = disks(&|cached| cached.used.load(Relaxed) >= mark);
        dirs.retain(|_, cached| {
            cached
                .dir
                .removable_mount()
                .is_none_or(|disk| working.contains(&disk) || used.contains(&disk))
        });
        !used.is_subset(&working)
    }
}
