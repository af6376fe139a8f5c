//! What the kernel has cached of one file, and when that must be invalidated.
//!
//! A version is a hash of a file's size, link count and times. inotify reports the session's own
//! writes like any others, though the kernel has already put those in its pages. So this also follows
//! the version that the session's own changes lead to.

use std::time::{Duration, Instant};

/// An invalidation makes the kernel discard the size in a `GETATTR` reply that is on its way, and the
/// first read after an open depends on that size. No request shows that such a read is over, because
/// it may be served from the cache. So invalidations wait for this long after an open.
const OPEN_GRACE: Duration = Duration::from_millis(30);

pub fn is_opening(opened: Instant, now: Instant) -> bool {
    now.saturating_duration_since(opened) < OPEN_GRACE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    ReadWrite,
    /// Such a handle bypasses the page cache.
    WriteOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pages {
    Empty,
    /// They hold the file as it was at this version.
    Valid(u64),
    Unknown,
}

/// Who has changed the file since its last inotify event was handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Writer {
    Nobody,
    Session,
    Outsider,
}

/// What must be done for an open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenPlan {
    /// Reply with `FOPEN_KEEP_CACHE`.
    pub keep_pages: bool,
    pub invalidate_attributes: bool,
    /// Send the contents with `FUSE_NOTIFY_STORE`, then call [`PageCache::unlock`].
    pub fill: bool,
    /// The kernel will get its pages afresh. See [`PageCache::reloaded`].
    pub reload: Option<Reload>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reload {
    version: u64,
    changes: ChangeCount,
}

/// Tells whether the session has changed the file between two moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeCount(u32);

/// What an inotify event has made stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stale {
    Nothing,
    Attributes,
    Data,
    /// The version was read during one of the session's own changes. Ask again.
    Undecided,
}

pub struct PageCache {
    pages: Pages,
    /// The version of the attributes that the kernel was last sent.
    attributes: u64,
    /// The version that the file has unless something outside has changed it.
    expected: u64,
    /// The versions that the session's last two changes led to, the latest first.
    written: [u64; 2],
    writer: Writer,
    changes: ChangeCount,
    /// One thread is filling the pages or changing the file. No other may, nor open it.
    locked: bool,
}

impl PageCache {
    pub fn new(version: u64) -> Self {
        Self {
            pages: Pages::Empty,
            attributes: version,
            expected: version,
            written: [0; 2],
            writer: Writer::Nobody,
            changes: ChangeCount(0),
            locked: false,
        }
    }

    pub fn attributes_sent(&mut self, version: u64) {
        self.attributes = version;
    }

    pub fn has_attributes(&self, version: u64) -> bool {
        self.attributes == version
    }

    pub fn has_pages(&self, version: u64) -> bool {
        self.pages == Pages::Valid(version)
    }

    pub fn is_locked(&self) -> bool {
        self.locked
    }

    pub fn changes(&self) -> ChangeCount {
        self.changes
    }

    /// `can_fill` says that the file is small, and that no request on it can be under way.
    pub fn open(&mut self, version: u64, access: Access, can_fill: bool) -> OpenPlan {
        let invalidate_attributes = !self.has_attributes(version);
        let keep = OpenPlan { keep_pages: true, invalidate_attributes, fill: false, reload: None };
        if access != Access::Read {
            // The open may have made or truncated the file.
            self.note_written(version);
        }
        if access == Access::WriteOnly {
            return keep;
        }
        (self.expected, self.writer) = (version, Writer::Nobody);
        if self.has_pages(version) {
            return keep;
        }
        let is_empty = self.pages == Pages::Empty;
        let fill = is_empty && can_fill && access == Access::Read;
        // Until the kernel has dropped the old pages, another open must not keep them.
        (self.pages, self.locked) = (Pages::Unknown, fill);
        let reload = Some(Reload { version, changes: self.changes });
        OpenPlan { keep_pages: is_empty, fill, reload, ..keep }
    }

    /// The kernel has dropped the pages from before that open. Call this only if every later change to
    /// the file is sure to change its version.
    pub fn reloaded(&mut self, reload: Reload) {
        if reload.changes == self.changes {
            self.pages = Pages::Valid(reload.version);
        }
    }

    /// The pages may differ from the file, so the next open must drop them.
    pub fn distrust(&mut self) {
        self.pages = Pages::Unknown;
        self.count_change();
    }

    /// The session begins a change that the kernel makes to its pages too. [`Self::unlock`] ends it.
    /// Gives the version that the file has unless something outside has changed it.
    pub fn lock_for_change(&mut self) -> u64 {
        self.locked = true;
        self.count_change();
        self.expected
    }

    pub fn unlock(&mut self) {
        self.locked = false;
    }

    /// The session's own change took the file from one version to another.
    pub fn changed_by_session(&mut self, before: u64, after: u64) {
        let alone = self.expected == before && self.writer != Writer::Outsider;
        self.writer = if alone { Writer::Session } else { Writer::Outsider };
        self.expected = after;
        self.note_written(after);
        self.count_change();
    }

    /// Judges an inotify event. `version` was read after [`Self::changes`] gave `since`. `check_data`
    /// says that the event was for the contents, and that a handle can read them from the cache.
    pub fn event(&mut self, version: u64, since: ChangeCount, check_data: bool) -> Stale {
        let overlaps = self.locked || since != self.changes;
        if overlaps && !(check_data && self.writer == Writer::Outsider) {
            return Stale::Undecided;
        }
        if check_data {
            let writer = std::mem::replace(&mut self.writer, Writer::Nobody);
            let by_session = writer == Writer::Session && self.expected == version;
            if !by_session && !self.has_pages(version) {
                self.expected = if overlaps { self.expected } else { version };
                return Stale::Data;
            }
        }
        if self.has_attributes(version) { Stale::Nothing } else { Stale::Attributes }
    }

    /// Whether the session gave the file this version, or is changing it now.
    pub fn is_sessions_work(&self, version: u64) -> bool {
        (self.locked && self.written[0] != 0) || self.written.contains(&version)
    }

    /// The session has made the file, or changed it.
    pub fn note_written(&mut self, version: u64) {
        self.written = [version, self.written[0]];
    }

    fn count_change(&mut self) {
        self.changes.0 = self.changes.0.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Read, ReadWrite, WriteOnly};
    use super::*;

    /// A cache whose pages hold version 1.
    fn warm() -> PageCache {
        let mut cache = PageCache::new(1);
        let reload = cache.open(1, Read, false).reload.unwrap();
        cache.reloaded(reload);
        cache
    }

    fn write(cache: &mut PageCache, before: u64, after: u64) {
        cache.lock_for_change();
        cache.changed_by_session(before, after);
        cache.unlock();
    }

    #[test]
    fn an_open_keeps_only_pages_of_the_present_version() {
        let distrusted = || {
            let mut cache = warm();
            cache.distrust();
            cache
        };
        // Keep the pages, invalidate the attributes, fill.
        for (row, (mut cache, version, access, expected)) in [
            (PageCache::new(1), 1, Read, (true, false, true)),
            (PageCache::new(1), 1, ReadWrite, (true, false, false)),
            (PageCache::new(1), 2, Read, (true, true, true)),
            (warm(), 1, Read, (true, false, false)),
            (warm(), 2, Read, (false, true, false)),
            (warm(), 2, WriteOnly, (true, true, false)),
            (distrusted(), 1, Read, (false, false, false)),
        ]
        .into_iter()
        .enumerate()
        {
            let plan = cache.open(version, access, true);
            assert_eq!(
                (plan.keep_pages, plan.invalidate_attributes, plan.fill),
                expected,
                "row {row}"
            );
            assert_eq!(cache.is_locked(), plan.fill, "row {row}");
        }
    }

    #[test]
    fn pages_count_as_valid_only_once_the_kernel_has_dropped_the_old_ones() {
        let mut cache = warm();
        let reload = cache.open(2, Read, false).reload.unwrap();
        assert!(!cache.open(2, Read, false).keep_pages);
        cache.reloaded(reload);
        assert!(cache.open(2, Read, false).keep_pages);
    }

    #[test]
    fn a_refused_write_outweighs_an_open_that_was_under_way() {
        let mut cache = warm();
        let reload = cache.open(2, Read, false).reload.unwrap();
        cache.distrust();
        cache.reloaded(reload);
        assert!(!cache.has_pages(2));
    }

    #[test]
    fn an_event_invalidates_data_unless_only_the_session_wrote() {
        let rows: [(&[_], _, _, _); 7] = [
            (&[], 1, true, Stale::Nothing),
            (&[], 2, true, Stale::Data),
            (&[], 2, false, Stale::Attributes),
            (&[(1, 2), (2, 3)], 3, true, Stale::Attributes),
            (&[(1, 2)], 3, true, Stale::Data),
            (&[(2, 3)], 3, true, Stale::Data),
            (&[(1, 2), (3, 4), (4, 5)], 5, true, Stale::Data),
        ];
        for (writes, version, check_data, expected) in rows {
            let mut cache = warm();
            writes.iter().for_each(|&(before, after)| write(&mut cache, before, after));
            assert_eq!(cache.event(version, cache.changes(), check_data), expected, "{writes:?}");
        }
    }

    #[test]
    fn a_stream_of_the_sessions_writes_defers_an_event_but_hides_no_outside_write() {
        let mut cache = warm();
        let since = cache.changes();
        write(&mut cache, 1, 2);
        assert_eq!(cache.event(1, since, true), Stale::Undecided);
        write(&mut cache, 3, 4);
        cache.lock_for_change();
        assert_eq!(cache.event(4, since, true), Stale::Data);
    }

    #[test]
    fn the_grace_after_an_open_ends() {
        let opened = Instant::now();
        assert!(is_opening(opened, opened + OPEN_GRACE / 2));
        assert!(!is_opening(opened, opened + OPEN_GRACE));
    }
}
