//! The writing end of the record: requests append to a journal, and one thread seals the journals.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::bound::BUDGET;
use super::contact::{Contact, Traffic};
use super::entry::{Entry, Facts, Kind, Touch, now};
use super::journal::{self, Backlog, Journal};
use super::reader::Batch;
use super::seal::Sealer;
use crate::decide::label::Label;
use crate::enforce::audit::{Chain, Files};
use crate::os::sys::memory;

/// A journal is sealed this long after its first entry, and a failure is tried again after as long.
const SEAL_DELAY: Duration = Duration::from_secs(5);

/// There is one for each session at a time.
pub struct Recorder {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    files: Files,
    state: Mutex<State>,
    /// Signalled at a journal's first entry, when it is full, and at the end.
    work: Condvar,
    /// Signalled when a new journal begins, and when sealing fails.
    room: Condvar,
}

struct State {
    open: Unsealed,
    backlog: Backlog,
    /// The journal that is being sealed has more than its file.
    is_sealing_backlog: bool,
    /// A sealed journal, whose file the next one can have.
    spare: Option<Journal>,
    /// No journal is being sealed, so waiting for room would not end.
    is_stalled: bool,
    is_closing: bool,
}

#[derive(Default)]
struct Unsealed {
    number: u64,
    /// The entries. The file is only read after a kill, and by a report.
    bytes: Vec<u8>,
    file: Option<Journal>,
    /// How many of the bytes the file has.
    written: usize,
    lost: u64,
}

impl Unsealed {
    fn has_backlog(&self) -> bool {
        self.written < self.bytes.len() || self.lost > 0
    }
}

impl State {
    fn store_backlog(&mut self) {
        if let Err(error) = self.backlog.set(self.is_sealing_backlog || self.open.has_backlog()) {
            log::warn!("cannot store whether the activity record is complete: {error}");
        }
    }
}

impl Recorder {
    pub fn open(dir: OwnedFd, session: &str) -> io::Result<Self> {
        Self::with_budget(dir, session, BUDGET)
    }

    pub(super) fn with_budget(dir: OwnedFd, session: &str, budget: usize) -> io::Result<Self> {
        let mut chain = Chain::open(journal::files(dir.try_clone()?), session)?;
        let files = journal::files(dir);
        let left = journal::read_all(&files)?;
        if chain.last() == 0 && left.is_empty() {
            chain.append(Batch { began: Some(now()), ..Batch::default() })?;
        }
        let number = left.last().map_or(0, |(number, _)| *number).max(chain.last()) + 1;
        // The last server's backlog ended with it.
        let lost = Backlog::is_set(&files)?.into();
        let state = State {
            open: Unsealed { number, lost, ..Unsealed::default() },
            backlog: Backlog::open(&files)?,
            is_sealing_backlog: false,
            spare: None,
            is_stalled: false,
            is_closing: false,
        };
        let (work, room) = Default::default();
        let shared = Arc::new(Shared { files, state: Mutex::new(state), work, room });
        let ours = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("activity".into()).spawn(move || {
            if let Err(error) = ours.seal_all(Sealer { chain, budget }, left) {
                log::warn!("the activity record is left for the next server to seal: {error}");
            }
            ours.set_stalled(true);
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    pub fn file(&self, taint: Label, Touch { kind, path, label, how, is_repeat }: Touch) {
        let path = path.as_os_str().as_bytes();
        let slash = memchr::memrchr(b'/', path);
        let (name, item) = slash.map_or((&[][..], path), |at| (&path[..at], &path[at + 1..]));
        let traffic = if is_repeat { Traffic::default() } else { Traffic::CALL };
        let facts = Facts { time: now(), kind, label, taint, how: how.bits(), traffic };
        self.shared.append(&Entry { facts, name, item });
    }

    pub fn contact(&self, taint: Label, contact: Contact, traffic: Traffic) {
        let Contact { peer, name, detail, label } = contact;
        let facts = Facts { time: now(), kind: Kind::Gate(peer), label, taint, how: 0, traffic };
        self.shared.append(&Entry { facts, name: name.as_bytes(), item: detail.as_bytes() });
    }

    /// Seals what there is. A later entry stays in its journal, as after a kill.
    pub fn close(&self) {
        self.shared.state.lock().is_closing = true;
        self.shared.work.notify_one();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn append(&self, entry: &Entry) {
        let mut state = self.state.lock();
        let is_at_limit = |state: &State| state.open.bytes.len() >= journal::LIMIT;
        self.room.wait_while(&mut state, |state| is_at_limit(state) && !state.is_stalled);
        if is_at_limit(&state) {
            state.open.lost += 1;
            return state.store_backlog();
        }
        let State { open, spare, .. } = &mut *state;
        let before = open.bytes.len();
        entry.encode(open.number, &mut open.bytes);
        // What fails is tried again with the next entry, and is sealed from memory in any case.
        if let Err(error) = self.write_out(open, spare) {
            log::debug!("cannot write the activity journal: {error}");
        }
        if before == 0 || (before < journal::FULL && open.bytes.len() >= journal::FULL) {
            self.work.notify_one();
        }
        state.store_backlog();
    }

    fn write_out(&self, open: &mut Unsealed, spare: &mut Option<Journal>) -> io::Result<()> {
        let file = match &mut open.file {
            Some(file) => file,
            none => {
                let path = journal::path(&self.files, open.number);
                none.insert(match spare.take() {
                    Some(spare) => spare.reuse(path)?,
                    None => Journal::create(path)?,
                })
            }
        };
        file.write_at(open.written, &open.bytes[open.written..])?;
        open.written = open.bytes.len();
        Ok(())
    }

    /// The work of the sealing thread. `left` are the journals of a server that was killed.
    fn seal_all(&self, mut sealer: Sealer, left: Vec<(u64, Vec<u8>)>) -> io::Result<()> {
        for (number, bytes) in left {
            self.persist(|| sealer.seal(number, &bytes, 0))?;
            // One that stays is known by its number to have been sealed.
            let _ = std::fs::remove_file(journal::path(&self.files, number));
        }
        while let Some(Unsealed { number, bytes, file, lost, .. }) = self.next_due() {
            self.persist(|| sealer.seal(number, &bytes, lost))?;
            let mut state = self.state.lock();
            state.is_sealing_backlog = false;
            state.store_backlog();
            let unused = match bytes.len() < 2 * journal::FULL {
                true => std::mem::replace(&mut state.spare, file),
                false => file,
            };
            let is_idle = state.open.bytes.is_empty();
            drop((state, bytes));
            let _ = unused.map(Journal::delete);
            if is_idle {
                memory::trim();
            }
        }
        self.state.lock().spare.take().map_or(Ok(()), Journal::delete)
    }

    /// Waits until the open journal is due, and begins the next. `None` is the end.
    fn next_due(&self) -> Option<Unsealed> {
        let mut state = self.state.lock();
        let is_below = |size| move |it: &mut State| it.open.bytes.len() < size && !it.is_closing;
        self.work.wait_while(&mut state, is_below(1));
        self.work.wait_while_for(&mut state, is_below(journal::FULL), SEAL_DELAY);
        if state.open.bytes.is_empty() {
            return None;
        }
        let next = Unsealed { number: state.open.number + 1, ..Unsealed::default() };
        state.is_sealing_backlog = state.open.has_backlog();
        self.room.notify_all();
        Some(std::mem::replace(&mut state.open, next))
    }

    /// Tries until it works, or the session ends.
    fn persist(&self, mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        loop {
            let outcome = attempt();
            self.set_stalled(outcome.is_err());
            let mut state = self.state.lock();
            if outcome.is_ok() || state.is_closing {
                return outcome;
            }
            self.work.wait_while_for(&mut state, |state| !state.is_closing, SEAL_DELAY);
        }
    }

    fn set_stalled(&self, is_stalled: bool) {
        self.state.lock().is_stalled = is_stalled;
        self.room.notify_all();
    }
}
