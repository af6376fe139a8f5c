//! One session's directory.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::directory::open_dir;
use super::error::Error;
use super::moves::Moves;
use super::name::Name;
use super::namespace_lock::NamespaceLocks;
use super::{remove, upper};
use crate::decide::label::Label;
use crate::enforce::{activity, audit};
use crate::os::real;
use crate::os::text::printable;

const TAINT: &str = "taint.json";
const DRAFT: &str = "taint.new";
const PRIVATE: &str = "private";
const SCRATCH: &str = "scratch";
const REVIEW: &str = "review";
const POLICY: &str = "policy";
const MAX_SIZE: u64 = 1 << 20;

/// What outlives a session's server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    #[serde(flatten, with = "crate::decide::label_fields::stored_taint")]
    pub taint: Label,
    /// The raise that brought the taint to its level.
    pub cause: Option<audit::Event>,
}

impl Stored {
    /// Version 2 is for a taint with compartments, so that a release which would overlook them refuses it.
    fn version(&self) -> u32 {
        if self.taint.compartments.is_empty() { 1 } else { 2 }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    stored: T,
}

/// An empty file that says how far an unnamed session is on its way to deletion. A session has at most
/// one, and a named session has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// It has all its files.
    Unnamed,
    /// Its caches and scratch space have been deleted.
    Trimmed,
    /// It is kept only for its log.
    Retired,
}

impl Marker {
    const ALL: [Self; 3] = [Self::Unnamed, Self::Trimmed, Self::Retired];

    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::Unnamed => "unnamed",
            Self::Trimmed => "trimmed",
            Self::Retired => "retired",
        }
    }
}

/// An exclusive lock, held until dropped.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "closing it unlocks")] pub(super) OwnedFd);

#[derive(Debug)]
pub struct SessionDir {
    name: Name,
    dir: OwnedFd,
    path: PathBuf,
    /// Held while storing. True once the directories above are known to be on disk.
    ancestors_synced: Mutex<bool>,
}

impl SessionDir {
    pub(super) fn new(name: Name, dir: OwnedFd, path: PathBuf) -> Self {
        Self { name, dir, path, ancestors_synced: Mutex::new(false) }
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that holds `sessions`.
    pub fn state_dir(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    pub fn namespace_locks(&self) -> io::Result<NamespaceLocks> {
        NamespaceLocks::new(open_dir(&self.dir, "..")?)
    }

    pub fn moves(&self) -> io::Result<Moves> {
        Moves::open(open_dir(&self.dir, "..")?)
    }

    /// `None` while a server, or another command, holds the session.
    pub fn try_lock(&self) -> io::Result<Option<Lock>> {
        let dir = open_dir(&self.dir, ".")?;
        match fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(Lock(dir))),
            Err(Errno::WOULDBLOCK) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn load(&self) -> Result<Stored, Error> {
        let read = || {
            let file = fs::openat(&self.dir, TAINT, OFlags::CLOEXEC, Mode::empty())?;
            let mut bytes = Vec::new();
            File::from(file).take(MAX_SIZE).read_to_end(&mut bytes)?;
            match serde_json::from_slice::<Versioned<Stored>>(&bytes)? {
                Versioned { version, stored } if version == stored.version() => Ok(stored),
                Versioned { version, .. } => {
                    Err(io::Error::other(format!("format version {version} is not known")))
                }
            }
        };
        read().map_err(|cause: io::Error| Error::Damaged {
            session: self.name.clone(),
            path: self.path.join(TAINT),
            cause: printable(cause.to_string()),
        })
    }

    /// Replaces the stored taint, atomically. It is on disk when this returns.
    pub fn store(&self, stored: &Stored) -> io::Result<()> {
        let mut ancestors_synced = self.ancestors_synced.lock();
        write(&self.dir, DRAFT, stored)?.sync_data()?;
        fs::renameat(&self.dir, DRAFT, &self.dir, TAINT)?;
        fs::fsync(&self.dir)?;
        if !*ancestors_synced {
            self.sync_ancestors()?;
            *ancestors_synced = true;
        }
        Ok(())
    }

    /// Deletes the private files and the scratch space, and forgets what `diff` showed. The directories
    /// themselves stay.
    pub fn wipe(&self) -> io::Result<()> {
        self.wipe_scratch()?;
        self.empty(PRIVATE)?;
        self.empty(REVIEW)?;
        self.remove_if_present(upper::VERSION_LINK)
    }

    pub fn wipe_scratch(&self) -> io::Result<()> {
        self.empty(SCRATCH)
    }

    fn empty(&self, name: &str) -> io::Result<()> {
        match remove::unlock(&self.dir, name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            unlocked => unlocked?,
        }
        let dir = open_dir(&self.dir, name)?;
        if name == SCRATCH {
            // Confined processes outlive a killed server by a moment. Their holder has this lock
            // until then.
            fs::flock(&dir, FlockOperation::LockExclusive)?;
        }
        remove::contents(&dir)?;
        Ok(fs::fsync(&dir)?)
    }

    fn remove_if_present(&self, name: &str) -> io::Result<()> {
        match fs::unlinkat(&self.dir, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// The directory of the copy-on-write view, made on first use.
    pub fn private(&self) -> io::Result<OwnedFd> {
        upper::check_version(&self.dir)?;
        self.subdirectory(PRIVATE)
    }

    /// In doubt it has, so that they are not deleted.
    pub fn has_private_files(&self) -> bool {
        let first = |dir| std::fs::read_dir(real::proc_path(&dir)).map(|mut names| names.next());
        !matches!(self.private().and_then(first), Ok(None))
    }

    /// The directory where `diff` records what it showed, made on first use.
    pub fn review(&self) -> io::Result<OwnedFd> {
        self.subdirectory(REVIEW)
    }

    /// The real path of the scratch space, made on first use. A mount may cover it: see [`real`].
    pub fn scratch(&self) -> io::Result<PathBuf> {
        self.subdirectory(SCRATCH).map(|_| self.path.join(SCRATCH))
    }

    /// The record that all sessions share of the paths that git follows, open for reading and appending.
    pub fn git_pins(&self) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
        Ok(fs::openat(&self.dir, "../.git-pins", flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// Where private copies are made. It lies in the scratch space, so a reset empties it.
    pub fn drafts(&self) -> PathBuf {
        self.path.join(SCRATCH).join("drafts")
    }

    /// Replaces the session's marker. A trimmed session keeps the time of its last run, and so its
    /// place among the others.
    pub fn set_marker(&self, new: Option<Marker>) -> io::Result<()> {
        let path = |marker: Marker| real::proc_path(&self.dir).join(marker.file_name());
        if new == Some(Marker::Trimmed) {
            return std::fs::rename(path(Marker::Unnamed), path(Marker::Trimmed));
        }
        for old in Marker::ALL.into_iter().filter(|old| Some(*old) != new) {
            self.remove_if_present(old.file_name())?;
        }
        new.map_or(Ok(()), |marker| File::create(path(marker))?.set_modified(SystemTime::now()))
    }

    pub fn marked_at(&self, marker: Marker) -> Option<SystemTime> {
        real::proc_path(&self.dir).join(marker.file_name()).metadata().ok()?.modified().ok()
    }

    pub fn is_retired(&self) -> bool {
        self.marked_at(Marker::Retired).is_some()
    }

    /// The policy file that the session last ran under, if that was not the built-in policy.
    pub fn policy_file(&self) -> Option<PathBuf> {
        std::fs::read_link(real::proc_path(&self.dir).join(POLICY)).ok()
    }

    pub fn set_policy_file(&self, file: Option<&Path>) -> io::Result<()> {
        if self.policy_file().as_deref() != file {
            self.remove_if_present(POLICY)?;
            file.map_or(Ok(()), |file| fs::symlinkat(file, &self.dir, POLICY))?;
        }
        Ok(())
    }

    /// When the session last logged anything, such as the start of a run.
    pub fn last_used(&self) -> Option<SystemTime> {
        real::proc_path(&self.dir).join(audit::HEAD).metadata().ok()?.modified().ok()
    }

    /// Opens the audit log for appending. Only the holder of the [`Lock`] may.
    pub fn log(&self) -> io::Result<audit::Log> {
        audit::Log::open(self.dir.try_clone()?, self.name())
    }

    pub fn log_reader(&self) -> io::Result<audit::Reader> {
        Ok(audit::Reader::new(self.dir.try_clone()?, self.name()))
    }

    /// Opens the activity record for appending. Only the holder of the [`Lock`] may.
    pub fn recorder(&self) -> io::Result<activity::Recorder> {
        activity::Recorder::open(self.dir.try_clone()?, self.name())
    }

    /// The activity record, from `since` on.
    pub fn activity(&self, since: activity::Time) -> io::Result<activity::Activity> {
        activity::Activity::read(self.dir.try_clone()?, self.name(), since)
    }

    fn subdirectory(&self, name: &str) -> io::Result<OwnedFd> {
        match fs::mkdirat(&self.dir, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => open_dir(&self.dir, name),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Creating the session synced nothing, and may have made any of the user's directories above it.
    fn sync_ancestors(&self) -> io::Result<()> {
        let device = fs::fstat(&self.dir)?.st_dev;
        for ancestor in self.path.ancestors().skip(1) {
            let Ok(dir) = real::open(ancestor).and_then(|dir| open_dir(dir, ".")) else { break };
            if fs::fstat(&dir)?.st_dev != device {
                break;
            }
            fs::fsync(&dir)?;
        }
        Ok(())
    }
}

pub(super) fn initialize(dir: &OwnedFd) -> io::Result<()> {
    write(dir, TAINT, &Stored { taint: Label::PUBLIC, cause: None }).map(drop)
}

fn write(dir: &OwnedFd, name: &str, stored: &Stored) -> io::Result<File> {
    let mut line = serde_json::to_vec(&Versioned { version: stored.version(), stored })?;
    line.push(b'\n');
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)?);
    file.write_all(&line)?;
    Ok(file)
}
