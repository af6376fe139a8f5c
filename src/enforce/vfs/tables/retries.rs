//! Which threads are in the kernel's second try of a system call.
//!
//! After `ESTALE` the kernel looks the whole path up again and retries, once. The second try must not
//! fail in the same way, but no request says that it is one. Nor does any say that a call such as `stat`
//! has ended, so a retry that no open ends is ended by time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long after `ESTALE` a thread's requests count as its second try.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(1);
/// The kernel repeats a lookup whose reply it could not use within this time.
const REPEAT_TIMEOUT: Duration = Duration::from_millis(20);
/// Each may pin a descriptor.
const MAX_THREADS: usize = 32;

struct Retry<Pin> {
    thread: u32,
    since: Instant,
    /// What its last lookup found. The next request gets this even if it has been replaced by then.
    pin: Option<(u64, Pin)>,
}

/// How to answer the lookup of a directory that the kernel knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectoryReply {
    Same,
    /// The same node, whose dentry the kernel must move. Call [`Retries::sent_moved_directory`].
    Moved,
    /// The kernel cannot move a dentry to another parent in the middle of a rename. This is its last
    /// try, so it gets a node that has no dentry yet.
    Fresh,
}

pub struct Retries<Pin> {
    retries: VecDeque<Retry<Pin>>,
    /// Which thread was sent which moved directory, and when.
    moved: Vec<(u32, u64, Instant)>,
}

impl<Pin> Default for Retries<Pin> {
    fn default() -> Self {
        Self { retries: VecDeque::new(), moved: Vec::new() }
    }
}

impl<Pin: Clone> Retries<Pin> {
    /// The thread's request has failed with `ESTALE`.
    pub fn begin(&mut self, thread: u32, now: Instant) {
        self.end(thread);
        self.retries.truncate(MAX_THREADS - 1);
        self.retries.push_front(Retry { thread, since: now, pin: None });
    }

    pub fn end(&mut self, thread: u32) {
        self.retries.retain(|retry| retry.thread != thread);
    }

    pub fn expire(&mut self, now: Instant) {
        self.retries.retain(|retry| now.saturating_duration_since(retry.since) < RETRY_TIMEOUT);
    }

    pub fn is_retrying(&mut self, thread: u32, now: Instant) -> bool {
        self.of(thread, now).is_some()
    }

    pub fn pin(&mut self, thread: u32, node: u64, pin: Pin, now: Instant) {
        if let Some(retry) = self.of(thread, now) {
            retry.pin = Some((node, pin));
        }
    }

    pub fn pinned(&mut self, thread: u32, node: u64, now: Instant) -> Option<Pin> {
        let (pinned, pin) = self.of(thread, now)?.pin.as_ref()?;
        (*pinned == node).then(|| pin.clone())
    }

    /// `has_moved` says that the node's dentry is in another parent.
    pub fn directory_lookup(
        &mut self,
        thread: u32,
        node: u64,
        has_moved: bool,
        now: Instant,
    ) -> DirectoryReply {
        self.moved.retain(|(.., sent)| now.saturating_duration_since(*sent) < REPEAT_TIMEOUT);
        if self.moved.iter().any(|&(asker, moved, _)| (asker, moved) == (thread, node)) {
            // The rename's other end may have moved too.
            self.begin(thread, now);
            return DirectoryReply::Fresh;
        }
        match has_moved {
            true if self.is_retrying(thread, now) => DirectoryReply::Fresh,
            true => DirectoryReply::Moved,
            false => DirectoryReply::Same,
        }
    }

    pub fn sent_moved_directory(&mut self, thread: u32, node: u64, now: Instant) {
        self.moved.push((thread, node, now));
    }

    fn of(&mut self, thread: u32, now: Instant) -> Option<&mut Retry<Pin>> {
        self.expire(now);
        self.retries.iter_mut().find(|retry| retry.thread == thread)
    }
}

#[cfg(test)]
mod tests {
    use super::DirectoryReply::{Fresh, Moved, Same};
    use super::*;

    #[test]
    fn a_retry_belongs_to_one_thread_and_ends_by_an_open_or_by_time() {
        let start = Instant::now();
        for (thread, ended, later, expected) in [
            (1, false, Duration::ZERO, true),
            (1, false, RETRY_TIMEOUT / 2, true),
            (1, false, RETRY_TIMEOUT, false),
            (1, true, Duration::ZERO, false),
            (2, false, Duration::ZERO, false),
        ] {
            let mut retries = Retries::default();
            retries.begin(1, start);
            retries.pin(1, 7, "file", start);
            if ended {
                retries.end(1);
            }
            assert_eq!(retries.is_retrying(thread, start + later), expected);
            assert_eq!(retries.pinned(thread, 7, start + later), expected.then_some("file"));
            assert_eq!(retries.pinned(thread, 8, start + later), None);
        }
    }

    #[test]
    fn the_oldest_retry_makes_room() {
        let (mut retries, now) = (Retries::<()>::default(), Instant::now());
        (0..=MAX_THREADS as u32).for_each(|thread| retries.begin(thread, now));
        assert_eq!([0, 1].map(|thread| retries.is_retrying(thread, now)), [false, true]);
    }

    #[test]
    fn a_moved_directory_gets_a_new_node_only_on_the_last_try() {
        let start = Instant::now();
        for (thread, node, has_moved, later, expected) in [
            (1, 7, false, Duration::ZERO, Fresh),
            (1, 7, false, REPEAT_TIMEOUT, Same),
            (2, 7, false, Duration::ZERO, Same),
            (1, 8, true, Duration::ZERO, Moved),
            (3, 8, true, Duration::ZERO, Fresh),
            (3, 8, false, Duration::ZERO, Same),
        ] {
            let mut retries = Retries::<()>::default();
            retries.sent_moved_directory(1, 7, start);
            retries.begin(3, start);
            assert_eq!(retries.directory_lookup(thread, node, has_moved, start + later), expected);
        }
    }
}
