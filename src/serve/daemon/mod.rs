//! A session's server: one process that owns the session, its FUSE connections, its gates and its
//! control socket, and that exits when nothing uses it.

mod activity;
mod dispatch;
mod gates;
mod listen;
mod membership;
mod mounts;
mod runs;
mod start;
pub mod warden;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

pub use activity::Busy;
pub use listen::Listening;
pub use membership::Member;
pub use start::{prepare_process, serve};

use crate::enforce::fuse;
use crate::enforce::session::Session;
use crate::serve::control::{Status, Why};
use activity::Activity;
use membership::PolicySource;
use warden::{Ward, Warden};

pub struct Daemon {
    pub session: Arc<Session>,
    activity: Arc<Activity>,
    policy_source: Mutex<PolicySource>,
    warden: Arc<Warden>,
    mounts: mounts::Table,
    gates: Arc<gates::Gates>,
    runs: Arc<runs::Runs>,
    /// The count of refusals when `hook` last asked.
    explained: AtomicU64,
    retiring: AtomicBool,
}

/// A FUSE connection that is being served. The server stays up while this exists.
#[must_use]
pub struct Served {
    connection: fuse::Connection,
    ward: Ward,
    _busy: Busy,
}

impl Served {
    /// Returns when the kernel has ended the connection.
    pub fn wait(self) {
        self.connection.wait();
        drop(self.ward);
    }
}

impl Daemon {
    /// Keeps the server from exiting until the result is dropped. Each control connection holds one.
    pub fn busy(&self) -> Busy {
        self.activity.busy()
    }

    /// Keeps the server, and so its caches, for a while from now, even if nothing uses it.
    pub fn keep_warm(&self) {
        self.activity.keep_warm();
    }

    /// For an unnamed session that is over. On exit its scratch and private files are deleted, and its
    /// log is kept among those of the last few such sessions.
    pub fn retire(&self) {
        self.retiring.store(true, Ordering::Relaxed);
    }

    /// Puts a mounted device under the warden's watch, then serves it.
    pub fn serve_fuse(&self, device: OwnedFd, view: fuse::View) -> io::Result<Served> {
        let ward = self.warden.watch(&device, None, None)?;
        self.serve_watched(device, view, ward)
    }

    fn serve_watched(&self, device: OwnedFd, view: fuse::View, ward: Ward) -> io::Result<Served> {
        let connection = fuse::serve(Arc::clone(&self.session), device, view)?;
        Ok(Served { connection, ward, _busy: self.busy() })
    }

    fn status(&self) -> Status {
        let subject = self.session.subject();
        Status {
            session: self.session.name().to_owned(),
            taint: subject.taint,
            ceiling: subject.ceiling,
            cause: self.session.cause(),
            pid: Some(std::process::id()),
            refusals: self.session.refusals().0,
            mounts: self.mounts.list(),
        }
    }

    fn why(&self) -> anyhow::Result<Why> {
        let refusal = match self.session.refusals() {
            (0, _) => Why::logged_refusal(self.session.dir())?,
            (_, last) => last,
        };
        Ok(Why::new(self.status(), refusal, &self.session.policy()))
    }

    fn why_if_new(&self) -> anyhow::Result<Option<Why>> {
        let (count, last) = self.session.refusals();
        let is_new = self.explained.fetch_max(count, Ordering::Relaxed) < count && last.is_some();
        is_new.then(|| self.why()).transpose()
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}
