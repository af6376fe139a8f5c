//! The files that hold entries until they are sealed. Each is named after the record that it will become.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate, fstatfs};

use crate::enforce::audit::Files;
use crate::os::sys::shared_mapping::SharedMapping;

/// A journal of this size is sealed at once.
pub const FULL: usize = 2 << 20;
/// It grows no further while it waits for that.
pub const LIMIT: usize = 16 << 20;
const MAPPED: usize = FULL + FULL / 2;
/// With less free space, none is set aside: a raise may need it.
const ROOMY: u64 = 256 << 20;
/// The record leaves this much of the disk to raises and resets, or an eighth of a small one.
const RESERVE: u64 = 64 << 20;
/// A journal that is not mapped checks that whenever it has grown by this much.
const CHECK_STEP: usize = 8 << 10;
const EXTENSION: &str = "journal";

/// The record's files in a session's directory.
pub fn files(dir: OwnedFd) -> Files {
    Files { dir, stem: "activity" }
}

pub fn path(files: &Files, number: u64) -> PathBuf {
    files.path(&files.numbered_name(number, EXTENSION))
}

/// Each journal's number and bytes, oldest first.
pub fn read_all(files: &Files) -> io::Result<Vec<(u64, Vec<u8>)>> {
    let mut journals = Vec::new();
    for number in files.numbers(EXTENSION)? {
        let file = match File::open(path(files, number)) {
            // It has been sealed meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        let mut bytes = Vec::new();
        file.take(2 * LIMIT as u64).read_to_end(&mut bytes)?;
        journals.push((number, bytes));
    }
    Ok(journals)
}

/// The writing end of a journal.
pub struct Journal {
    file: File,
    mapping: Option<SharedMapping>,
    path: PathBuf,
}

impl Journal {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        Ok(Self { mapping: map(&file), file, path })
    }

    /// Uses a sealed journal's file again, which spares allocating its pages.
    pub fn reuse(self, path: PathBuf) -> io::Result<Self> {
        fs::rename(&self.path, &path)?;
        Ok(Self { path, ..self })
    }

    pub fn delete(self) -> io::Result<()> {
        fs::remove_file(self.path)
    }

    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        if self.mapping.as_mut().is_some_and(|mapping| mapping.write_at(offset, bytes)) {
            return Ok(());
        }
        if offset / CHECK_STEP != (offset + bytes.len()) / CHECK_STEP {
            check_room(&self.file, bytes.len())?;
        }
        self.file.write_all_at(bytes, offset as u64)
    }
}

/// Fails if `size` more bytes would eat into the reserve.
pub fn check_room(file: impl AsFd, size: usize) -> io::Result<()> {
    let disk = fstatfs(file)?;
    let [free, all] =
        [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_bsize as u64));
    // A filesystem that does not know its size reports none.
    let has_room = all == 0 || free >= RESERVE.min(all / 8) + size as u64;
    if has_room { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
}

/// Only where a page can always be written again. A filesystem that copies on write may find the disk
/// full, and could report that only by a signal.
fn map(file: &File) -> Option<SharedMapping> {
    let disk = fstatfs(file).ok()?;
    let in_place = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::TMPFS_MAGIC];
    let is_safe = in_place.iter().any(|&magic| magic as u32 == disk.f_type as u32)
        && disk.f_bavail.saturating_mul(disk.f_bsize as u64) >= ROOMY;
    is_safe.then_some(())?;
    fallocate(file, FallocateFlags::empty(), 0, MAPPED as u64).ok()?;
    SharedMapping::map(file.as_fd(), MAPPED).ok()
}

/// Says that the server holds entries which no file has. It is the length of a file without data, so
/// setting it takes no room.
pub struct Backlog {
    file: File,
    is_set: bool,
}

impl Backlog {
    const NAME: &str = "activity.backlog";

    pub fn open(files: &Files) -> io::Result<Self> {
        Ok(Self { file: files.open_for_writing(Self::NAME)?, is_set: Self::is_set(files)? })
    }

    pub fn is_set(files: &Files) -> io::Result<bool> {
        match fs::metadata(files.path(Self::NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            metadata => Ok(metadata?.len() > 0),
        }
    }

    pub fn set(&mut self, is_set: bool) -> io::Result<()> {
        if is_set != self.is_set {
            self.file.set_len(is_set.into())?;
            self.is_set = is_set;
        }
        Ok(())
    }
}
