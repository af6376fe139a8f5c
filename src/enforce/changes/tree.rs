//! Walking the upper layer and the real tree without following a symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use serde::Serialize;

use crate::enforce::state::{SessionDir, upper};
use crate::os::real::{self, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Directory,
    Symlink,
    /// A FIFO, a socket or a device.
    Special,
}

impl From<FileType> for Kind {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            _ => Self::Special,
        }
    }
}

/// An entry of either tree, held by an `O_PATH` descriptor.
pub struct Entry {
    pub fd: OwnedFd,
    pub stat: Stat,
}

/// The roots of a session's upper layer and of the real tree.
pub struct Layers {
    pub(super) upper: Entry,
    pub(super) real: Entry,
}

impl Layers {
    pub fn open(session: &SessionDir) -> io::Result<Self> {
        let real = Entry::new(real::open(Path::new("/"))?)?;
        Ok(Self { upper: Entry::new(session.private()?)?, real })
    }
}

impl Entry {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { stat: fs::fstat(&fd)?, fd })
    }

    pub fn kind(&self) -> Kind {
        FileType::from_raw_mode(self.stat.st_mode).into()
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == Kind::Directory
    }

    /// An entry of this directory, beneath any taintfs mount that covers it.
    pub fn child(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Self>> {
        if !self.is_dir() {
            return Ok(None);
        }
        match real::step(self.fd.as_fd(), name.as_ref()) {
            Ok(Step::Entry(fd)) => Self::new(fd).map(Some),
            Ok(Step::Beside) => Err(io::Error::other("it is a taintfs mount of another directory")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The entry at an absolute path below this root. `None` if anything but a directory is on the way.
    pub fn find(&self, path: &Path) -> io::Result<Option<Self>> {
        let mut here = Self::new(self.fd.try_clone()?)?;
        for name in path.iter().skip(1) {
            let Some(next) = here.child(name)? else { return Ok(None) };
            here = next;
        }
        Ok(Some(here))
    }

    /// Opens a directory for reading or syncing.
    pub fn open_dir(&self) -> io::Result<OwnedFd> {
        Ok(fs::openat(&self.fd, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
    }

    /// A directory's entries. Their kinds come from the listing, so most cost no system call.
    pub fn list(&self) -> io::Result<BTreeMap<OsString, Kind>> {
        let mut entries = BTreeMap::new();
        for entry in fs::Dir::new(self.open_dir()?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => None,
                FileType::Unknown => self.child(name)?.map(|child| child.kind()),
                known => Some(known.into()),
            };
            entries.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
        Ok(entries)
    }

    pub fn link_target(&self) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.fd, "", Vec::new())?.into_bytes())
    }

    pub fn is_whiteout(&self) -> bool {
        self.kind() == Kind::Symlink
            && self.link_target().is_ok_and(|target| target == upper::WHITEOUT.as_bytes())
    }

    /// Whether it is the placeholder for `path` as taintfs made it.
    pub fn is_untouched(&self, path: &Path) -> bool {
        let modified =
            UNIX_EPOCH + Duration::from_secs(self.stat.st_mtime.clamp(0, 1 << 40).unsigned_abs());
        upper::is_untouched(path, modified)
    }

    pub fn has_marker(&self, marker: &str) -> bool {
        fs::statat(&self.fd, marker, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }
}
