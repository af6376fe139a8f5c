//! File operations for one kernel connection: node numbers in, results out.
//!
//! Each operation finds its object, asks the session for a permit and has the [`store`] act on it.
//! The kernel may cache anything that it has been given, since all of that is at or below the
//! session's taint. [`coherence`] takes it back when the real tree, the policy or the taint changes.

mod attributes;
mod coherence;
mod copy_up;
mod handle;
mod held;
mod held_changes;
mod io;
mod links;
mod locks;
mod lookup;
mod namespace;
mod nodes;
mod open;
mod outdated;
mod reaper;
mod resolve;
mod store;
mod wal;
mod watch;

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dashmap::DashMap;
pub use io::{Buffer, WriteMode};
pub use lookup::Item;
pub use open::Opened;
use parking_lot::{Mutex, RwLock};
use rustix::io::Errno;
pub use store::{Changes, Creator, Lock, LockKind, New, Stat};

use crate::decide::monitor::{Cause, Monitor, Reason};
use crate::enforce::session::{Action, Attachment, Caller, Halt, Permit, Session};
use crate::enforce::state::{Moves, SharedNames};

pub const ROOT: u64 = 1;

/// What a connection shows.
pub struct View {
    pub root: OwnedFd,
    /// The real path of `root`.
    pub path: PathBuf,
    pub kind: ViewKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewKind {
    Mount { allow_other: bool, predecessors: u8 },
    Run { all_ids_mapped: bool },
}

impl ViewKind {
    /// How many servers, now dead, had this connection before.
    pub fn predecessors(self) -> u8 {
        match self {
            Self::Mount { predecessors, .. } => predecessors,
            Self::Run { .. } => 0,
        }
    }
}

/// The kernel's caches for a connection.
pub trait Caches: Send + Sync {
    /// Waits for the directory's lock, which a request in that directory may hold.
    fn expire_entry(&self, parent: u64, name: &OsStr);
    /// The same, but it also detaches what is mounted below the entry.
    fn drop_entry(&self, parent: u64, name: &OsStr);
    fn invalidate_attributes(&self, node: u64);
    /// Also writes back dirty pages and forgets the attributes. Waits for reads and writes of a
    /// regular file.
    fn invalidate_data(&self, node: u64);
    /// Fills the cache of a file on which no request is under way.
    fn store(&self, node: u64, data: &[u8]);
    /// Makes the size at least this. Unlike new attributes, it cannot lose a race with a notice.
    fn extend(&self, node: u64, size: u64);
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub caller: Caller<'static>,
    pub id: u64,
    /// This thread may wait for other requests to be served.
    pub may_wait: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Os(Errno),
    Refused(Reason),
    /// Nothing was done. Ask again where [`Request::may_wait`] holds.
    Wait,
    /// Nothing was done. [`Vfs::attempt`] raises the taint and asks again.
    Raise(Box<Cause>),
    /// Nothing was done that shows. [`Vfs::attempt`] asks again.
    Again,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For a file that was replaced between two steps of one request.
    fn again_if_stale(errno: Errno) -> Self {
        if errno == Errno::STALE { Self::Again } else { Self::Os(errno) }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

/// A node's attributes, and how long the kernel may keep them.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub node: u64,
    pub stat: Stat,
    pub ttl: Duration,
}

/// A name that the kernel now holds one more reference to.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub attributes: Attributes,
    pub generation: u32,
    pub ttl: Duration,
}

pub struct Vfs {
    session: Arc<Session>,
    kind: ViewKind,
    store: store::Store,
    caches: OnceLock<Arc<dyn Caches>>,
    /// Held exclusively to change a name on disk and in `nodes` as one step, and shared to go from
    /// one to the other. Never held while waiting for the kernel or a raise.
    tree: RwLock<()>,
    /// Its lock comes after `tree`. It is held exclusively to move something between levels or to count
    /// a file's names, and shared to give anything a name.
    names: SharedNames,
    moves_up: Moves,
    nodes: Mutex<nodes::Nodes>,
    held: held::Descriptors,
    handles: DashMap<u64, Arc<handle::Handle>, foldhash::fast::RandomState>,
    next_handle: AtomicU64,
    searches: Mutex<links::Searches>,
    moves: Mutex<lookup::Moves>,
    changing: outdated::Changing,
    copies: copy_up::Copies,
    locks: locks::Locks,
    watcher: watch::Watcher,
}

impl Vfs {
    pub fn new(session: Arc<Session>, view: View) -> std::io::Result<Arc<Self>> {
        let confined = matches!(view.kind, ViewKind::Run { .. });
        let private = confined.then(|| session.dir().private()).transpose()?;
        let store = store::Store::new(view.kind, private, session.dir().drafts(), session.layout());
        let root = store.root(view.root, view.path)?;
        let stat = store.stat_dir(&root, &session.policy())?;
        let era = nodes::era(view.kind.predecessors());
        let names = session.dir().shared_names()?;
        let moves_up = session.dir().moves()?;
        let watcher = watch::Watcher::new()?;
        let watched = watcher.watch(ROOT, &root);
        Ok(Arc::new(Self {
            session,
            kind: view.kind,
            store,
            caches: OnceLock::new(),
            tree: RwLock::default(),
            names,
            moves_up,
            nodes: Mutex::new(nodes::Nodes::new(&stat, era)),
            held: held::Descriptors::new(held::HeldDir::new(root, watched, false)),
            handles: DashMap::default(),
            next_handle: AtomicU64::new(era + 1),
            searches: Mutex::default(),
            moves: Mutex::default(),
            changing: outdated::Changing::default(),
            copies: copy_up::Copies::default(),
            locks: locks::Locks::default(),
            watcher,
        }))
    }

    /// Starts keeping the kernel's caches true. Call it before the first request.
    pub fn connect(self: &Arc<Self>, caches: Arc<dyn Caches>) -> std::io::Result<()> {
        self.caches.get_or_init(|| caches);
        self.session.attach(Arc::downgrade(self) as std::sync::Weak<dyn Attachment>);
        let vfs = Arc::clone(self);
        std::thread::Builder::new().name("coherence".into()).spawn(move || vfs.keep_coherent())?;
        Ok(())
    }

    /// Ends the threads that work for this connection.
    pub fn disconnect(&self) {
        self.watcher.close();
        self.locks.close();
    }

    /// Runs an operation to its end, raising the taint for it as needed.
    pub fn attempt<T>(
        &self,
        request: &Request,
        mut operation: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut shed = false;
        // Only a file that is moved again and again uses these up.
        for _ in 0..64 {
            match operation() {
                Err(Error::Raise(_)) if !request.may_wait => return Err(Error::Wait),
                Err(Error::Raise(cause)) => self.raise(request, *cause)?,
                Err(Error::Again) => {}
                Err(Error::Os(Errno::MFILE)) if !shed => {
                    self.held.shed();
                    shed = true;
                }
                Err(Error::Os(Errno::STALE)) => {
                    self.held.expect_retry(request.caller.pid);
                    return Err(Errno::STALE.into());
                }
                done => return done,
            }
        }
        Err(Errno::BUSY.into())
    }

    fn raise(&self, request: &Request, cause: Cause) -> Result<()> {
        self.session.raise(request.caller, cause).map_err(|refused| Error::Refused(refused.reason))
    }

    fn is_confined(&self) -> bool {
        matches!(self.kind, ViewKind::Run { .. })
    }

    fn permit<A: Action>(&self, request: &Request, action: A) -> Result<Permit<'_, A>> {
        self.session.permit(request.caller, self.is_confined(), action).map_err(|halt| match halt {
            Halt::Raise(cause) => Error::Raise(Box::new(cause)),
            Halt::Refused(refused) => Error::Refused(refused.reason),
        })
    }

    fn consult<T>(&self, question: impl FnOnce(&Monitor) -> T) -> T {
        self.session.consult(self.is_confined(), question)
    }

    fn tell_kernel(&self, notice: impl FnOnce(&dyn Caches)) {
        if let Some(caches) = self.caches.get() {
            notice(&**caches);
        }
    }
}
