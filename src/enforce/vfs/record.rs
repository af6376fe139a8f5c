//! Telling the activity record what a permit was used for.
//!
//! The kernel caches pages, but every open reaches the server, and so does every read of bytes that it has
//! not had. So a read is recorded at the open, and again at a read that finds the file's names or the
//! session changed. A run's system connection is told of no open, so there a file is recorded when its
//! pages are first read. Reads and writes are recorded before they happen. Other changes are recorded
//! once they have succeeded, before the caller hears of that.

use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::FixedState;
use rustix::fs::OFlags;

use super::store::{
    Change, Changes, CopyUp, Deposit, EntryStat, File, FilePaths, Link, List, Make, Open, Read,
    ReadStream, Remove, Rename, Write, WriteStream,
};
use crate::decide::monitor::{Links, Place, has_placeholder};
use crate::enforce::activity::{self, How, Kind, Touch};
use crate::enforce::session::Permit;

/// scripts/bench-activity.sh builds a binary without the record, to measure what it costs.
const IS_LEFT_OUT: bool = option_env!("TAINTFS_BUILD_WITHOUT_RECORD").is_some();

fn directory_if(is_dir: bool) -> How {
    if is_dir { How::DIRECTORY } else { How::empty() }
}

impl<A> Permit<'_, A> {
    pub(super) fn record_read(&self, links: Links) {
        self.record_read_as(links, false);
    }

    fn record_read_as(&self, links: Links, is_repeat: bool) {
        if IS_LEFT_OUT {
            return;
        }
        let Some(label) = self.monitor().label_of_read(links) else { return };
        let Place { path, upper, is_dir, .. } = links.place;
        let kind = if upper { Kind::PrivateRead } else { Kind::Read };
        let (path, how) = (links.last_seen.unwrap_or(path), directory_if(is_dir));
        self.record(Touch { kind, path, label: Some(label), how, is_repeat });
    }

    fn record_change(&self, place: Place, how: How, is_repeat: bool) {
        if IS_LEFT_OUT {
            return;
        }
        let monitor = self.monitor();
        let real = Place { upper: false, ..place };
        let kind = match place.upper {
            false => Kind::Change,
            true if monitor.is_held_change(real) && !has_placeholder(monitor.policy, real) => {
                Kind::HeldChange
            }
            true => Kind::PrivateChange,
        };
        let (label, how) = (Some(monitor.label_of_place(place)), how | directory_if(place.is_dir));
        self.record(Touch { kind, path: place.path, label, how, is_repeat });
    }

    /// A change in place shows under every name.
    fn record_change_in_place(&self, paths: &FilePaths, how: How, is_repeat: bool) {
        for place in paths.links().places().skip(paths.is_deleted().into()) {
            self.record_change(place, how, is_repeat);
        }
    }

    /// For a request on an open file: `None` if the last one said it all, else whether only the time is new.
    fn news(&self, last: &AtomicU64, paths: &FilePaths) -> Option<bool> {
        const TIME: u64 = 0xffff;
        if IS_LEFT_OUT {
            return None;
        }
        let names = (paths.path().as_os_str().as_bytes(), &paths.others);
        let now = FixedState::default().hash_one((names, self.conditions())) & !TIME
            | activity::now() & TIME;
        let difference = last.load(Relaxed) ^ now;
        (difference != 0).then_some(difference <= TIME).inspect(|_| last.store(now, Relaxed))
    }

    fn record_reading(&self, file: &File, paths: &FilePaths) {
        if let Some(is_repeat) = self.news(&file.recorded.read, paths) {
            self.record_read_as(paths.links(), is_repeat);
        }
    }
}

impl Permit<'_, Open<'_>> {
    pub(super) fn record_open(&self, file: &File) {
        if self.flags.contains(OFlags::TRUNC) {
            self.record_change_in_place(&self.object.paths, How::TRUNCATED, false);
        } else if self.flags & OFlags::ACCMODE != OFlags::WRONLY {
            self.record_reading(file, &self.object.paths);
        }
    }
}

impl Permit<'_, CopyUp<'_>> {
    pub(super) fn record_use(&self) {
        if self.reads_original {
            self.record_read(self.original.paths.links());
        }
    }
}

impl Permit<'_, Read<'_>> {
    pub(super) fn record_use(&self) {
        self.record_reading(self.file, self.paths);
    }
}

impl Permit<'_, List<'_>> {
    pub(super) fn record_use(&self, offset: u64) {
        let links =
            Links { place: self.0.place(), last_seen: None, others: &[], incomplete: false };
        self.record_read_as(links, offset > 0);
    }
}

impl Permit<'_, Write<'_>> {
    /// A staged file is recorded when it is deposited.
    pub(super) fn record_use(&self) {
        if self.file.staged.is_none()
            && let Some(is_repeat) = self.news(&self.file.recorded.written, self.paths)
        {
            self.record_change_in_place(self.paths, How::WRITTEN, is_repeat);
        }
    }
}

impl Permit<'_, Change<'_>> {
    /// `None` is a change of extended attributes.
    pub(super) fn record_use(&self, changes: Option<&Changes>) {
        let how = match changes {
            Some(Changes { size: Some(_), .. }) => How::TRUNCATED,
            Some(Changes { mode: Some(_), .. }) => How::MODE,
            _ => How::ATTRIBUTES,
        };
        if self.goes_to_upper(&self.monitor()) {
            self.record_change(Place { upper: true, ..self.object.paths.place() }, how, false);
        } else {
            self.record_change_in_place(&self.object.paths, how, false);
        }
    }
}

impl Permit<'_, Make<'_>> {
    pub(super) fn record_use(&self, made: &EntryStat) {
        self.record_change(self.child.place(made), How::CREATED | How::NEW, false);
    }
}

impl Permit<'_, Link<'_>> {
    pub(super) fn record_use(&self) {
        let place = Place { path: self.to.path(), ..self.object.paths.place() };
        self.record_change(place, How::LINKED | How::NEW, false);
    }
}

impl Permit<'_, Remove<'_>> {
    /// `how` says why the name went.
    pub(super) fn record_use(&self, how: How) {
        let place = self.child.place(&self.found);
        let upper = place.upper || !self.monitor().removes_really(place);
        self.record_change(Place { upper, ..place }, how | How::GONE, false);
    }
}

impl Permit<'_, Rename<'_>> {
    pub(super) fn record_use(&self) {
        let (from, to) = match (self.exchanged(), self.target) {
            (Some(_), _) => (How::RENAMED, How::RENAMED),
            (_, Some(_)) => (How::RENAMED_AWAY | How::GONE, How::RENAMED_HERE),
            (_, None) => (How::RENAMED_AWAY | How::GONE, How::RENAMED_HERE | How::NEW),
        };
        let place = self.from.place(&self.source);
        self.record_change(place, from, false);
        self.record_change(Place { path: self.to.path(), ..place }, to, false);
    }
}

impl Permit<'_, Deposit<'_>> {
    pub(super) fn record_use(&self, how: How) {
        for upper in self.plan.layers() {
            self.record_change(Place { upper, ..Place::real(self.child.path()) }, how, false);
        }
    }
}

impl Permit<'_, ReadStream<'_>> {
    pub(super) fn record_use(&self) {
        let Some(is_repeat) = self.news(&self.file.recorded.read, self.paths) else { return };
        if self.monitor().is_owners_input(self.paths.links()) {
            let (path, how) = (self.paths.path(), How::empty());
            self.record(Touch { kind: Kind::Read, path, label: None, how, is_repeat });
        } else {
            self.record_read_as(self.paths.links(), is_repeat);
        }
    }
}

impl Permit<'_, WriteStream<'_>> {
    pub(super) fn record_use(&self, file: &File) {
        let Some(is_repeat) = self.news(&file.recorded.written, self.paths) else { return };
        let monitor = self.monitor();
        for place in self.paths.links().places() {
            let label = (!monitor.is_owners_stream(place)).then(|| monitor.label_of_place(place));
            let (path, how) = (place.path, How::WRITTEN);
            self.record(Touch { kind: Kind::Change, path, label, how, is_repeat });
        }
    }
}
