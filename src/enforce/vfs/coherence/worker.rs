//! The thread that invalidates the kernel's caches after changes to the real tree.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::queue::Task;
use super::timers::Timers;
use crate::enforce::vfs::Vfs;
use crate::enforce::vfs::tables::{Dentry, Handle, Scope, Stale, is_opening};
use crate::enforce::vfs::types::{ROOT, Result};
use crate::os::sys;

/// A reply that was on its way can undo an invalidation, so each is sent again after this long. The
/// kernel applies a reply when its caller next runs, and does not say when that was.
pub const REPEAT_DELAY: Duration = Duration::from_millis(40);
/// Events gather for this long after a round, so that a stream of writes wakes nobody.
pub(super) const BATCH_INTERVAL: Duration = Duration::from_millis(8);
/// A disk that no request has used for this long can be unmounted. `umount` fails without asking.
const DISK_IDLE_TIMEOUT: Duration = Duration::from_millis(50);

impl Vfs {
    pub(in crate::enforce::vfs) fn keep_coherent(&self) {
        let mut timers = Timers::default();
        loop {
            // A change of the mount table ends the pause, since a listing of the old directory would fail.
            if !self.wait(&[], Some(BATCH_INTERVAL)) {
                self.wait(
                    &[Some(self.queue.fd()), self.watches.fd()],
                    timers.timeout(Instant::now()),
                );
            }
            let Some(mut tasks) = self.queue.take() else { return };
            let outside = self.watches.read(&self.own_events, &self.own_layered_events, &mut tasks);
            let later: Vec<_> = tasks.into_iter().filter_map(|task| self.run(task)).collect();
            self.backlog.extend(outside);
            let now = Instant::now();
            for task in later {
                match task {
                    Task::After(delay, task) => timers.add(now + delay, *task),
                    task => timers.add(now + REPEAT_DELAY, task),
                }
            }
            for task in timers.take_due(now) {
                self.run(task);
            }
        }
    }

    /// Waits for input or a change of the mount table. It follows such a change, and says so.
    fn wait(&self, inputs: &[Option<BorrowedFd>], timeout: Option<Duration>) -> bool {
        let mut sources = vec![PollFd::from_borrowed_fd(self.mounts.fd(), PollFlags::PRI)];
        sources.extend(inputs.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // An early return only makes for an empty round.
        let _ = poll(&mut sources, timeout.as_ref());
        let mounts_changed = sources.first().is_some_and(|mounts| !mounts.revents().is_empty());
        if mounts_changed {
            self.follow_mounts();
        }
        mounts_changed
    }

    /// Gives the task that is to follow it later.
    fn run(&self, task: Task) -> Option<Task> {
        match &task {
            Task::InvalidateAttributes(node) | Task::InvalidateData(node)
                if self.is_opening(*node) =>
            {
                self.queue.push(task);
                return None;
            }
            Task::Expire { dentry, is_dir } => self.expire(dentry, *is_dir),
            Task::ExpireNegative => self.expire_negative(),
            Task::InvalidateAttributes(node) => self.kernel().invalidate_attributes(*node),
            Task::InvalidateData(node) => self.kernel().invalidate_data(*node),
            Task::InvalidateTree(node) => self.invalidate_tree(*node),
            Task::CheckFile { dentry, data } => match self.check_file(dentry, *data).ok()? {
                // A lookup of it may be on its way.
                None => {}
                Some((_, Stale::Nothing)) => return None,
                Some((node, Stale::Attributes)) => {
                    return self.run(Task::InvalidateAttributes(node));
                }
                Some((node, Stale::Data)) => return self.run(Task::InvalidateData(node)),
                Some((_, Stale::Undecided)) => {
                    self.queue.push(task);
                    return None;
                }
            },
            Task::CheckDirectory(node) => {
                return self
                    .has_directory_changed(*node)
                    .then(|| self.run(Task::InvalidateAttributes(*node)))?;
            }
            Task::CheckOpenFiles => {
                for handle in self.handles.all() {
                    if handle.file().follow() != Ok(false) {
                        self.kernel().invalidate_data(handle.node);
                    }
                }
            }
            Task::ReleaseDisks(mark) => {
                self.is_release_due.store(false, SeqCst);
                if self.release_disks(*mark) {
                    self.release_disks_when_idle();
                }
                return None;
            }
            Task::ExpireRetries => self.retries.lock().expire(Instant::now()),
            Task::ForgetLinkSearch => {
                self.known_links.forget_search();
                sys::memory::trim();
            }
            Task::TrimMemory => {
                sys::memory::trim();
                return None;
            }
            Task::After(..) => {}
        }
        Some(task)
    }

    fn is_opening(&self, node: u64) -> bool {
        let now = Instant::now();
        let is_new =
            |handle: &Arc<Handle>| !handle.is_write_only() && is_opening(handle.opened, now);
        self.nodes.lock().handles(node).iter().any(is_new)
    }

    /// The node at a dentry, and what an event for it has made stale. `None` if the kernel knows none.
    fn check_file(&self, dentry: &Dentry, data: bool) -> Result<Option<(u64, Stale)>> {
        let scope = Scope::dentry(dentry.parent, &dentry.name);
        let Some(guard) = self.path_locks.try_lock([scope; 2], false, &self.nodes) else {
            return Ok(Some((dentry.parent, Stale::Undecided)));
        };
        let child = self.dir(&guard, dentry.parent)?.dir.child(&dentry.name)?;
        let stat = || -> Result<_> { Ok(self.find(&child)?.ok_or(Errno::NOENT)?.stat) };
        let mut now = stat()?;
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&now.identity) else { return Ok(None) };
        let since = nodes.get(node)?.cache.changes();
        if nodes.handles(node).iter().any(|handle| handle.is_read_write()) {
            // The version must be read after the count of the session's own changes.
            now = MutexGuard::unlocked(&mut nodes, stat)?;
        }
        // Pages of a file that nobody has open are checked at its next open.
        let is_read = nodes.handles(node).iter().any(|handle| !handle.is_write_only());
        // On the system connection only a read is judged, so a new mode must lead to one too.
        let data = self.kind.is_system() || (data && is_read);
        Ok(Some((node, nodes.get_mut(node)?.cache.event(now.version(), since, data))))
    }

    fn has_directory_changed(&self, node: u64) -> bool {
        let Some(cached) = self.dirs.get(node) else { return true };
        let stat = self.store.stat_dir(&cached.dir, &self.session.policy()).ok();
        if stat.is_none_or(|stat| stat.permissions != cached.dir.permissions()) {
            // Whether every user may read what is below was noted when those were opened.
            self.dirs.remove_below(cached.dir.path());
            if self.kind.is_system() {
                self.queue.push(Task::InvalidateTree(node));
            }
        }
        let nodes = self.nodes.lock();
        nodes
            .get(node)
            .is_ok_and(|known| stat.is_none_or(|stat| !known.cache.has_attributes(stat.version())))
    }

    /// Without `FUSE_HAS_EXPIRE_ONLY` a directory's dentry is left to its short TTL, because
    /// invalidating it would detach the mounts below it and break the working directories in it.
    pub(in crate::enforce::vfs) fn expire(&self, dentry: &Dentry, is_dir: bool) {
        if !is_dir
            || self.kernel().can_expire()
            || self.negative.remove(dentry.parent, &dentry.name)
        {
            self.kernel().expire_dentry(dentry.parent, &dentry.name);
        }
    }

    pub(super) fn expire_negative(&self) {
        self.negative.take_all().for_each(|dentry| self.expire(&dentry, false));
    }

    pub(super) fn invalidate_tree(&self, top: u64) {
        let type_of = |node| self.nodes.lock().get(node).map(|node| node.file_type);
        let mut below = self.nodes.lock().below(top);
        // Dentries go first, since they are quick and decide what an open finds.
        for &node in &below {
            let dentries: Vec<_> = self.nodes.lock().dentries(node).cloned().collect();
            let is_dir = type_of(node) == Ok(FileType::Directory);
            dentries.iter().for_each(|dentry| self.expire(dentry, is_dir));
        }
        below.sort_by_cached_key(|&node| type_of(node) == Ok(FileType::RegularFile));
        below.into_iter().for_each(|node| self.kernel().invalidate_data(node));
    }

    /// Stops using the directories that a mount has covered or an unmount has taken away. A request
    /// that changes anything calls this first, so that nothing is written beneath a mount.
    pub(in crate::enforce::vfs) fn follow_mounts(&self) {
        self.mounts.refresh(|point| {
            let Some(root) = self.dirs.get(ROOT) else { return };
            let Ok(relative) = point.strip_prefix(root.dir.path()) else { return };
            self.dirs.remove_below(point);
            let covered = self.nodes.lock().at_path(relative.iter());
            covered.into_iter().for_each(|node| self.queue.push(Task::InvalidateTree(node)));
        });
    }

    /// Call it after caching a directory that keeps a disk busy.
    pub(in crate::enforce::vfs) fn release_disks_when_idle(&self) {
        if !self.is_release_due.swap(true, SeqCst) {
            self.queue.push(Task::ReleaseDisks(self.dirs.mark()).after(DISK_IDLE_TIMEOUT));
        }
    }

    /// Says whether a disk is still in use. A live run's own disk stays open, so that its working
    /// directory can follow a move.
    pub(super) fn release_disks(&self, mark: u64) -> bool {
        let workdirs = self.consult(|monitor| monitor.run.unwrap_or_default().to_vec());
        self.dirs.release_disks(mark, &workdirs)
    }
}
