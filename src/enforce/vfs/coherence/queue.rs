//! The work that requests and events leave to the coherence thread.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::enforce::vfs::tables::Dentry;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// Expire a dentry. `is_dir` says that it may be a directory's.
    Expire {
        dentry: Dentry,
        is_dir: bool,
    },
    /// Expire every negative dentry.
    ExpireNegative,
    InvalidateAttributes(u64),
    /// Invalidate a file's pages, a symlink's target or a directory's listing, and the attributes.
    InvalidateData(u64),
    /// Invalidate all that the kernel has of a node and of those below it.
    InvalidateTree(u64),
    /// The file at this dentry has new attributes, or new data too, perhaps from the session itself.
    CheckFile {
        dentry: Dentry,
        data: bool,
    },
    /// A watched directory has new attributes.
    CheckDirectory(u64),
    /// An open file may have been moved or removed.
    CheckOpenFiles,
    /// Close the directories on disks that have not been used since this mark of the directory cache.
    ReleaseDisks(u64),
    /// Close the descriptors of retries that have timed out.
    ExpireRetries,
    ForgetLinkSearch,
    TrimMemory,
    After(Duration, Box<Task>),
}

impl Task {
    pub fn after(self, delay: Duration) -> Self {
        Self::After(delay, Box::new(self))
    }
}

pub struct Queue {
    /// `None` once the connection has ended.
    tasks: Mutex<Option<HashSet<Task>>>,
    wake: OwnedFd,
}

impl Queue {
    pub fn new() -> rustix::io::Result<Self> {
        let wake = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { tasks: Mutex::new(Some(HashSet::default())), wake })
    }

    pub fn push(&self, task: Task) {
        if let Some(tasks) = &mut *self.tasks.lock() {
            if tasks.is_empty() {
                self.wake();
            }
            tasks.insert(task);
        }
    }

    pub fn close(&self) {
        *self.tasks.lock() = None;
        self.wake();
    }

    /// It is readable when there is work.
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }

    /// `None` once the queue is closed.
    pub(super) fn take(&self) -> Option<HashSet<Task>> {
        let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        self.tasks.lock().as_mut().map(std::mem::take)
    }

    fn wake(&self) {
        // It fails only when the counter is full, which wakes the thread as well.
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }
}
