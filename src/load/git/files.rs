//! Bounded reads of files that a session may have written, beneath any taintfs mount.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::load::config::real_path;
use crate::os::real;

/// The largest configuration or pointer file that is read, in bytes.
pub const MAX_TEXT: u64 = 4 << 20;

/// The contents of a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_entry(&real::open(path)?.into(), limit)
}

/// As [`read`], for a real path that has been judged. It fails if a symlink or a move has put any
/// other file in the place of the one that was judged.
pub fn read_judged(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let entry = File::from(real::open(path)?);
    let confirm = || match real::path_of(&entry)? == path {
        true => Ok(()),
        false => Err(io::Error::from(io::ErrorKind::StaleNetworkFileHandle)),
    };
    confirm()?;
    let bytes = read_entry(&entry, limit)?;
    confirm().map(|()| bytes)
}

fn read_entry(entry: &File, limit: u64) -> io::Result<Vec<u8>> {
    if !entry.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut bytes = Vec::new();
    File::open(real::proc_path(entry))?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// The git directory of the work tree `dir`. In a linked work tree or a submodule, `.git` is a file
/// that points to it.
pub fn git_dir_of(dir: &Path) -> PathBuf {
    let dot_git = dir.join(".git");
    let target = pointer(&dot_git, b"gitdir: ").map_or(dot_git, |path| dir.join(path));
    real_path(&target, |_| true).unwrap_or(target)
}

/// The directory that holds the configuration, hooks and objects of `git_dir`.
pub fn common_dir_of(git_dir: &Path) -> PathBuf {
    let common = pointer(&git_dir.join("commondir"), b"");
    common
        .and_then(|dir| real_path(&git_dir.join(dir), |_| true).ok())
        .unwrap_or_else(|| git_dir.to_owned())
}

/// The path that a one-line file holds after `prefix`.
pub fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = read(file, MAX_TEXT).ok()?;
    Some(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end()).into())
}
