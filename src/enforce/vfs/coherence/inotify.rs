//! Watching real directories, and turning their events into tasks.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::own_events::{Event, OwnEvents};
use super::queue::Task;
use crate::enforce::vfs::store::Dir;
use crate::enforce::vfs::tables::Dentry;
use crate::enforce::vfs::types::ROOT;

/// The variable that caps one connection's watches, which come out of a budget that the user's
/// editors share.
const LIMIT_VARIABLE: &str = "TAINTFS_MAX_WATCHES";
const DEFAULT_LIMIT: usize = 32_768;
/// One round stays short under a flood. The rest is read in the next.
const MAX_EVENTS: usize = 20_000;

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::EXCL_UNLINK);

#[derive(Default)]
struct Table {
    /// `None` for a directory that nothing outside can change.
    by_node: HashMap<u64, Option<i32>>,
    /// A directory that is mounted in two places is two nodes with one watch.
    by_watch: HashMap<i32, Vec<u64>>,
}

pub struct Watches {
    /// `None` when the user has no inotify instance left. Nothing is then cached for long.
    inotify: Option<OwnedFd>,
    limit: usize,
    table: RwLock<Table>,
}

impl Watches {
    pub fn new() -> Self {
        let inotify =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).inspect_err(|errno| {
                log::warn!("no inotify ({errno}), so paths are not cached for long")
            });
        let limit = std::env::var(LIMIT_VARIABLE).ok().and_then(|limit| limit.parse().ok());
        Self {
            inotify: inotify.ok(),
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            table: RwLock::default(),
        }
    }

    /// Says whether every later change in the directory will be reported.
    pub fn watch(&self, node: u64, dir: &Dir) -> bool {
        let mut table = self.table.write();
        if table.by_node.get(&node).is_some_and(|watch| watch.is_none() == dir.is_sealed()) {
            return true;
        }
        let mut watch = None;
        if !dir.is_sealed() {
            let inotify = self.inotify.as_ref().filter(|_| table.by_watch.len() < self.limit);
            let added =
                inotify.zip(dir.watchable()).map(|(fd, path)| inotify::add_watch(fd, path, EVENTS));
            let Some(Ok(added)) = added else { return false };
            table.by_watch.entry(added).or_default().push(node);
            watch = Some(added);
        }
        table.by_node.insert(node, watch);
        true
    }

    pub fn is_watched(&self, node: u64) -> bool {
        self.table.read().by_node.contains_key(&node)
    }

    pub fn unwatch(&self, node: u64) {
        let mut table = self.table.write();
        let Some(Some(watch)) = table.by_node.remove(&node) else { return };
        let Some(nodes) = table.by_watch.get_mut(&watch) else { return };
        nodes.retain(|&other| other != node);
        if let Some(inotify) = self.inotify.as_ref().filter(|_| nodes.is_empty()) {
            table.by_watch.remove(&watch);
            // It is gone already if its directory is.
            let _ = inotify::remove_watch(inotify, watch);
        }
    }

    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Reads one round of events, and adds what they call for to `tasks`. Gives those that may have
    /// come from outside, with their cookies.
    pub(super) fn read(
        &self,
        own: &OwnEvents,
        own_layered: &OwnEvents,
        tasks: &mut HashSet<Task>,
    ) -> Vec<(Dentry, ReadFlags, u32)> {
        let mut outside = Vec::new();
        let Some(inotify) = &self.inotify else { return outside };
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        let mut count = 0;
        while count < MAX_EVENTS || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            count += 1;
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                own.clear();
                tasks.extend([
                    Task::ExpireNegative,
                    Task::CheckOpenFiles,
                    Task::InvalidateTree(ROOT),
                ]);
            }
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            let nodes = self.table.read().by_watch.get(&event.wd()).cloned();
            for node in nodes.into_iter().flatten() {
                if flags.contains(ReadFlags::IGNORED) {
                    self.unwatch(node);
                }
                let called_for = tasks_for(node, name, flags, own);
                if let Some(name) = name.filter(|_| !called_for.is_empty())
                    && !change_of_name(flags)
                        .is_some_and(|event| own_layered.take(node, name, event))
                {
                    outside.push((Dentry::new(node, name), flags, event.cookie()));
                }
                tasks.extend(called_for);
            }
        }
        own.end_round();
        own_layered.end_round();
        outside
    }
}

fn change_of_name(flags: ReadFlags) -> Option<Event> {
    if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
        return Some(Event::Appeared);
    }
    flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM).then_some(Event::Vanished)
}

fn tasks_for(dir: u64, name: Option<&OsStr>, flags: ReadFlags, own: &OwnEvents) -> Vec<Task> {
    let Some(name) = name else {
        let unmounted = flags.contains(ReadFlags::UNMOUNT);
        return vec![if unmounted { Task::InvalidateTree(dir) } else { Task::CheckDirectory(dir) }];
    };
    let dentry = || Dentry::new(dir, name);
    let Some(event) = change_of_name(flags) else {
        let data = flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE);
        return vec![Task::CheckFile { dentry: dentry(), data }];
    };
    if own.take(dir, name, event) {
        return Vec::new();
    }
    let expire = Task::Expire { dentry: dentry(), is_dir: flags.contains(ReadFlags::ISDIR) };
    let mut tasks = vec![expire, Task::InvalidateData(dir), Task::CheckOpenFiles];
    if event == Event::Appeared {
        // A new link changes the attributes that the file has under its other names.
        tasks.push(Task::CheckFile { dentry: dentry(), data: false });
    }
    tasks
}
