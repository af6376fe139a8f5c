//! What all sessions share in order to change names in the real tree.

use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

const LOCK: &str = ".names";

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
