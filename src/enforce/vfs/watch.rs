//! Hearing of changes to the real tree, and telling them from the session's own.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::ROOT;
use super::coherence::Job;
use super::nodes::Name;
use super::store::Dir;

/// The variable that caps one connection's watches, which come out of a budget that the user's
/// editors share.
const LIMIT_VARIABLE: &str = "TAINTFS_MAX_WATCHES";
const DEFAULT_LIMIT: usize = 32_768;
/// How many missing names the kernel may remember before they are all taken back.
const MAX_ABSENT: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Appeared,
    Vanished,
}

#[derive(Default)]
struct Watches {
    /// `None` for a directory that nothing outside can change.
    by_node: HashMap<u64, Option<i32>>,
    /// A directory that is mounted in two places is two nodes with one watch.
    by_watch: HashMap<i32, Vec<u64>>,
}

pub struct Watcher {
    /// `None` when the user has no inotify instance left. Nothing is then cached for long.
    inotify: Option<OwnedFd>,
    limit: usize,
    watches: RwLock<Watches>,
    /// Counts of the events that the session's own changes will send, by hash: the present round's,
    /// then the last one's.
    expected: Mutex<[HashMap<u64, u32>; 2]>,
    /// The names that the kernel remembers as missing, by hash.
    absent: Mutex<HashMap<u64, Name>>,
    hasher: foldhash::quality::RandomState,
    jobs: Mutex<HashSet<Job>>,
    wake: OwnedFd,
    closed: AtomicBool,
}

impl Watcher {
    pub fn new() -> rustix::io::Result<Self> {
        let inotify =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).inspect_err(|errno| {
                log::warn!("no inotify ({errno}), so names are not cached for long")
            });
        let limit = std::env::var(LIMIT_VARIABLE).ok().and_then(|limit| limit.parse().ok());
        Ok(Self {
            inotify: inotify.ok(),
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            watches: RwLock::default(),
            expected: Mutex::default(),
            absent: Mutex::default(),
            hasher: Default::default(),
            jobs: Mutex::default(),
            wake: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            closed: AtomicBool::new(false),
        })
    }

    /// Says whether every later change in the directory will be reported.
    pub fn watch(&self, node: u64, dir: &Dir) -> bool {
        const EVENTS: WatchFlags = WatchFlags::CREATE
            .union(WatchFlags::DELETE)
            .union(WatchFlags::MOVE)
            .union(WatchFlags::MODIFY)
            .union(WatchFlags::ATTRIB)
            .union(WatchFlags::CLOSE_WRITE)
            .union(WatchFlags::EXCL_UNLINK);
        let mut watches = self.watches.write();
        if watches.by_node.get(&node).is_some_and(|watch| watch.is_none() == dir.is_sealed()) {
            return true;
        }
        let mut watch = None;
        if !dir.is_sealed() {
            let inotify = self.inotify.as_ref().filter(|_| watches.by_watch.len() < self.limit);
            let added =
                inotify.zip(dir.watchable()).map(|(fd, path)| inotify::add_watch(fd, path, EVENTS));
            let Some(Ok(added)) = added else { return false };
            watches.by_watch.entry(added).or_default().push(node);
            watch = Some(added);
        }
        watches.by_node.insert(node, watch);
        true
    }

    pub fn is_watched(&self, node: u64) -> bool {
        self.watches.read().by_node.contains_key(&node)
    }

    pub fn unwatch(&self, node: u64) {
        let mut watches = self.watches.write();
        let Some(Some(watch)) = watches.by_node.remove(&node) else { return };
        let Some(nodes) = watches.by_watch.get_mut(&watch) else { return };
        nodes.retain(|&other| other != node);
        if let Some(inotify) = self.inotify.as_ref().filter(|_| nodes.is_empty()) {
            watches.by_watch.remove(&watch);
            // It is gone already if its directory is.
            let _ = inotify::remove_watch(inotify, watch);
        }
    }

    pub fn expect(&self, parent: u64, name: &OsStr, event: Event) {
        *self.expected.lock()[0].entry(self.hasher.hash_one((parent, name, event))).or_default() +=
            1;
    }

    /// The change failed. An event that was taken for its own came from outside.
    pub fn withdraw(&self, parent: u64, name: &OsStr, event: Event) {
        if !self.was_expected(parent, name, event) {
            self.queue(Job::Name(Name::new(parent, name)));
        }
    }

    fn was_expected(&self, parent: u64, name: &OsStr, event: Event) -> bool {
        let key = self.hasher.hash_one((parent, name, event));
        let mut expected = self.expected.lock();
        let count = expected
            .iter_mut()
            .rev()
            .find_map(|round| round.get_mut(&key).filter(|count| **count > 0));
        count.map(|count| *count -= 1).is_some()
    }

    pub fn note_absent(&self, name: Name) {
        let mut absent = self.absent.lock();
        absent.insert(self.hasher.hash_one((name.parent, &*name.name)), name);
        if absent.len() == MAX_ABSENT {
            self.queue(Job::Absent);
        }
    }

    pub fn note_present(&self, parent: u64, name: &OsStr) {
        self.absent.lock().remove(&self.hasher.hash_one((parent, name)));
    }

    pub fn take_absent(&self) -> impl Iterator<Item = Name> + use<> {
        std::mem::take(&mut *self.absent.lock()).into_values()
    }

    pub fn queue(&self, job: Job) {
        let mut jobs = self.jobs.lock();
        if jobs.is_empty() {
            self.wake();
        }
        jobs.insert(job);
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.wake();
    }

    fn wake(&self) {
        // It fails only when the counter is full, which wakes the thread as well.
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }

    /// Waits for work, and gives all that there is. `None` once closed.
    pub fn next(&self, timeout: Option<Duration>) -> Option<HashSet<Job>> {
        let sources = [Some(&self.wake), self.inotify.as_ref()].into_iter().flatten();
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // An early return only makes for an empty round.
        let _ = poll(&mut sources, timeout.as_ref());
        let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        let mut jobs = std::mem::take(&mut *self.jobs.lock());
        self.read_events(&mut jobs);
        (!self.closed.load(SeqCst)).then_some(jobs)
    }

    fn read_events(&self, jobs: &mut HashSet<Job>) {
        /// One round stays short under a flood. The rest is read in the next.
        const MAX_EVENTS: usize = 20_000;
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        let mut count = 0;
        while count < MAX_EVENTS || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            count += 1;
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                *self.expected.lock() = Default::default();
                jobs.extend([Job::Absent, Job::OpenFiles, Job::Tree(ROOT)]);
            }
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            let nodes = self.watches.read().by_watch.get(&event.wd()).cloned();
            for node in nodes.into_iter().flatten() {
                self.translate(node, name, flags, jobs);
            }
        }
        // An expectation that was never met must not swallow an event from outside for long.
        let mut expected = self.expected.lock();
        expected.swap(0, 1);
        expected[0].clear();
    }

    fn translate(
        &self,
        parent: u64,
        name: Option<&OsStr>,
        flags: ReadFlags,
        jobs: &mut HashSet<Job>,
    ) {
        let Some(name) = name else {
            if flags.contains(ReadFlags::IGNORED) {
                self.unwatch(parent);
            }
            jobs.insert(Job::Directory(parent));
            return;
        };
        let event = if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            Event::Appeared
        } else if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            Event::Vanished
        } else {
            let data = flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE);
            jobs.insert(Job::Changed { name: Name::new(parent, name), data });
            return;
        };
        if !self.was_expected(parent, name, event) {
            let name = Name::new(parent, name);
            if event == Event::Appeared {
                // A new link changes the attributes that the file has under its other names.
                jobs.insert(Job::Changed { name: name.clone(), data: false });
            }
            jobs.extend([Job::Name(name), Job::Contents(parent), Job::OpenFiles]);
        }
    }
}
