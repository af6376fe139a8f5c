//! Opening, reading and writing regular files.

use std::os::fd::AsFd;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use rustix::fs::{self, FallocateFlags, OFlags};
use rustix::io;

use super::contents;
use super::{File, FilePaths, Object, Result, Store, meta};
use crate::decide::monitor::{Monitor, Verdict};
use crate::enforce::session::{Action, Permit};

/// The flags of an open that the real descriptor takes too.
pub(super) const KEPT_FLAGS: OFlags = OFlags::ACCMODE
    .union(OFlags::APPEND)
    .union(OFlags::SYNC)
    .union(OFlags::DSYNC)
    .union(OFlags::NOATIME);

pub(super) fn reads(flags: OFlags) -> bool {
    flags & OFlags::ACCMODE != OFlags::WRONLY
}

pub struct Open<'a> {
    pub object: &'a Object,
    pub flags: OFlags,
}

impl Open<'_> {
    pub fn changes(flags: OFlags) -> bool {
        flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
    }
}

impl Action for Open<'_> {
    /// The write comes first, so that an open which is refused raises nothing.
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        if Self::changes(self.flags) {
            monitor.write_file(self.object.paths.links())?;
        }
        if reads(self.flags) { monitor.read_file(self.object.paths.links()) } else { Ok(()) }
    }
}

impl Permit<'_, Open<'_>> {
    pub fn open(&self, store: &Store, drop_privileges: bool) -> Result<File> {
        let Open { object, flags } = **self;
        let mut file = object.open(store, flags & KEPT_FLAGS)?;
        if flags.contains(OFlags::TRUNC) {
            meta::truncate(file.fd.as_fd(), 0)?;
            if drop_privileges {
                meta::drop_privileges(file.fd.as_fd())?;
            }
            file.found.stat = store.stat_file(&file)?;
        }
        Ok(file)
    }
}

pub struct Read<'a> {
    pub file: &'a File,
    pub paths: &'a FilePaths,
}

impl Action for Read<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read_file(self.paths.links())
    }
}

impl Permit<'_, Read<'_>> {
    /// Fills `buffer` up to the end of the file. `None` if the file has moved since it was judged.
    ///
    /// The check comes after the read: a file that is still in place cannot have been moved up and
    /// filled in between.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<Option<usize>> {
        contents::read(self.file, self.paths, &self.monitor(), offset, buffer)
    }

    /// `None` if the file has moved since it was judged.
    pub fn seek(&self, to: fs::SeekFrom) -> Result<Option<u64>> {
        // `ENXIO` tells where the data ends, so it too waits for the check.
        let offset = fs::seek(&self.file.fd, to);
        self.is_in_place()?.then_some(offset).transpose()
    }

    fn is_in_place(&self) -> Result<bool> {
        Ok(self.file.paths()?.position == self.paths.position)
    }
}

pub struct Write<'a> {
    pub file: &'a File,
    pub paths: &'a FilePaths,
    pub epoch: usize,
}

impl Action for Write<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.write_file(self.paths.links())
    }

    fn epoch(&self) -> Option<usize> {
        Some(self.epoch)
    }
}

impl File {
    /// Sets or clears the descriptor's `O_APPEND`, and keeps it so while the guard lives.
    ///
    /// A caller can change the flag with `fcntl`, and the pages of a mapping come through the same
    /// handle. `RWF_APPEND` would need no lock, but overlayfs drops it before Linux 6.7, and FUSE
    /// filesystems never see it.
    fn set_appending(&self, wanted: bool) -> Result<RwLockReadGuard<'_, bool>> {
        let appends = self.appends.read();
        if *appends == wanted {
            return Ok(appends);
        }
        drop(appends);
        let mut appends = self.appends.write();
        let mut flags = fs::fcntl_getfl(&self.fd)?;
        flags.set(OFlags::APPEND, wanted);
        fs::fcntl_setfl(&self.fd, flags)?;
        *appends = wanted;
        Ok(RwLockWriteGuard::downgrade(appends))
    }
}

impl Permit<'_, Write<'_>> {
    /// Writes at `offset`, or with none at the real end of the file. Short only after an error.
    pub fn write(&self, offset: Option<u64>, data: &[u8]) -> Result<usize> {
        let _mode = self.file.set_appending(offset.is_none())?;
        let mut done = 0;
        while let Some(rest) = data.get(done..).filter(|rest| !rest.is_empty()) {
            let at = offset.unwrap_or(0) + done as u64;
            match io::retry_on_intr(|| io::pwrite(&self.file.fd, rest, at)) {
                Ok(0) => break,
                Ok(written) => done += written,
                Err(errno) if done == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(done)
    }

    pub fn allocate(&self, mode: FallocateFlags, offset: u64, length: u64) -> Result<()> {
        fs::fallocate(&self.file.fd, mode, offset, length)
    }

    /// Clears the set-ID bits, as a write by an unprivileged caller must.
    pub fn drop_privileges(&self) -> Result<()> {
        meta::drop_privileges(self.file.fd.as_fd())
    }
}
