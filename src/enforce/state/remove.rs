//! Deleting a tree that an agent shaped: any depth, any modes, symlinks anywhere.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::directory::{entries, open_dir};
use super::name::random_id;
use crate::os::real;

/// Deletes a subdirectory with all that is in it.
pub fn tree(parent: &OwnedFd, name: &str) -> io::Result<()> {
    unlock(parent, name)?;
    contents(&open_dir(parent, name)?)?;
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

/// Empties `top`. Subdirectories are moved up into it instead of being descended into, so depth costs
/// neither stack nor descriptors.
pub fn contents(top: &OwnedFd) -> io::Result<()> {
    let prefix = random_id()?;
    let mut moved = 0_u64;
    let mut pending = entries(top)?;
    while let Some(name) = pending.pop() {
        if remove_if_leaf(top, &name)? {
            continue;
        }
        let dir = open_dir(top, &name)?;
        for child in entries(&dir)? {
            if !remove_if_leaf(&dir, &child)? {
                moved += 1;
                let hoisted = CString::new(format!("{prefix}-{moved}"))?;
                fs::renameat(&dir, &child, top, &hoisted)?;
                pending.push(hoisted);
            }
        }
        fs::unlinkat(top, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

/// Removes a file or an empty directory. Any other directory is made writable and left.
fn remove_if_leaf(dir: &OwnedFd, name: &CStr) -> io::Result<bool> {
    let removed = match fs::unlinkat(dir, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => fs::unlinkat(dir, name, AtFlags::REMOVEDIR),
        removed => removed,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY | Errno::EXIST) => unlock(dir, name).map(|()| false),
        Err(errno) => Err(errno.into()),
    }
}

/// Gives the owner every right to a subdirectory, without following a symlink.
pub(super) fn unlock(dir: &OwnedFd, name: impl rustix::path::Arg) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let subdirectory = fs::openat(dir, name, flags, Mode::empty())?;
    Ok(fs::chmod(real::proc_path(&subdirectory), Mode::RWXU)?)
}
