//! Serving what `taintfs mount` has mounted. The server itself never mounts or unmounts.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex};

use super::warden::{MountHandover, MountInfo};
use super::{Daemon, Listening, spawn};
use crate::decide::level::Level;
use crate::enforce::fuse::{View, ViewKind};
use crate::enforce::session::Terms;
use crate::os::mounts::Kind;
use crate::os::real;
use crate::os::text::printable;
use crate::serve::control::{Mount, Mounted, Origin};

/// A copy of a mount in another namespace can keep its connection alive for any length of time.
const END_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Table {
    live: Mutex<Vec<Mounted>>,
    ended: Condvar,
}

impl Table {
    pub fn list(&self) -> Vec<Mounted> {
        self.live.lock().clone()
    }

    /// Whether the mount's connection has ended, or does so soon.
    pub fn await_end(&self, id: &str) -> bool {
        let is_live = |live: &mut Vec<Mounted>| live.iter().any(|mount| mount.id == id);
        !self.ended.wait_while_for(&mut self.live.lock(), is_live, END_PATIENCE).timed_out()
    }

    fn remove(&self, id: &str) {
        self.live.lock().retain(|mount| mount.id != id);
        self.ended.notify_all();
    }
}

pub(super) fn serve(daemon: &Arc<Daemon>, mount: Mount, fds: Vec<OwnedFd>, pid: u32) -> Result<()> {
    let Mount { sources, source, point, ceiling, allow_other, origin } = mount;
    let join = || {
        let (what, start) = (point.clone().into(), Level::Public);
        let terms = Terms { pid, operation: "mount", what, start, ceiling, workdir: None };
        daemon.join(sources.clone(), terms)
    };
    let (member, (device, estate)) = match origin {
        Origin::New { connection, heritable } => {
            let (id, predecessors) = (source.id.clone(), heritable.then_some(0));
            let deed = MountInfo { id, connection, allow_other, predecessors };
            let mut fds = fds.into_iter();
            let device = fds.next().context("a descriptor is missing")?;
            (None, (device, MountHandover::from_fds(deed, fds)?))
        }
        Origin::Served => return join().map(drop),
        // A refusal has to come while the warden still has the mount.
        Origin::Inherited => (Some(join()?), MountHandover::inherit(&source, allow_other)?),
    };
    let is_over = source.kind == Kind::Over;
    let ward =
        daemon.warden.watch(&device, Some(estate.deed.connection), is_over.then_some(&estate))?;
    let MountHandover { deed, directory: root, lender, .. } = estate;
    let lending = lend(lender, &root)?;
    // Only now, because loading the policy may already have to pass a new mount.
    let member = member.map_or_else(join, Ok)?;

    let path = real::path_of(&root)?;
    let (point, directory) = (printable(&point), printable(&path));
    let mounted = Mounted { id: deed.id, point, directory, ceiling, allow_other };
    let predecessors = deed.predecessors.unwrap_or(0);
    let view = View { root, path, kind: ViewKind::Mount { allow_other, predecessors } };
    let served = daemon.serve_watched(device, view, ward).context("cannot serve the mount")?;

    daemon.mounts.live.lock().push(mounted);
    let daemon = Arc::clone(daemon);
    Ok(spawn("mount", move || {
        served.wait();
        let _until_announced = daemon.busy();
        drop((lending, member));
        daemon.mounts.remove(&source.id);
    })?)
}

fn lend(listener: UnixListener, directory: &OwnedFd) -> std::io::Result<Listening> {
    let directory = directory.try_clone()?;
    Listening::start(listener, "lender", move |listener| real::lend(listener, directory.as_fd()))
}
