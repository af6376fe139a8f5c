//! One side of a change: the owner's version of an entry, or the session's.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tree::{Entry, Kind, Layers};
use crate::enforce::state::upper;
use crate::os::real;

/// A sparse file of any size costs a session nothing, so no more than this is ever read of one file.
const MAX_SIZE: u64 = 1 << 30;

pub struct Version {
    pub kind: Kind,
    /// The permissions. The session's are as `apply` would set them, without set-ID or sticky bits.
    pub mode: u32,
    pub size: u64,
    pub(super) entry: Entry,
}

/// Stands for a version's kind, permissions and contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The file type and permission bits, as in `st_mode`.
    mode: u32,
    /// The SHA-256 of a file's contents or of a symlink's target.
    pub sha256: String,
}

impl Fingerprint {
    pub(super) fn kind(&self) -> Kind {
        rustix::fs::FileType::from_raw_mode(self.mode).into()
    }
}

impl Layers {
    pub fn owners_version(&self, path: &Path) -> io::Result<Option<Version>> {
        Ok(self.real.find(path)?.map(|entry| Version::new(entry.stat.st_mode & 0o7777, entry)))
    }

    /// What the upper layer has at the path of a change. `None` if the change is a removal.
    pub fn sessions_version(&self, path: &Path) -> io::Result<Option<Version>> {
        Ok(self.upper.find(path)?.filter(|entry| !entry.is_whiteout()).map(|entry| {
            let needed = if entry.is_dir() { 0o700 } else { 0 };
            Version::new(entry.stat.st_mode & 0o777 | needed, entry)
        }))
    }
}

impl Layers {
    /// Whether the owner has written the file at `path` since the session's version of it was made. Then
    /// that version lacks the owner's change.
    pub fn is_outdated(&self, path: &Path) -> bool {
        let status = |root: &Entry| {
            let entry = root.find(path).ok()?.filter(|entry| !entry.is_dir())?;
            File::from(entry.fd).metadata().ok()
        };
        let times = || {
            let (owners, sessions) = (status(&self.real)?, status(&self.upper)?);
            // A file that was moved into place keeps its modification time.
            let written = owners.modified().ok().max(owners.created().ok())?;
            Some((written, sessions.created().or_else(|_| sessions.modified()).ok()?))
        };
        times().is_some_and(|(written, copied)| written > copied)
    }
}

impl Version {
    fn new(mode: u32, entry: Entry) -> Self {
        let size = if entry.is_dir() { 0 } else { entry.stat.st_size.unsigned_abs() };
        Self { kind: entry.kind(), mode, size, entry }
    }

    /// Copies the contents, or a symlink's target. The result stands for exactly the bytes that `sink`
    /// was given, even if the file is being written.
    pub fn copy_to(&self, sink: &mut impl Write) -> io::Result<Fingerprint> {
        let mut digest = Sha256::new();
        read_chunks(&self.entry, |chunk| {
            digest.update(chunk);
            sink.write_all(chunk)
        })?;
        let mode = self.entry.stat.st_mode & libc::S_IFMT | self.mode;
        Ok(Fingerprint { mode, sha256: hex::encode(digest.finalize()) })
    }

    /// Makes the session's file at `path` count as an unchanged placeholder again.
    pub fn mark_untouched(&self, path: &Path) -> io::Result<()> {
        if self.kind != Kind::File {
            return Ok(());
        }
        File::open(real::proc_path(&self.entry.fd))?.set_modified(upper::placeholder_time(path))
    }

    pub fn fingerprint(&self) -> io::Result<Fingerprint> {
        self.copy_to(&mut io::sink())
    }
}

/// Whether the upper directory's entry `name` is the same as `real`, which is not a directory.
pub(super) fn is_same(upper_dir: &Entry, name: &OsStr, real: &Entry) -> io::Result<bool> {
    let copy = upper_dir.child(name)?.ok_or(ErrorKind::NotFound)?;
    let outline = |entry: &Entry| (entry.kind(), entry.stat.st_mode & 0o777, entry.stat.st_size);
    if outline(&copy) != outline(real) {
        return Ok(false);
    }
    if real.kind() != Kind::File {
        return Ok(real.kind() != Kind::Symlink || copy.link_target()? == real.link_target()?);
    }
    let (mut other, mut expected) = (File::open(real::proc_path(&copy.fd))?, Vec::new());
    let compared = read_chunks(real, |chunk| {
        expected.resize(chunk.len(), 0);
        other.read_exact(&mut expected)?;
        if expected == chunk { Ok(()) } else { Err(ErrorKind::InvalidData.into()) }
    });
    // What cannot be compared is reported as a change, and showing it then gives the cause.
    Ok(compared.is_ok())
}

fn read_chunks(entry: &Entry, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    match entry.kind() {
        Kind::File => {}
        Kind::Symlink => return each(&entry.link_target()?),
        Kind::Directory | Kind::Special => return Ok(()),
    }
    let mut file = File::open(real::proc_path(&entry.fd))?;
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    while total.max(entry.stat.st_size.unsigned_abs()) <= MAX_SIZE {
        let count = file.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        each(&buffer[..count])?;
        total += count as u64;
    }
    Err(io::Error::new(ErrorKind::FileTooLarge, "it is larger than 1 GiB"))
}
