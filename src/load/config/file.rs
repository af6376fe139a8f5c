//! Reading a policy file, and replacing it as one step.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags, XattrFlags};

use super::{Error, MAX_SIZE};
use crate::decide::monitor::DRAFT;
use crate::os::real;

const ACL: &str = "system.posix_acl_access";

pub fn read(path: &Path) -> Result<String, Error> {
    let unreadable = |error: io::Error| Error::unreadable(path, &error);
    let too_large = || Error::at(path, format!("a policy may hold at most {} MiB", MAX_SIZE >> 20));
    let entry = File::from(real::open(path).map_err(unreadable)?);
    let metadata = entry.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::at(path, "a policy must be a regular file"));
    }
    if metadata.len() > MAX_SIZE {
        return Err(too_large());
    }
    let mut text = String::new();
    let file = File::open(real::proc_path(&entry)).map_err(unreadable)?;
    let size = file.take(MAX_SIZE + 1).read_to_string(&mut text).map_err(unreadable)?;
    if size as u64 > MAX_SIZE { Err(too_large()) } else { Ok(text) }
}

/// Gives the file at the real path `path` the text `new`, provided that it holds `old`. With no `old`, it
/// must not exist, and is made readable by its owner alone. A crash leaves one version or the other.
pub fn replace(path: &Path, old: Option<&str>, new: &str) -> Result<(), Error> {
    let failed = |error: io::Error| Error::at(path, format!("cannot write the policy: {error}"));
    let parts = path.parent().zip(path.file_name());
    let (dir, name) = parts.ok_or_else(|| failed(io::ErrorKind::InvalidInput.into()))?;
    let dir = real::create_dir_all(dir, Mode::RWXU).map_err(failed)?;
    let dir = File::open(real::proc_path(&dir)).map_err(failed)?;
    // This keeps two commands from losing each other's entries. Not every filesystem can lock a directory.
    let _ = fs::flock(&dir, FlockOperation::LockExclusive);
    let exists = fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
    if exists.then(|| read(path)).transpose()?.as_deref() != old {
        return Err(Error::at(path, "the file has changed meanwhile, so it was left as it is"));
    }

    // No session can open or replace a file of this name, wherever the policy lies.
    let draft = format!("{DRAFT}{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
    let write = || -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&dir, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(new.as_bytes())?;
        if exists {
            copy_access(&real::proc_path(&dir).join(name), &file)?;
        }
        file.sync_all()?;
        fs::renameat(&dir, &draft, &dir, name)?;
        dir.sync_all()
    };
    write().map_err(failed).inspect_err(|_| {
        let _ = fs::unlinkat(&dir, &draft, AtFlags::empty());
    })
}

/// Copies the owner, group, mode and ACL.
fn copy_access(from: &Path, to: &File) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        fchown(to, Some(old.uid()), Some(old.gid()))?;
    }
    let mut acl = vec![0; 64 << 10];
    match fs::getxattr(from, ACL, &mut acl[..]) {
        Ok(length) => fs::fsetxattr(to, ACL, acl.split_at(length).0, XattrFlags::empty())?,
        // The directory may have given the new file one.
        Err(_) => drop(fs::fremovexattr(to, ACL)),
    }
    to.set_permissions(old.permissions())
}

/// The contents of a regular file, unless it is larger than `limit`.
pub(super) fn read_at_most(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let entry = File::from(real::open(path).ok()?);
    entry.metadata().ok().filter(|file| file.is_file() && file.len() <= limit)?;
    std::fs::read(real::proc_path(&entry)).ok()
}
