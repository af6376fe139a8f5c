//! The directory of all sessions.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FlockOperation, Mode};
use rustix::io::Errno;
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

use super::directory::{entries, open_dir};
use super::error::Error;
use super::name::{Name, random_id};
use super::remove;
use super::session_dir::{self, Lock, Marker, SessionDir};
use crate::os::real;

pub const RETIRED_KEPT: usize = 100;

/// The directory that holds all of one user's sessions.
#[derive(Debug)]
pub struct Store {
    sessions: OwnedFd,
    /// The real path of `sessions`.
    path: PathBuf,
}

impl Store {
    /// Opens the state directory, which a mount may cover, and makes it if it is missing.
    pub fn open(state_dir: &Path) -> Result<Self, Error> {
        let open = || {
            let sessions = real::create_dir_all(&state_dir.join("sessions"), Mode::RWXU)?;
            let status = fs::fstat(&sessions)?;
            if status.st_uid != geteuid().as_raw() || status.st_mode & 0o022 != 0 {
                return Err(io::Error::other("another user can write to it"));
            }
            Ok(Self { path: real::path_of(&sessions)?, sessions: open_dir(sessions, ".")? })
        };
        open().map_err(|cause| Error::Unusable { path: state_dir.to_owned(), cause })
    }

    /// Tells this state directory from the user's others, in socket names and the mount table.
    pub fn id(&self) -> String {
        hex::encode(&Sha256::digest(self.path.as_os_str().as_bytes())[..6])
    }

    /// Every session's name, sorted.
    pub fn names(&self) -> Result<Vec<Name>, Error> {
        let entries = entries(&self.sessions).map_err(|cause| self.unusable(cause))?;
        let mut names: Vec<Name> =
            entries.iter().filter_map(|entry| entry.to_str().ok()?.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    pub fn find(&self, name: &Name) -> Result<Option<SessionDir>, Error> {
        match self.open_session(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(|cause| self.unusable(cause)),
        }
    }

    /// Opens a session, making it PUBLIC if it is new.
    pub fn find_or_create(&self, name: &Name) -> Result<SessionDir, Error> {
        match self.find(name)? {
            Some(dir) => Ok(dir),
            None => self.create(name).map_err(|cause| self.unusable(cause)),
        }
    }

    /// Waits until no other command is changing this user's mounts.
    pub fn lock_mounts(&self) -> io::Result<Lock> {
        let dir = open_dir(&self.sessions, ".")?;
        fs::flock(&dir, FlockOperation::LockExclusive)?;
        Ok(Lock(dir))
    }

    /// The sessions that have this marker, the most recently marked first.
    pub fn newest_first(&self, marker: Marker) -> io::Result<Vec<Name>> {
        let dated = |name: Name| {
            let path = format!("{name}/{}", marker.file_name());
            let stat = fs::statat(&self.sessions, path, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Some(((stat.st_mtime, stat.st_mtime_nsec), name))
        };
        let names = self.names().map_err(io::Error::other)?;
        let mut marked: Vec<_> = names.into_iter().filter_map(dated).collect();
        marked.sort();
        Ok(marked.into_iter().rev().map(|(_, name)| name).collect())
    }

    /// Deletes the oldest retired sessions, with their logs, beyond the newest [`RETIRED_KEPT`].
    pub fn prune(&self) -> io::Result<()> {
        for name in self.newest_first(Marker::Retired)?.iter().skip(RETIRED_KEPT) {
            let Ok(dir) = self.open_session(name) else { continue };
            if let Some(_stopped) = dir.try_lock()?.filter(|_| dir.is_retired()) {
                self.delete(name)?;
            }
        }
        Ok(())
    }

    fn delete(&self, name: &Name) -> io::Result<()> {
        let doomed = format!(".old-{}", random_id()?);
        fs::renameat(&self.sessions, name.as_str(), &self.sessions, &doomed)?;
        remove::tree(&self.sessions, &doomed)
    }

    /// A session appears with its taint file or not at all, so a missing file always means damage.
    /// Nothing is synced: a crash can only lose a session that has read nothing.
    fn create(&self, name: &Name) -> io::Result<SessionDir> {
        let draft = format!(".new-{}", random_id()?);
        fs::mkdirat(&self.sessions, &draft, Mode::RWXU)?;
        let dir = open_dir(&self.sessions, &draft)?;
        let placed = session_dir::initialize(&dir).and_then(|()| {
            Ok(fs::renameat(&self.sessions, &draft, &self.sessions, name.as_str())?)
        });
        if let Err(error) = placed {
            remove::tree(&self.sessions, &draft)?;
            if !matches!(Errno::from_io_error(&error), Some(Errno::NOTEMPTY | Errno::EXIST)) {
                return Err(error);
            }
        }
        self.open_session(name)
    }

    fn open_session(&self, name: &Name) -> io::Result<SessionDir> {
        let dir = open_dir(&self.sessions, name.as_str())?;
        Ok(SessionDir::new(name.clone(), dir, self.path.join(name.as_str())))
    }

    fn unusable(&self, cause: io::Error) -> Error {
        Error::Unusable { path: self.path.clone(), cause }
    }
}
