//! Which of a connection's callers hold which locks, and who waits for one.

use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::wal::{self, Claim};
use crate::enforce::vfs::store::{File, Lock, LockKind, Locker};
use crate::enforce::vfs::tables::Handle;
use crate::enforce::vfs::types::{Error, Request, Result};

/// A release outside sends no event, so a waiter tries again at intervals that grow to this.
const MAX_INTERVAL: Duration = Duration::from_millis(25);

/// One owner's locks that were taken through one access mode.
struct Holder {
    /// With none, it is the handle's `flock`.
    owner: Option<u64>,
    access: OFlags,
    /// The handle that last took one. They go when it does.
    handle: u64,
    pid: u32,
    locker: Locker,
}

#[derive(Default)]
struct FileLocks {
    holders: Vec<Holder>,
    claim: Option<Claim>,
    /// What the locks are on, if not the real file.
    stand_in: Option<Locker>,
}

#[derive(Default)]
struct Table {
    files: HashMap<u64, FileLocks>,
    /// The requests that wait for a lock, and whether each has been interrupted.
    waiting: HashMap<u64, bool>,
    closed: bool,
}

#[derive(Default)]
pub struct Locks {
    table: Mutex<Table>,
    changed: Condvar,
}

impl FileLocks {
    fn of(&self, owner: u64) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |holder| holder.owner == Some(owner))
    }

    fn new_locker(&self, file: &File) -> rustix::io::Result<Locker> {
        self.stand_in.as_ref().map_or_else(|| Locker::on(file), Locker::another)
    }

    fn set(&mut self, handle: (u64, &Handle), owner: u64, lock: Lock) -> rustix::io::Result<()> {
        if lock.kind == LockKind::Unlock {
            return self.of(owner).try_for_each(|holder| holder.locker.set(lock));
        }
        let (access, file) = (handle.1.flags & OFlags::ACCMODE, handle.1.file());
        let suits = |holder: &Holder| {
            holder.owner == Some(owner) && [access, OFlags::RDWR].contains(&holder.access)
        };
        let is_spread = self.of(owner).count() > 1 || self.of(owner).any(|holder| !suits(holder));
        if is_spread && self.is_refused(owner, lock) {
            // Going on would give up what the owner holds of the range.
            return Err(Errno::AGAIN);
        }
        if !self.holders.iter().any(suits) {
            let locker = self.new_locker(&file)?;
            self.holders.push(Holder {
                owner: Some(owner),
                access,
                handle: handle.0,
                pid: lock.pid,
                locker,
            });
        }
        let chosen = self.holders.iter().position(suits).ok_or(Errno::NOLCK)?;
        for (index, holder) in self.holders.iter_mut().enumerate() {
            // An owner's locks never conflict with each other, though two descriptors' would.
            if holder.owner == Some(owner) && index != chosen {
                holder.locker.set(Lock { kind: LockKind::Unlock, ..lock })?;
            }
        }
        let holder = self.holders.get_mut(chosen).ok_or(Errno::NOLCK)?;
        holder.locker.set(lock).map(|()| holder.handle = handle.0)
    }

    /// Whether another owner's lock stands in the way. Every one of this owner's lockers sees such a
    /// lock, while none sees its own.
    fn is_refused(&self, owner: u64, lock: Lock) -> bool {
        let seen = |holder: &Holder, lock| holder.locker.conflict(lock).ok().flatten();
        self.of(owner).filter_map(|holder| seen(holder, lock)).any(|conflict| {
            let byte = conflict.start.max(lock.start);
            self.of(owner).all(|holder| seen(holder, Lock::new(lock.kind, byte, byte)).is_some())
        })
    }

    fn flock(&mut self, (number, handle): (u64, &Handle), lock: Lock) -> rustix::io::Result<()> {
        let is_its = |holder: &&Holder| holder.owner.is_none() && holder.handle == number;
        if !self.holders.iter().any(|holder| is_its(&holder)) {
            let (locker, access) = (self.new_locker(&handle.file())?, handle.flags);
            self.holders.push(Holder {
                owner: None,
                access,
                handle: number,
                pid: lock.pid,
                locker,
            });
        }
        self.holders.iter().find(is_its).ok_or(Errno::NOLCK)?.locker.flock(lock.kind)
    }
}

impl Locks {
    pub fn any_on(&self, node: u64) -> bool {
        self.table.lock().files.contains_key(&node)
    }

    /// Frees the locks for which `ended`, given their owner and handle, is true.
    pub fn release(&self, node: u64, ended: impl Fn(Option<u64>, u64) -> bool) {
        let mut table = self.table.lock();
        if let Some(locks) = table.files.get_mut(&node) {
            locks.holders.retain(|holder| !ended(holder.owner, holder.handle));
            if locks.holders.is_empty() {
                table.files.remove(&node);
            }
            self.changed.notify_all();
        }
    }

    pub fn close(&self) {
        self.table.lock().closed = true;
        self.changed.notify_all();
    }

    /// A file in a private place is nobody else's, and may yet be replaced by its copy. So its locks
    /// are kept apart.
    pub(super) fn set(
        &self,
        handle: (u64, &Handle),
        owner: Option<u64>,
        lock: Lock,
        private: bool,
    ) -> rustix::io::Result<()> {
        let (node, file) = (handle.1.node, handle.1.file());
        if owner.is_none() && !private {
            return file.flock(lock.kind);
        }
        let mut table = self.table.lock();
        if !private && wal::is_pending_byte(lock) {
            let claims = table.files.values_mut().filter_map(|locks| locks.claim.as_mut());
            if wal::admits(claims, &file)? == wal::Admission::Granted {
                return Ok(());
            }
        }
        let locks = match table.files.entry(node) {
            Entry::Occupied(locks) => locks.into_mut(),
            Entry::Vacant(none) => {
                let claim = (!private && wal::is_index_lock(&file, lock))
                    .then(|| Claim::on(&file))
                    .transpose()?;
                let stand_in = (private || claim.is_some()).then(Locker::apart).transpose()?;
                none.insert(FileLocks { holders: Vec::new(), claim, stand_in })
            }
        };
        let set = match owner {
            Some(owner) => locks.set(handle, owner, lock),
            None => locks.flock(handle, lock),
        };
        if locks.holders.is_empty() {
            table.files.remove(&node);
        }
        if lock.kind != LockKind::Exclusive {
            self.changed.notify_all();
        }
        set
    }

    /// Tries `take` until it stops failing with `EAGAIN`, or the request is interrupted.
    pub(super) fn wait(
        &self,
        request: &Request,
        take: impl Fn() -> rustix::io::Result<()>,
    ) -> Result<()> {
        let mut interval = Duration::from_millis(1);
        let outcome = loop {
            match take() {
                Err(Errno::AGAIN) => {}
                taken => break taken,
            }
            let mut table = self.table.lock();
            if *table.waiting.entry(request.id).or_default() || table.closed {
                break Err(Errno::INTR);
            }
            if !request.may_wait {
                return Err(Error::Wait);
            }
            self.changed.wait_for(&mut table, interval);
            interval = MAX_INTERVAL.min(interval * 2);
        };
        self.table.lock().waiting.remove(&request.id);
        Ok(outcome?)
    }

    pub(super) fn conflict(
        &self,
        handle: &Handle,
        owner: u64,
        lock: Lock,
        private: bool,
    ) -> Result<Option<Lock>> {
        let file = handle.file();
        let table = self.table.lock();
        if private && !table.files.contains_key(&handle.node) {
            return Ok(None);
        }
        let none = FileLocks::default();
        let locks = table.files.get(&handle.node).unwrap_or(&none);
        let Some(mut conflict) = match locks.of(owner).next() {
            Some(holder) => holder.locker.conflict(lock),
            None => locks.new_locker(&file)?.conflict(lock),
        }?
        else {
            return Ok(None);
        };
        if locks.holders.is_empty() && wal::is_index_lock(&file, lock) {
            // Sharing it is not an option for this session.
            conflict.kind = LockKind::Exclusive;
        }
        // The real lock has no process. Its holder is the one that does not see it as a conflict.
        let exclusive = Lock { kind: LockKind::Exclusive, ..conflict };
        let mut others =
            locks.holders.iter().filter(|holder| holder.owner.is_some_and(|other| other != owner));
        if let Some(holder) = others.find(|holder| holder.locker.conflict(exclusive) == Ok(None)) {
            conflict.pid = holder.pid;
        }
        Ok(Some(conflict))
    }

    pub(super) fn interrupt(&self, request: u64) -> bool {
        let waited = self.table.lock().waiting.get_mut(&request).map(|ended| *ended = true);
        self.changed.notify_all();
        waited.is_some()
    }
}
