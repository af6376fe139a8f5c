//! The stored format of a session's upper layer, `private/`.
//!
//! The upper layer mirrors absolute paths. As in overlayfs, an entry there hides the real one, and two
//! directories merge. It holds two kinds of entry:
//!
//! - A *held change* is an entry of a directory that has the [`HELD`] marker, except a subdirectory
//!   without [`OPAQUE`], which only leads to other entries. Everything below a held opaque directory is
//!   held too.
//! - Every other entry is a *private copy*, or a directory that leads to one.
//!
//! A placeholder is either kind. Until the session changes it, it has the time [`placeholder_time`].
//!
//! Each marker is a symlink to [`WHITEOUT`], so a listing that skips whiteouts skips the markers too.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs;
use rustix::io::Errno;
use sha2::{Digest, Sha256};

/// A symlink with this target stands for a removed entry, which may be a whole real directory.
pub const WHITEOUT: &str = "taintfs:whiteout";
/// The marker of a directory that hides the entries of the real one.
pub const OPAQUE: &str = ".taintfs-opaque";
/// The marker of a directory whose entries are held changes.
pub const HELD: &str = ".taintfs-held";
pub const RESERVED_PREFIX: &str = ".taintfs-";

/// Version 1 had no held changes and no version link. It is a valid layer of version 2.
pub const VERSION: u32 = 2;
/// A symlink in the session's directory whose target is the version, so it is written in one step.
pub(super) const VERSION_LINK: &str = "private.version";

/// Whether the name belongs to taintfs in the upper layer, so that no session may create it there.
pub fn is_reserved(name: &OsStr) -> bool {
    name.as_bytes().starts_with(RESERVED_PREFIX.as_bytes())
}

/// The modification time of an unchanged placeholder: a whole second in the 1990s that depends on its
/// path. A write replaces it, and a copy that keeps it has another path.
pub fn placeholder_time(path: &Path) -> SystemTime {
    const START_OF_1990: u64 = 631_152_000;
    let hash = Sha256::digest(path.as_os_str().as_bytes());
    let offset = u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]]) >> 4;
    SystemTime::UNIX_EPOCH + Duration::from_secs(START_OF_1990 + u64::from(offset))
}

pub fn is_untouched(path: &Path, modified: SystemTime) -> bool {
    // Nearly every file is dismissed without the hash.
    modified < SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)
        && modified == placeholder_time(path)
}

/// Fails if the upper layer in `session_dir` has a format that this release does not know. A layer
/// without a version is given the current one.
pub(super) fn check_version(session_dir: &OwnedFd) -> io::Result<()> {
    let current = VERSION.to_string();
    match fs::readlinkat(session_dir, VERSION_LINK, Vec::new()) {
        Ok(version) if version.as_bytes() == current.as_bytes() => Ok(()),
        Ok(version) => Err(io::Error::other(format!(
            "the session's private files have format version {}, which needs a newer taintfs",
            version.as_bytes().escape_ascii()
        ))),
        Err(Errno::NOENT) => {
            // A layer without the link is still read correctly, so a full disk need not stop a run.
            let _ = fs::symlinkat(current, session_dir, VERSION_LINK);
            Ok(())
        }
        Err(errno) => Err(errno.into()),
    }
}
