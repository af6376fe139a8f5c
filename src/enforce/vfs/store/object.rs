//! The file or directory that a request names.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::position::{self, Position};
use super::{ChildPath, Dir, EntryStat, File, FilePaths, Result, Stat, Store};
use crate::enforce::state::Disk;

pub struct Object {
    pub(super) source: Source,
    pub stat: Stat,
    pub paths: FilePaths,
}

pub(super) enum Source {
    /// Found a moment ago. Opening it checks that it is still there.
    ChildPath(ChildPath, EntryStat),
    File(Arc<File>),
    Dir(Arc<Dir>),
}

impl Object {
    pub fn at(child: ChildPath, found: EntryStat) -> Self {
        Self {
            stat: found.stat,
            paths: child.paths(&found),
            source: Source::ChildPath(child, found),
        }
    }

    pub fn of_file(file: Arc<File>, stat: Stat, paths: FilePaths) -> Self {
        Self { stat, paths, source: Source::File(file) }
    }

    pub fn directory(dir: Arc<Dir>, stat: Stat) -> Self {
        let position = Arc::new(Position::at(&dir.path));
        Self { stat, paths: FilePaths::at(position, dir.place(), &stat), source: Source::Dir(dir) }
    }

    /// Where it was found, unless only a descriptor leads to it.
    pub fn child(&self) -> Option<&ChildPath> {
        match &self.source {
            Source::ChildPath(child, _) => Some(child),
            _ => None,
        }
    }

    pub fn disk(&self) -> Disk {
        match &self.source {
            Source::ChildPath(child, _) => child.disk(),
            Source::File(file) => file.disk(),
            Source::Dir(dir) => dir.disk(),
        }
    }

    /// Opens a regular file.
    pub(super) fn open(&self, store: &Store, flags: OFlags) -> Result<File> {
        if self.stat.file_type != FileType::RegularFile {
            return Err(Errno::STALE);
        }
        let (fd, found, volume) = match &self.source {
            Source::ChildPath(child, found) => {
                (store.open_found(child, found, flags)?, *found, child.volume(found))
            }
            Source::File(file) => {
                (position::reopen(file.fd.as_fd(), flags)?, file.found, file.volume)
            }
            Source::Dir(_) => return Err(Errno::ISDIR),
        };
        Ok(File::new(fd, EntryStat { stat: self.stat, ..found }, volume, &self.paths)
            .opened_with(flags))
    }

    /// Calls `fetch` with a descriptor of the object. Gives `None` if the object is no longer where it
    /// was judged. That is checked last, because it may have been moved up and filled at any time.
    pub(super) fn fetch_in_place<T>(
        &self,
        store: &Store,
        fetch: impl FnOnce(BorrowedFd) -> Result<T>,
    ) -> Result<Option<T>> {
        self.with_fd(store, false, |fd| {
            let fetched = fetch(fd)?;
            let cannot_move = self.paths.place().upper || self.paths.is_deleted();
            Ok((cannot_move || position::moved(fd, self.paths.path())?.is_none())
                .then_some(fetched))
        })
    }

    /// Calls `act` with a descriptor of the object, which may be `O_PATH`. For a directory, `upper`
    /// picks its part in the upper layer.
    pub(super) fn with_fd<T>(
        &self,
        store: &Store,
        upper: bool,
        act: impl FnOnce(BorrowedFd) -> Result<T>,
    ) -> Result<T> {
        match &self.source {
            Source::ChildPath(child, found) => {
                act(store.open_found(child, found, OFlags::PATH)?.as_fd())
            }
            Source::File(file) => act(file.fd.as_fd()),
            Source::Dir(dir) => act(store.layer(dir, upper || dir.found.in_upper_layer())?),
        }
    }
}
