//! What all sessions share in order to change names in the real tree.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

const LOCK: &str = ".names";
/// Files share this many marks, by inode number.
const MARKS: u64 = 256;

/// What is moved to a higher level. Each has a mark: an empty file with the time of the last such move.
#[derive(Clone, Copy)]
pub enum Moved {
    /// The only name of the file with this inode number.
    Only(u64),
    /// A directory, or a file with several names. Any file may then have names at two levels, for good.
    Any,
}

impl Moved {
    fn mark(self) -> String {
        match self {
            Self::Only(inode) => format!(".moved-up-{}", inode % MARKS),
            Self::Any => ".moved-up".to_owned(),
        }
    }
}

pub struct SharedNames {
    sessions: OwnedFd,
    /// A lock belongs to a descriptor, so each thread needs its own.
    spare: Mutex<Vec<OwnedFd>>,
}

/// Held until dropped.
pub struct NamesLock<'a> {
    names: &'a SharedNames,
    file: Option<OwnedFd>,
}

impl SharedNames {
    pub(super) fn new(sessions: OwnedFd) -> io::Result<Self> {
        let spare = Mutex::new(vec![open(&sessions, LOCK)?]);
        Ok(Self { sessions, spare })
    }

    pub fn lock(&self, exclusive: bool) -> Result<NamesLock<'_>, Errno> {
        let spare = self.spare.lock().pop();
        let file = spare.map_or_else(|| open(&self.sessions, LOCK), Ok)?;
        let operation =
            if exclusive { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
        retry_on_intr(|| fs::flock(&file, operation))?;
        Ok(NamesLock { names: self, file: Some(file) })
    }

    /// Call it before giving anything a name at a higher level than it had.
    pub fn note_move_up(&self, moved: Moved) -> Result<(), Errno> {
        // The filesystem's own clock runs a few milliseconds behind.
        let file = std::fs::File::from(open(&self.sessions, &moved.mark())?);
        let noted = file.set_modified(SystemTime::now());
        noted.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        // The move may outlast a power cut, so its mark must.
        fs::fsync(&file).and_then(|()| fs::fsync(&self.sessions))
    }

    /// In doubt, something has.
    pub fn moved_up_since(&self, moved: Moved, since: SystemTime) -> bool {
        match fs::statat(&self.sessions, moved.mark(), AtFlags::empty()) {
            Ok(stat) => {
                let last = Duration::new(stat.st_mtime as u64, stat.st_mtime_nsec as u32);
                last >= since.duration_since(UNIX_EPOCH).unwrap_or_default()
            }
            Err(errno) => errno != Errno::NOENT,
        }
    }
}

impl Drop for NamesLock<'_> {
    fn drop(&mut self) {
        let unlocked =
            self.file.take().filter(|file| fs::flock(file, FlockOperation::Unlock).is_ok());
        self.names.spare.lock().extend(unlocked);
    }
}

fn open(sessions: &OwnedFd, name: &str) -> Result<OwnedFd, Errno> {
    fs::openat(sessions, name, OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)
}
