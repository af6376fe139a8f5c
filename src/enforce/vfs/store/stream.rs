//! A regular file that the owner has opened, and handed to a run as a stream.

use std::ffi::OsStr;
use std::io::Write as _;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::dir::Layer;
use super::position::{self, Position};
use super::stat::Volume;
use super::{EntryStat, File, FilePaths, Result, Stat, contents, errno};
use crate::decide::monitor::{Monitor, Place, Verdict};
use crate::enforce::session::{Action, Permit};
use crate::os::{mounts, real};

impl File {
    /// Holds the real file behind a descriptor. `ESTALE` if no path here leads to it, or led to it.
    pub fn behind(fd: BorrowedFd<'_>, is_input: bool) -> Result<Self> {
        let fd = match beneath_mount(fd).map_err(|_| Errno::STALE)? {
            Some(real) if is_input => position::reopen(real.as_fd(), OFlags::RDONLY)?,
            Some(real) => real,
            None => fd.try_clone_to_owned().map_err(errno)?,
        };
        let stat = Stat::of(&fd)?;
        let path = real::path_of(&fd).map_err(errno)?;
        let is_there =
            position::stat_path(&path).is_some_and(|at| at.identity.same_file(&stat.identity));
        let position = match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
            _ if stat.file_type != FileType::RegularFile => return Err(Errno::INVAL),
            _ if is_there => Position::at(&path),
            Some(last) => {
                let last = Path::new(OsStr::from_bytes(last));
                Position { path: last.to_owned(), deleted: Some(last.to_owned()) }
            }
            // As after `sudo -u`, it may lie in a directory that this user cannot search.
            None if position::is_on_mount_of(fd.as_fd(), &path)? => Position::at(&path),
            None => return Err(Errno::STALE),
        };
        let is_open =
            |dir| position::stat_path(dir).is_some_and(|dir| dir.permissions & 0o001 != 0);
        let world_readable = stat.permissions & 0o004 != 0 && path.ancestors().skip(1).all(is_open);
        let paths = FilePaths::at(
            Arc::new(position),
            Place { world_readable, ..Place::real(&path) },
            &stat,
        );
        let volume = Volume::of(&fd)?;
        Ok(Self::new(fd, EntryStat { stat, layer: Layer::Real }, volume, &paths))
    }
}

/// The real file, if the descriptor was opened through a taintfs mount.
fn beneath_mount(fd: BorrowedFd<'_>) -> std::io::Result<Option<OwnedFd>> {
    let Some(mount) = mounts::taintfs_mount_of(fd)? else { return Ok(None) };
    let path = real::path_of(fd)?;
    let below = path.strip_prefix(&mount.point).map_err(|_| Errno::STALE)?;
    let shown = real::shown_by(mount.source.as_ref().ok_or(Errno::STALE)?)?;
    Ok(Some(position::open_path(&shown.join(below))?))
}

pub struct ReadStream<'a> {
    pub file: &'a File,
    pub paths: &'a FilePaths,
}

impl Action for ReadStream<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read_stream(self.paths.links())
    }
}

impl Permit<'_, ReadStream<'_>> {
    /// `None` if the file has moved since it was judged.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<Option<usize>> {
        contents::read(self.file, self.paths, &self.monitor(), offset, buffer)
    }
}

pub struct WriteStream<'a> {
    /// The owner's own descriptor, whose offset and `O_APPEND` say where the bytes go.
    pub sink: &'a std::fs::File,
    pub paths: &'a FilePaths,
    pub epoch: usize,
}

impl Action for WriteStream<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.write_stream(self.paths.links())
    }

    fn epoch(&self) -> Option<usize> {
        Some(self.epoch)
    }
}

impl Permit<'_, WriteStream<'_>> {
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let mut sink = self.sink;
        sink.write_all(bytes).map_err(errno)
    }
}
