//! A run's streams that are regular files. Each read and write is judged where the file is now, as a
//! request on an open file is.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;

use super::store::{File, FilePaths, Object, ReadStream, WriteStream};
use super::{Error, ROOT, Request, Result, Vfs};
use crate::enforce::session::{Action, Caller};

pub struct Stream {
    vfs: Arc<Vfs>,
    /// The owner's descriptor, and the real file behind it.
    handed: std::fs::File,
    file: Arc<File>,
    pid: u32,
    epoch: usize,
}

impl Stream {
    /// `epoch` counts the session's resets before the run began. `pid` is for the record.
    pub fn new(
        vfs: Arc<Vfs>,
        fd: OwnedFd,
        is_input: bool,
        pid: u32,
        epoch: usize,
    ) -> io::Result<Self> {
        let file = File::behind(fd.as_fd(), is_input).map_err(|errno| match errno {
            Errno::STALE => io::Error::other("its file cannot be found, so it has no level"),
            errno => errno.into(),
        })?;
        Ok(Self { vfs, handed: fd.into(), file: Arc::new(file), pid, epoch })
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.attempt("read", |request| {
            let paths = self.paths_to_read()?;
            let read = ReadStream { file: &self.file, paths: &paths };
            let permit = self.vfs.permit(request, read)?;
            permit.record_use();
            let length = permit.read(offset, buffer)?;
            drop(permit);
            self.vfs.confirm_other_names(
                &paths,
                || self.paths_to_read(),
                |monitor, paths| ReadStream { file: &self.file, paths }.verdict(monitor),
            )?;
            length.ok_or(Error::Again)
        })
    }

    fn paths_to_read(&self) -> Result<FilePaths> {
        let paths = self.counted_paths()?;
        if !paths.is_deleted() {
            return Ok(paths);
        }
        let stat = self.vfs.store.stat_file(&self.file)?;
        let mut object = Object::of_file(Arc::clone(&self.file), stat, paths);
        self.vfs.find_links_to_read(&mut object);
        Ok(object.paths)
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.attempt("write", |request| {
            let paths = self.paths_to_write()?;
            let permit = self.vfs.permit(request, self.writing(&paths))?;
            permit.record_use(&self.file);
            Ok(permit.write(bytes)?)
        })
    }

    /// Whether all that the session has known so far may be written. A no is not recorded.
    pub fn is_writable(&self) -> bool {
        let allows =
            |paths| self.vfs.consult(|monitor| self.writing(&paths).verdict(monitor)).is_ok();
        self.paths_to_write().is_ok_and(allows) && self.vfs.session.resets() == self.epoch as u64
    }

    fn writing<'a>(&'a self, paths: &'a FilePaths) -> WriteStream<'a> {
        WriteStream { sink: &self.handed, paths, epoch: self.epoch }
    }

    fn paths_to_write(&self) -> Result<FilePaths> {
        let mut paths = self.counted_paths()?;
        if paths.is_incomplete() {
            let (guard, stat) = (self.vfs.lock_node(ROOT), self.vfs.store.stat_file(&self.file)?);
            self.vfs.find_links_to_write(&guard, &mut paths, &stat, self.file.disk())?;
        }
        Ok(paths)
    }

    fn counted_paths(&self) -> Result<FilePaths> {
        let mut paths = self.file.paths()?;
        match self.file.links_and_size()?.0 {
            0 => paths.count_lost(|file| self.vfs.moves_up.may_have_moved_up(file)),
            links => paths.count(links),
        }
        Ok(paths)
    }

    /// The error holds no text that the session chose.
    fn attempt<T>(
        &self,
        operation: &'static str,
        mut act: impl FnMut(&Request) -> Result<T>,
    ) -> io::Result<T> {
        let request =
            Request { caller: Caller { pid: self.pid, operation }, id: 0, may_wait: true };
        self.vfs.attempt(&request, || act(&request)).map_err(|error| match error {
            Error::Os(errno) => errno.into(),
            Error::Refused(reason) => {
                io::Error::other(format!("the {operation} was refused: {reason}"))
            }
            _ => Errno::BUSY.into(),
        })
    }
}
