//! The changes that inotify has reported and the run's watchers have yet to hear of.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use rustix::fs::inotify::ReadFlags;

use crate::enforce::vfs::tables::Dentry;

/// As many as the kernel queues for one inotify instance by default.
const MAX_CHANGES: usize = 16_384;
/// How long a rename's first event waits for its second. The kernel can switch threads between the two, and
/// sends no second one for a move to a directory that is not watched.
const RENAME_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Edit {
    Data,
    Attributes,
    Close,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Edited(Dentry, Edit),
    /// `by_move` says that the other end of a rename is not known.
    Appeared {
        at: Dentry,
        is_dir: bool,
        by_move: bool,
    },
    Vanished {
        at: Dentry,
        is_dir: bool,
        by_move: bool,
    },
    Moved {
        from: Dentry,
        to: Dentry,
        is_dir: bool,
    },
}

/// Changes in the order in which they were made.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) changes: Vec<Change>,
    /// The directories that had changes for which there was no room.
    pub(super) overflowed: HashSet<u64>,
    /// The edits in `changes` since the last change to their name.
    edits: HashSet<(Dentry, Edit)>,
    /// The index of each rename's first half, by its inotify cookie.
    moves: HashMap<u32, usize>,
}

impl Batch {
    fn add(&mut self, at: Dentry, flags: ReadFlags, cookie: u32) {
        if self.changes.len() >= MAX_CHANGES {
            self.overflowed.insert(at.parent);
            return;
        }
        let edits = [
            (ReadFlags::MODIFY, Edit::Data),
            (ReadFlags::ATTRIB, Edit::Attributes),
            (ReadFlags::CLOSE_WRITE, Edit::Close),
        ];
        if flags.intersects(ReadFlags::MODIFY | ReadFlags::ATTRIB | ReadFlags::CLOSE_WRITE) {
            for (_, edit) in edits.into_iter().filter(|(flag, _)| flags.contains(*flag)) {
                if self.edits.insert((at.clone(), edit)) {
                    self.changes.push(Change::Edited(at.clone(), edit));
                }
            }
            return;
        }
        for (_, edit) in edits {
            self.edits.remove(&(at.clone(), edit));
        }
        let is_dir = flags.contains(ReadFlags::ISDIR);
        let by_move = flags.intersects(ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO);
        if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            self.moves.extend(by_move.then_some((cookie, self.changes.len())));
            self.changes.push(Change::Vanished { at, is_dir, by_move });
        } else if let Some(index) = self.moves.remove(&cookie)
            && let Some(first) = self.changes.get_mut(index)
            && let Change::Vanished { at: from, .. } = first
        {
            *first = Change::Moved { from: from.clone(), to: at, is_dir };
        } else {
            self.changes.push(Change::Appeared { at, is_dir, by_move });
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    /// `None` unless a helper is there to replay it.
    batch: Mutex<Option<Batch>>,
    filled: Condvar,
}

impl Backlog {
    pub(super) fn open(&self) {
        *self.batch.lock() = Some(Batch::default());
    }

    pub fn close(&self) {
        *self.batch.lock() = None;
        self.filled.notify_one();
    }

    /// Call it once the kernel's caches are invalidated, so that a watcher finds what it has heard of.
    pub fn extend(&self, events: Vec<(Dentry, ReadFlags, u32)>) {
        if !events.is_empty()
            && let Some(batch) = &mut *self.batch.lock()
        {
            events.into_iter().for_each(|(at, flags, cookie)| batch.add(at, flags, cookie));
            self.filled.notify_one();
        }
    }

    /// Waits for a change. `None` once it is closed.
    pub(super) fn take(&self) -> Option<Batch> {
        let mut batch = self.batch.lock();
        while batch.as_ref()?.changes.is_empty() {
            self.filled.wait(&mut batch);
        }
        let is_split = |it: &mut Option<Batch>| it.as_ref().is_some_and(|it| !it.moves.is_empty());
        self.filled.wait_while_for(&mut batch, is_split, RENAME_TIMEOUT);
        batch.as_mut().map(std::mem::take)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(name: &str) -> Dentry {
        Dentry::new(7, name.as_ref())
    }

    #[test]
    fn writes_are_merged_until_their_name_changes_and_a_rename_is_paired() {
        let mut batch = Batch::default();
        for (name, flags, cookie) in [
            ("a", ReadFlags::MODIFY, 0),
            ("a", ReadFlags::MODIFY, 0),
            ("b", ReadFlags::MOVED_FROM, 9),
            ("a", ReadFlags::MOVED_TO, 9),
            ("a", ReadFlags::MODIFY, 0),
        ] {
            batch.add(at(name), flags, cookie);
        }
        let write = Change::Edited(at("a"), Edit::Data);
        let rename = Change::Moved { from: at("b"), to: at("a"), is_dir: false };
        assert_eq!(batch.changes, [write.clone(), rename, write]);
    }

    #[test]
    fn past_the_limit_only_the_directory_is_remembered() {
        let mut batch = Batch::default();
        (0..2 * MAX_CHANGES).for_each(|n| batch.add(at(&n.to_string()), ReadFlags::CREATE, 0));
        assert_eq!((batch.changes.len(), Vec::from_iter(batch.overflowed)), (MAX_CHANGES, vec![7]));
    }
}
