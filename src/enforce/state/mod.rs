//! The state directory: each session's taint, private files and audit log.

mod moves;
mod name;
mod names;
pub mod remove;
mod session_dir;
pub mod upper;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

pub use moves::{Moved, Moves, Sighting, moves_so_far};
pub use name::{BadName, Name, random_id};
pub use names::SharedNames;
pub use session_dir::{Lock, SessionDir, Stored};

use crate::os::real;
use crate::os::text::printable;

pub const RETIRED_KEPT: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the state directory {}: {cause}; repair it, or set TAINTFS_STATE_DIR",
        printable(.path)
    )]
    Unusable { path: PathBuf, cause: io::Error },
    #[error(
        "the taint of session {session} is unknown, because {} is damaged ({cause}); end whatever \
         ran in the session, then run `taintfs reset --session {session}`",
        printable(.path)
    )]
    Damaged { session: Name, path: PathBuf, cause: String },
}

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
        let entries = remove::entries(&self.sessions).map_err(|cause| self.unusable(cause))?;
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
        let own = open_dir(&self.sessions, ".")?;
        fs::flock(&own, FlockOperation::LockExclusive)?;
        Ok(Lock(own))
    }

    /// Deletes the oldest retired sessions, with their logs, beyond the newest [`RETIRED_KEPT`].
    pub fn prune(&self) -> io::Result<()> {
        let names = self.names().map_err(io::Error::other)?;
        let dated = |name| Some((self.open_session(name).ok()?.retired_at()?, name));
        let mut retired: Vec<_> = names.iter().filter_map(dated).collect();
        retired.sort();
        for (_, name) in retired.into_iter().rev().skip(RETIRED_KEPT) {
            let Ok(dir) = self.open_session(name) else { continue };
            if let Some(_stopped) = dir.try_lock()?.filter(|_| dir.retired_at().is_some()) {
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

fn open_dir(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}
