//! Keeping a SQLite database in WAL mode to one page cache at a time.
//!
//! Its users share an index by mapping the `-shm` file, and a mapping through a connection is not
//! the same memory as one outside it. So the first side to use the index claims it: the other side
//! finds the database locked. The offsets are those of SQLite's file format.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use crate::enforce::vfs::store::{File, Identity, Lock, LockKind, Locker};

const SUFFIX: &[u8] = b"-shm";
/// The index's lock bytes. Each user holds a lock on the last for as long as it lives.
const INDEX_LOCKS: Lock = Lock::new(LockKind::Exclusive, 120, 128);
/// Each new reader of the database locks this byte for a moment, and gives up if it cannot.
const PENDING: Lock = Lock::new(LockKind::Exclusive, 0x4000_0000, 0x4000_0000);

pub fn is_index_lock(file: &File, lock: Lock) -> bool {
    lock.start >= INDEX_LOCKS.start
        && lock.end <= INDEX_LOCKS.end
        && file.last_paths().path().as_os_str().as_bytes().ends_with(SUFFIX)
}

pub fn is_pending_byte(lock: Lock) -> bool {
    (lock.start, lock.end) == (PENDING.start, PENDING.end) && lock.kind != LockKind::Unlock
}

/// This connection's sole use of one database. Its own users lock against each other elsewhere.
pub struct Claim {
    _index: Locker,
    database: Option<(Locker, Identity)>,
    holds_pending: bool,
}

impl Claim {
    /// `EAGAIN` if the index is in use elsewhere.
    pub fn on(index_file: &File) -> Result<Self> {
        let index = Locker::on(index_file)?;
        // A read-only descriptor cannot exclude anyone, so it cannot use the index safely.
        index
            .set(INDEX_LOCKS)
            .map_err(|errno| if errno == Errno::BADF { Errno::AGAIN } else { errno })?;
        let database_name =
            |name: &[u8]| Some(OsString::from_vec(name.strip_suffix(SUFFIX)?.to_vec()));
        let database = Locker::beside(index_file, OFlags::RDWR, database_name).ok();
        let mut claim = Self { _index: index, database, holds_pending: false };
        claim.hold_pending();
        Ok(claim)
    }

    /// The index's locks are what prevents damage. This one makes SQLite say "database is locked" at
    /// once, where it would retry for ten seconds and then blame the locking protocol.
    fn hold_pending(&mut self) -> bool {
        self.holds_pending = self.holds_pending
            || self.database.as_ref().is_some_and(|(locker, _)| locker.set(PENDING).is_ok());
        self.holds_pending
    }
}

#[derive(PartialEq, Eq)]
pub enum Admission {
    /// The connection holds the pending byte for all its users.
    Granted,
    /// The byte is to be locked like any other.
    Open,
}

/// Judges a lock on a database's pending byte. `EAGAIN` if its index is in use elsewhere.
pub fn admits<'a>(
    mut claims: impl Iterator<Item = &'a mut Claim>,
    database: &File,
) -> Result<Admission> {
    let is_ours = |claim: &&mut Claim| {
        claim
            .database
            .as_ref()
            .is_some_and(|(_, identity)| identity.same_file(&database.opened().identity))
    };
    if let Some(claim) = claims.find(is_ours) {
        return Ok(if claim.hold_pending() { Admission::Granted } else { Admission::Open });
    }
    let index_name = |name: &[u8]| Some(OsString::from_vec([name, SUFFIX].concat()));
    match Locker::beside(database, OFlags::RDONLY, index_name) {
        Ok((index, _)) if index.conflict(INDEX_LOCKS)?.is_some() => Err(Errno::AGAIN),
        _ => Ok(Admission::Open),
    }
}
