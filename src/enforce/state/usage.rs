//! How much a session's files hold. An agent shaped them, so no symlink is followed.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType};

use super::directory::{entries, open_dir};
use super::session_dir::SessionDir;
use crate::os::real;

/// Each level costs a stack frame and a descriptor.
const MAX_DEPTH: usize = 128;

/// What cannot be read, or lies too deep, is not counted.
#[derive(Default)]
pub struct Usage {
    pub files: u64,
    /// On the disk.
    pub bytes: u64,
    /// The files with several names that have been counted.
    linked: foldhash::HashSet<u64>,
}

impl SessionDir {
    /// Of everything that the session keeps, its log included.
    pub fn usage(&self) -> Usage {
        Usage::of(real::open(self.path()).and_then(|dir| open_dir(dir, ".")).ok())
    }

    /// Of the session's own files below an absolute path of its view.
    pub fn private_usage(&self, dir: &Path) -> Usage {
        let find = |top| dir.iter().skip(1).try_fold(top, open_dir);
        Usage::of(self.private().and_then(find).ok())
    }
}

impl Usage {
    fn of(dir: Option<OwnedFd>) -> Self {
        let mut usage = Self::default();
        dir.iter().for_each(|dir| usage.add(dir, 0));
        usage
    }

    fn add(&mut self, dir: &OwnedFd, depth: usize) {
        for name in entries(dir).unwrap_or_default() {
            let Ok(stat) = fs::statat(dir, &name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory if depth < MAX_DEPTH => {
                    open_dir(dir, &name).iter().for_each(|below| self.add(below, depth + 1));
                }
                FileType::RegularFile if stat.st_nlink == 1 || self.linked.insert(stat.st_ino) => {
                    self.files += 1;
                }
                _ => continue,
            }
            self.bytes += stat.st_blocks.unsigned_abs() * 512;
        }
    }
}
