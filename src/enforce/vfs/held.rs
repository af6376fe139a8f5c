//! The descriptors that are kept between requests, apart from open files. Their number is bounded
//! by the descriptor limit, however many nodes there are.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, getrlimit};

use super::ROOT;
use super::reaper::Reaper;
use super::store::{Dir, File};

const MAX_DIRS: u64 = 1024;
const MAX_PINS: usize = 32;
/// How long after `ESTALE` a request still counts as the kernel's second try.
const RETRY: Duration = Duration::from_secs(1);

pub struct HeldDir {
    pub dir: Arc<Dir>,
    /// Every change in it is reported.
    pub watched: bool,
    /// It was moved from outside, and the kernel may still reach it by its old path.
    pub displaced: AtomicBool,
    used: AtomicU64,
}

impl HeldDir {
    pub fn new(dir: Dir, watched: bool, displaced: bool) -> Arc<Self> {
        let (dir, displaced) = (Arc::new(dir), AtomicBool::new(displaced));
        Arc::new(Self { dir, watched, displaced, used: AtomicU64::new(0) })
    }
}

/// A thread whose system call the kernel is trying for the second and last time.
struct Retry {
    pid: u32,
    since: Instant,
    /// What its lookup found. The next request gets this even if it has been replaced by then.
    pin: Option<(u64, Arc<File>)>,
}

pub struct Descriptors {
    dirs: RwLock<HashMap<u64, Arc<HeldDir>>>,
    capacity: usize,
    clock: AtomicU64,
    /// What the session removed and the kernel has not yet forgotten.
    removed: Mutex<VecDeque<(u64, Arc<File>)>>,
    reaper: Reaper,
    retries: Mutex<VecDeque<Retry>>,
}

impl Descriptors {
    pub fn new(root: Arc<HeldDir>) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let capacity = (limit / 16).clamp(8, MAX_DIRS) as usize;
        Self {
            dirs: RwLock::new([(ROOT, root)].into_iter().collect()),
            capacity,
            clock: AtomicU64::new(0),
            removed: Mutex::default(),
            reaper: Reaper::new(capacity),
            retries: Mutex::default(),
        }
    }

    pub fn dir(&self, node: u64) -> Option<Arc<HeldDir>> {
        let held = Arc::clone(self.dirs.read().get(&node)?);
        held.used.store(self.clock.load(Relaxed), Relaxed);
        Some(held)
    }

    pub fn hold(&self, node: u64, held: &Arc<HeldDir>) {
        let now = self.clock.fetch_add(1, Relaxed);
        held.used.store(now, Relaxed);
        let mut dirs = self.dirs.write();
        dirs.insert(node, Arc::clone(held));
        if dirs.len() > self.capacity {
            let mut ages: Vec<_> =
                dirs.iter().map(|(node, held)| (held.used.load(Relaxed), *node)).collect();
            ages.sort_unstable();
            for (_, node) in ages.iter().take(self.capacity / 4).filter(|(_, node)| *node != ROOT) {
                dirs.remove(node);
            }
        }
    }

    pub fn drop_dir(&self, node: u64) {
        if node != ROOT {
            self.dirs.write().remove(&node);
        }
    }

    /// Lets go of the directories at and below a path.
    pub fn drop_below(&self, top: &Path) {
        self.dirs.write().retain(|node, held| *node == ROOT || !held.dir.path().starts_with(top));
    }

    /// Lets go of all that can be opened again.
    pub fn shed(&self) {
        self.drop_below(Path::new("/"));
        self.removed.lock().clear();
        self.reaper.hurry();
    }

    pub fn keep_removed(&self, node: u64, file: File) {
        let mut removed = self.removed.lock();
        removed.push_back((node, Arc::new(file)));
        let _oldest = (removed.len() > MAX_PINS).then(|| removed.pop_front());
        drop(removed);
    }

    pub fn drop_removed(&self, node: u64) {
        let mut removed = self.removed.lock();
        let file =
            removed.iter().position(|(held, _)| *held == node).and_then(|at| removed.remove(at));
        drop(removed);
        if let Some((_, file)) = file {
            self.reaper.close(file);
        }
    }

    /// A descriptor of a node that has lost its name.
    pub fn pinned(&self, node: u64, pid: u32) -> Option<Arc<File>> {
        let of_node = |(held, file): &(u64, Arc<File>)| (*held == node).then(|| Arc::clone(file));
        let removed = self.removed.lock().iter().find_map(of_node);
        removed.or_else(|| self.retry(pid, |retry| retry.pin.as_ref().and_then(of_node)).flatten())
    }

    pub fn expect_retry(&self, pid: u32) {
        let mut retries = self.retries.lock();
        retries.retain(|retry| retry.pid != pid);
        retries.truncate(MAX_PINS);
        retries.push_front(Retry { pid, since: Instant::now(), pin: None });
    }

    pub fn is_retrying(&self, pid: u32) -> bool {
        self.retry(pid, |_| ()).is_some()
    }

    pub fn pin_for_retry(&self, pid: u32, node: u64, file: File) {
        self.retry(pid, |retry| retry.pin = Some((node, Arc::new(file))));
    }

    pub fn end_retry(&self, pid: u32) {
        self.retries.lock().retain(|retry| retry.pid != pid);
    }

    fn retry<T>(&self, pid: u32, with: impl FnOnce(&mut Retry) -> T) -> Option<T> {
        let mut retries = self.retries.lock();
        retries.retain(|retry| retry.since.elapsed() < RETRY);
        retries.iter_mut().find(|retry| retry.pid == pid).map(with)
    }
}
