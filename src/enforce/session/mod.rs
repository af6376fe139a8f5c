//! A session carries out the monitor's verdicts: it stores and records a raise, flushes what the
//! raise would strand, and only then gives a permit.

mod change;
mod lease;
mod permit;
mod record;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

pub use change::reset_stopped;
pub use lease::{Lease, Terms};
use parking_lot::{Mutex, RwLock};
pub use permit::{Action, Caller, Halt, Permit};
pub use record::Refused;

use crate::decide::level::Level;
pub use crate::decide::monitor::{Flow, Outlet, Subject};
use crate::decide::policy::Policy;
use crate::enforce::audit::{Event, Log};
use crate::enforce::state::{self, SessionDir, Stored};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(
        "cannot write to the state directory: {0}; check that its disk is writable and not full"
    )]
    Store(io::Error),
    #[error(
        "session {name} would be at {taint}, above the ceiling {ceiling}; \
         use another session, or `taintfs reset --session {name}`"
    )]
    AboveCeiling { name: String, taint: Level, ceiling: Level },
    #[error(transparent)]
    Refused(#[from] Refused),
}

// Not derived: as a source too, the cause would be printed twice.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Store(error)
    }
}

/// Something that holds data or processes for a session: a FUSE connection, a sandbox, a gate.
///
/// Hooks run with no lock held that a request needs, and may wait for requests to be served.
pub trait Attachment: Send + Sync {
    /// Writes below `level`, or all if it is `None`, are about to be judged anew: send on those
    /// that are already accepted.
    fn flush(&self, _level: Option<Level>) {}
    fn raised(&self, _level: Level) {}
    fn reloaded(&self) {}
    /// A reset begins: end every process. The private files are deleted next.
    fn resetting(&self) {}
    /// The taint has dropped: forget all that was released under the old one.
    fn lowered(&self) {}
}

pub struct Session {
    dir: SessionDir,
    log: Log,
    /// What decisions read. A permit holds it shared, so a change waits for work in progress.
    live: RwLock<Live>,
    /// What is on disk. Its taint is never below the live one. Taken before `live`.
    stored: Mutex<Stored>,
    /// Keeps resets, reloads and arrivals apart. Taken before `stored`.
    changing: Mutex<()>,
    refusals: Mutex<(u64, Option<Event>)>,
    attachments: Mutex<Vec<Weak<dyn Attachment>>>,
}

struct Live {
    policy: Arc<Policy>,
    taint: Level,
    /// One for each live mount and run.
    ceilings: Vec<Level>,
    workdirs: Vec<PathBuf>,
    /// The taint that each reset removed, oldest first.
    resets: Vec<Level>,
    /// The taint that a reset is still clearing out of the kernel's caches.
    pre_reset_taint: Level,
}

impl Live {
    fn subject(&self) -> Subject {
        let ceiling = self.ceilings.iter().copied().min().unwrap_or(Level::Restricted);
        Subject { taint: self.taint, ceiling }
    }
}

impl Session {
    /// Resumes the session stored in `dir`. Damaged state is an error.
    pub fn open(dir: SessionDir, log: Log, policy: Policy) -> Result<Arc<Self>, Error> {
        let stored = dir.load()?;
        let live = Live {
            policy: Arc::new(policy),
            taint: stored.taint,
            ceilings: Vec::new(),
            workdirs: Vec::new(),
            resets: Vec::new(),
            pre_reset_taint: Level::Public,
        };
        Ok(Arc::new(Self {
            dir,
            log,
            live: RwLock::new(live),
            stored: Mutex::new(stored),
            changing: Mutex::default(),
            refusals: Mutex::default(),
            attachments: Mutex::default(),
        }))
    }

    pub fn name(&self) -> &str {
        self.dir.name()
    }

    pub fn dir(&self) -> &SessionDir {
        &self.dir
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.live.read_recursive().policy)
    }

    pub fn subject(&self) -> Subject {
        self.live.read_recursive().subject()
    }

    /// How many resets there have been since the session was opened. It changes as the taint drops.
    pub fn resets(&self) -> u64 {
        self.live.read_recursive().resets.len() as u64
    }

    /// The raise that brought the taint to where it is.
    pub fn cause(&self) -> Option<Event> {
        self.stored.lock().cause.clone()
    }

    /// How many requests were refused since the session was opened, and the last since a reset.
    pub fn refusals(&self) -> (u64, Option<Event>) {
        self.refusals.lock().clone()
    }

    /// Writes out the refusals that the log has only counted so far.
    pub fn flush(&self) -> io::Result<()> {
        self.log.flush()
    }

    pub fn attach(&self, attachment: Weak<dyn Attachment>) {
        let mut attachments = self.attachments.lock();
        attachments.retain(|known| known.strong_count() > 0);
        attachments.push(attachment);
    }

    fn tell(&self, hook: impl Fn(&dyn Attachment)) {
        let attached: Vec<_> = self.attachments.lock().iter().filter_map(Weak::upgrade).collect();
        for attachment in attached {
            hook(&*attachment);
        }
    }
}
