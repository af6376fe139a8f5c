//! Copying a real file into the upper layer, so that the session can change it there.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timestamps};
use rustix::io::Errno;

use super::private::COPY;
use super::{ChildPath, Found, Result, Stat, Store, errno, meta, position};
use crate::decide::monitor::{Monitor, Place, Verdict};
use crate::enforce::session::{Action, Permit};

/// Copying an original that is not a directory into the private store.
pub struct CopyUp<'a> {
    pub child: &'a ChildPath,
    pub found: Found,
    /// False when the copy is about to be emptied, so that the original is not read.
    pub contents: bool,
}

impl Action for CopyUp<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let place = self.child.place(&self.found);
        monitor.write(Place { upper: true, ..place })?;
        if self.contents { monitor.read(place) } else { Ok(()) }
    }
}

impl Permit<'_, CopyUp<'_>> {
    /// Returns the copy, and a descriptor that reads it. One copy may be made at a time.
    pub fn copy(&self, store: &Store) -> Result<(Stat, OwnedFd)> {
        let CopyUp { child, found, contents } = **self;
        let dir = store.make_upper_dir(&child.dir)?;
        // Left by a crash, if it is there.
        let _ = fs::unlinkat(dir, COPY, AtFlags::empty());
        let flags = OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let copy = match found.stat.file_type {
            FileType::RegularFile => {
                let flags = flags | OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
                let mut copy = std::fs::File::from(fs::openat(dir, COPY, flags, Mode::RUSR)?);
                if contents {
                    let original = store.open_found(child, &found, OFlags::RDONLY)?;
                    if position::moved(original.as_fd(), &child.path)?.is_some() {
                        return Err(Errno::STALE);
                    }
                    std::io::copy(&mut std::fs::File::from(original), &mut copy).map_err(errno)?;
                    // A crash must not leave an empty copy over the original.
                    fs::fdatasync(&copy)?;
                }
                fs::fchmod(&copy, Mode::from_raw_mode(u32::from(found.stat.permissions) & 0o777))?;
                copy.into()
            }
            FileType::Symlink => {
                fs::symlinkat(
                    fs::readlinkat(child.dir.real()?, child.name(), Vec::new())?,
                    dir,
                    COPY,
                )?;
                fs::openat(dir, COPY, flags | OFlags::PATH, Mode::empty())?
            }
            _ => return Err(Errno::XDEV),
        };
        let times = Timestamps {
            last_access: meta::timespec(found.stat.accessed),
            last_modification: meta::timespec(found.stat.modified),
        };
        fs::utimensat(dir, COPY, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        fs::renameat(dir, COPY, dir, child.name())?;
        Ok((Stat::of(&copy)?, copy))
    }
}
