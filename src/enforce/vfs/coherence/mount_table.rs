//! Hearing of mounts and unmounts, which send no inotify event to the directory that they cover.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::os::mounts;

/// Each open file of it reports a change of the table to one `poll`, as `POLLPRI`.
const MOUNTINFO: &str = "/proc/self/mountinfo";

type Mounts = HashSet<(u64, (u32, u32), PathBuf)>;

pub struct MountTable {
    known: Mutex<(File, Mounts)>,
    wake: File,
}

impl MountTable {
    pub fn new() -> io::Result<Self> {
        let (changes, wake) = (File::open(MOUNTINFO)?, File::open(MOUNTINFO)?);
        Ok(Self { known: Mutex::new((changes, read()?)), wake })
    }

    /// It has `POLLPRI` after a change.
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }

    /// Calls `changed` with each point where something was mounted or unmounted since the last call.
    /// Other callers wait until it is done, so `changed` must not block.
    pub(super) fn refresh(&self, mut changed: impl FnMut(&Path)) {
        let (changes, known) = &mut *self.known.lock();
        if poll(&mut [PollFd::new(changes, PollFlags::PRI)], Some(&Timespec::default())) == Ok(0) {
            return;
        }
        let Ok(now) = read() else { return changed(Path::new("/")) };
        now.symmetric_difference(known).for_each(|(.., point)| changed(point));
        *known = now;
    }
}

fn read() -> io::Result<Mounts> {
    Ok(mounts::table()?.into_iter().map(|mount| (mount.id, mount.device, mount.point)).collect())
}
