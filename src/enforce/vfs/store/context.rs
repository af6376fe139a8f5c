//! A thread's own working directory and creation mask, apart from the process's.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nix::sched::{CloneFlags, unshare};
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{fchdir, getcwd, umask};

use super::{Result, position};

thread_local! {
    static IS_APART: Cell<bool> = const { Cell::new(false) };
    static MASK: Cell<Option<Mode>> = const { Cell::new(None) };
    static WORKING_DIR: Cell<Option<Serial>> = const { Cell::new(None) };
}

/// Stands for one descriptor of a directory. Unlike the descriptor's number, it is never used again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Serial(u64);

impl Serial {
    pub fn next() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(ISSUED.fetch_add(1, Relaxed))
    }
}

fn set_apart() -> Result<()> {
    if !IS_APART.get() {
        unshare(CloneFlags::CLONE_FS).map_err(|_| Errno::IO)?;
        IS_APART.set(true);
    }
    Ok(())
}

pub fn set_mask(mask: Mode) -> Result<()> {
    set_apart()?;
    if MASK.replace(Some(mask)) != Some(mask) {
        umask(mask);
    }
    Ok(())
}

/// True only if the directory is at `path` now. Changing to it and asking for the working directory
/// takes a third of the time of reading the descriptor's link.
pub fn is_at(dir: BorrowedFd, serial: Serial, path: &Path) -> bool {
    if position::is_too_long(path) {
        return false;
    }
    if WORKING_DIR.get() != Some(serial) {
        if set_apart().and_then(|()| fchdir(dir)).is_err() {
            return false;
        }
        WORKING_DIR.set(Some(serial));
    }
    let path = path.as_os_str().as_bytes();
    // The kernel marks a path of another mount namespace, such as one beneath a taintfs mount.
    getcwd(Vec::with_capacity(path.len() + 16)).is_ok_and(|now| {
        now.as_bytes().strip_prefix(b"(unreachable)").unwrap_or(now.as_bytes()) == path
    })
}
