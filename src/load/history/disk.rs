//! Looking at a directory that a session may be changing. No look follows a symlink, crosses a mount or
//! opens anything but a regular file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use serde::{Deserialize, Serialize};

use crate::os::real;

pub(super) struct Dir(OwnedFd);

/// Differs whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    size: u64,
    changed: (i64, i64),
}

/// By path in the git directory. `None` for a file that is not there.
pub(super) type Stamps = BTreeMap<String, Option<Stamp>>;

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Dir {
    /// Opens it in the real tree, beneath any taintfs mount.
    pub fn open(path: &Path) -> io::Result<Self> {
        real::open(path).map(Self)
    }

    pub fn child(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        self.entry(name.as_ref(), OFlags::DIRECTORY).map(Self)
    }

    /// A path to it for libraries that take only paths, good while it is open.
    pub fn path(&self) -> PathBuf {
        real::proc_path(&self.0)
    }

    pub fn metadata(&self, name: impl AsRef<Path>) -> io::Result<Metadata> {
        File::from(self.entry(name.as_ref(), OFlags::empty())?).metadata()
    }

    /// An `O_PATH` descriptor of a regular file.
    pub fn file(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let file = File::from(self.entry(name.as_ref(), OFlags::empty())?);
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("it is not a regular file"))
        }
    }

    pub fn entries(&self) -> io::Result<fs::ReadDir> {
        fs::read_dir(self.path())
    }

    /// The names in a directory below this one, or none if it is not there.
    pub fn names_in(&self, name: impl AsRef<Path>) -> io::Result<Vec<OsString>> {
        let Some(dir) = if_present(self.child(name))? else { return Ok(Vec::new()) };
        dir.entries()?.map(|entry| Ok(entry?.file_name())).collect()
    }

    pub fn stamp(&self, name: &str) -> io::Result<Option<Stamp>> {
        let mut stamp = if_present(self.metadata(name))?.as_ref().map(Stamp::of);
        // New objects are noticed one by one. Of their directory, only the identity matters.
        if let Some(stamp) = stamp.as_mut().filter(|_| name == "objects") {
            (stamp.size, stamp.changed) = Default::default();
        }
        Ok(stamp)
    }

    fn entry(&self, name: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        Ok(rustix::fs::openat2(&self.0, name, flags, Mode::empty(), resolve)?)
    }
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
