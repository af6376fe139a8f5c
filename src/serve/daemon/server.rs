//! What all of a server's requests share.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::activity::{Activity, Busy};
use super::mcp_servers::McpServers;
use super::mount_table::MountTable;
use super::warden::{Registration, Warden};
use crate::enforce::fuse;
use crate::enforce::gate::git;
use crate::enforce::gate::keys::Keys;
use crate::enforce::session::Session;
use crate::enforce::state::Store;
use crate::load::config::Sources;
use crate::serve::control::{Status, Why};

pub struct Daemon {
    pub session: Arc<Session>,
    pub store: Store,
    pub activity: Arc<Activity>,
    pub policy_source: Mutex<PolicySource>,
    pub warden: Arc<Warden>,
    pub mounts: MountTable,
    pub mcp: Arc<McpServers>,
    pub git: Arc<git::Gate>,
    pub keys: Arc<Keys>,
    /// The count of refusals when `hook` last asked.
    pub explained: AtomicU64,
}

/// Where the policy in force came from.
pub(super) struct PolicySource {
    pub sources: Sources,
    /// The command that started the server. The policy was loaded just now for it.
    pub fresh_for: Option<u32>,
    /// Shared by every live member.
    pub members: Arc<()>,
}

/// A FUSE connection that is being served.
#[must_use]
pub struct Served {
    pub connection: fuse::Connection,
    registration: Registration,
}

impl Served {
    /// Returns when the kernel has ended the connection.
    pub fn wait(self) {
        self.connection.wait();
        drop(self.registration);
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

    /// Serves a mounted device. The warden has it first, so that no request is ever without one.
    pub fn serve_fuse(
        &self,
        device: OwnedFd,
        view: fuse::View,
        registration: Registration,
    ) -> io::Result<Served> {
        let connection = fuse::serve(Arc::clone(&self.session), device, view)?;
        Ok(Served { connection, registration })
    }

    pub fn status(&self) -> Status {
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

    pub fn why(&self) -> anyhow::Result<Why> {
        let refusal = match self.session.refusals() {
            (0, _) => Why::logged_refusal(self.session.dir())?,
            (_, last) => last,
        };
        Ok(Why::new(self.status(), refusal, &self.session.policy())
            .with_first_refusal(self.session.dir()))
    }

    pub fn why_if_new(&self) -> anyhow::Result<Option<Why>> {
        let (count, last) = self.session.refusals();
        let is_new = self.explained.fetch_max(count, Ordering::Relaxed) < count && last.is_some();
        is_new.then(|| self.why()).transpose()
    }
}
