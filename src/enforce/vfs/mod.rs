//! File operations for one kernel connection: node numbers in, results out.
//!
//! Each operation locks its paths, finds its object, asks the session for a permit and has the
//! [`store`] act on it. The kernel may cache anything that it has been given, since all of that is at
//! or below the session's taint. [`coherence`] invalidates it when the real tree, the policy or the
//! taint changes. `docs/architecture.md` follows a read and a write, and gives the order of the locks.

mod attributes;
mod coherence;
mod copy_up;
mod held_changes;
mod io;
mod links;
mod list;
mod locks;
mod lookup;
mod namespace;
mod open;
mod placeholder;
mod read_ahead;
mod record;
mod rename;
mod replay;
mod resolve;
mod sockets;
mod store;
mod stream;
mod system;
mod tables;
mod types;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use io::{Buffer, WriteMode};
pub use list::Item;
pub use open::Opened;
use parking_lot::{Condvar, Mutex};
use rustix::io::Errno;
pub use store::{Changes, Creator, Lock, LockKind, New, Stat, ViewKind};
pub use stream::Stream;
pub use types::{Attributes, Caches, Entry, Error, ROOT, Request, Result, View};

use crate::decide::monitor::{Cause, Monitor};
use crate::enforce::session::{Action, Attachment, Halt, Permit, Session};
use crate::enforce::state::{Moves, NamespaceLocks};

const MAX_CACHED_DIRS: u64 = 1024;
/// Only a file that is moved again and again uses these up.
const MAX_ATTEMPTS: usize = 64;

pub struct Vfs {
    session: Arc<Session>,
    kind: ViewKind,
    store: store::Store,
    kernel: OnceLock<Arc<dyn Caches>>,

    // Locks, in the order in which they are taken.
    copies: copy_up::Copies,
    path_locks: tables::PathLocks,
    namespace: NamespaceLocks,
    /// Never held across a system call that can block.
    nodes: Mutex<tables::Nodes>,
    /// Signals that a node's page cache has been unlocked.
    pages_unlocked: Condvar,

    // What is kept between requests.
    handles: tables::Handles,
    dirs: tables::DirCache,
    removed: tables::RemovedFiles,
    maybe_open: tables::MaybeOpen<Arc<store::File>>,
    retries: Mutex<tables::Retries<Arc<store::File>>>,
    known_links: links::KnownLinks,
    moves_up: Moves,
    locks: locks::Locks,
    /// Each thread that reads ahead holds a reference.
    readers_ahead: Arc<()>,

    // What keeps the kernel's caches true.
    queue: coherence::Queue,
    watches: coherence::Watches,
    own_events: coherence::OwnEvents,
    negative: coherence::NegativeDentries,
    mounts: coherence::MountTable,
    /// A [`coherence::Task::ReleaseDisks`] is on its way.
    is_release_due: AtomicBool,

    // What tells a run's watchers of outside changes.
    backlog: replay::Backlog,
    replay: replay::Replay,
    /// As `own_events`, for directories where a change may go to the upper layer and send no event.
    own_layered_events: coherence::OwnEvents,
}

impl Vfs {
    pub fn new(session: Arc<Session>, view: View) -> std::io::Result<Arc<Self>> {
        let state = session.dir();
        let confined = matches!(view.kind, ViewKind::Run { .. });
        let private = confined.then(|| state.private()).transpose()?;
        let store = store::Store::new(view.kind, private, state.drafts(), session.layout())?;
        let root = store.root(view.root, view.path)?;
        let stat = store.stat_dir(&root, &session.policy())?;
        let era = tables::era(view.kind.predecessors());
        let watches = coherence::Watches::new();
        let watched = watches.watch(ROOT, &root);
        let capacity = (store::descriptor_limit() / 16).clamp(8, MAX_CACHED_DIRS) as usize;
        Ok(Arc::new(Self {
            kind: view.kind,
            store,
            kernel: OnceLock::new(),
            copies: copy_up::Copies::default(),
            path_locks: tables::PathLocks::default(),
            namespace: state.namespace_locks()?,
            nodes: Mutex::new(tables::Nodes::new(&stat, era)),
            pages_unlocked: Condvar::new(),
            handles: tables::Handles::new(era),
            dirs: tables::DirCache::new(tables::CachedDir::new(root, watched, false), capacity),
            removed: tables::RemovedFiles::new(capacity),
            maybe_open: tables::MaybeOpen::new(capacity * 4),
            retries: Mutex::default(),
            known_links: links::KnownLinks::default(),
            moves_up: state.moves()?,
            locks: locks::Locks::default(),
            readers_ahead: Arc::default(),
            queue: coherence::Queue::new()?,
            watches,
            own_events: coherence::OwnEvents::default(),
            negative: coherence::NegativeDentries::default(),
            mounts: coherence::MountTable::new()?,
            is_release_due: AtomicBool::new(false),
            backlog: replay::Backlog::default(),
            replay: replay::Replay::default(),
            own_layered_events: coherence::OwnEvents::default(),
            session,
        }))
    }

    /// Starts keeping the kernel's caches true. Call it before the first request.
    pub fn connect(self: &Arc<Self>, kernel: Arc<dyn Caches>) -> std::io::Result<()> {
        self.kernel.get_or_init(|| kernel);
        self.session.attach(Arc::downgrade(self) as std::sync::Weak<dyn Attachment>);
        let vfs = Arc::clone(self);
        std::thread::Builder::new().name("coherence".into()).spawn(move || vfs.keep_coherent())?;
        Ok(())
    }

    /// Ends the threads that work for this connection.
    pub fn disconnect(&self) {
        self.queue.close();
        self.backlog.close();
        self.locks.close();
    }

    /// Runs an operation to its end, raising the taint for it as needed.
    pub fn attempt<T>(
        &self,
        request: &Request,
        mut operation: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut made_room = false;
        for _ in 0..MAX_ATTEMPTS {
            match operation() {
                Err(Error::Raise(_) | Error::Unread(_)) if !request.may_wait => {
                    return Err(Error::Wait);
                }
                Err(Error::Raise(cause)) => self.raise(request, *cause)?,
                Err(Error::Unread(questions)) => {
                    self.session.history().read(&self.session.policy(), &questions)
                }
                Err(Error::Again) => {}
                Err(Error::Os(Errno::MFILE)) if !made_room => {
                    self.close_spare_descriptors();
                    made_room = true;
                }
                Err(Error::Os(Errno::STALE)) => {
                    self.retries.lock().begin(request.caller.pid, Instant::now());
                    return Err(Errno::STALE.into());
                }
                done => return done,
            }
        }
        Err(Errno::BUSY.into())
    }

    fn close_spare_descriptors(&self) {
        self.dirs.clear();
        self.removed.clear();
    }

    fn raise(&self, request: &Request, cause: Cause) -> Result<()> {
        self.session.raise(request.caller, cause).map_err(|refused| Error::Refused(refused.reason))
    }

    fn is_confined(&self) -> bool {
        matches!(self.kind, ViewKind::Run { .. })
    }

    fn permit<A: Action>(&self, request: &Request, action: A) -> Result<Permit<'_, A>> {
        if self.is_replay(request) && self.consult(|monitor| action.verdict(monitor)).is_err() {
            // The session has not asked, so there is no taint to raise and no refusal to log.
            return Err(Errno::ACCESS.into());
        }
        self.session.permit(request.caller, self.is_confined(), action).map_err(|halt| match halt {
            Halt::Raise(cause) => Error::Raise(Box::new(cause)),
            Halt::Unread(questions) => Error::Unread(questions),
            Halt::Refused(refused) => Error::Refused(refused.reason),
        })
    }

    fn consult<T>(&self, question: impl FnOnce(&Monitor) -> T) -> T {
        self.session.consult(self.is_confined(), question)
    }

    /// Nothing that uses this runs before [`Self::connect`].
    fn kernel(&self) -> &Arc<dyn Caches> {
        self.kernel.wait()
    }
}
