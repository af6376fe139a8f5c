//! Serving what `taintfs mount` has mounted. The server itself never mounts or unmounts.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::listen::Listening;
use super::server::Daemon;
use super::thread::spawn;
use super::warden::{MountHandover, MountInfo};
use crate::decide::label::Label;
use crate::enforce::fuse::{View, ViewKind};
use crate::enforce::session::Terms;
use crate::os::mounts::Kind;
use crate::os::real;
use crate::os::text::printable;
use crate::serve::control::{Mount, Mounted, Origin};

pub(super) fn serve(daemon: &Arc<Daemon>, mount: Mount, fds: Vec<OwnedFd>, pid: u32) -> Result<()> {
    let Mount { sources, source, point, ceiling, allow_other, origin } = mount;
    let join = || {
        let (what, start) = (point.clone().into(), Label::PUBLIC);
        let terms = Terms { pid, operation: "mount", what, start, ceiling, workdir: None };
        daemon.join(sources.clone(), terms)
    };
    let (member, (device, handover)) = match origin {
        Origin::New { connection, heritable } => {
            let (id, predecessors) = (source.id.clone(), heritable.then_some(0));
            let info = MountInfo { id, connection, allow_other, predecessors };
            let mut fds = fds.into_iter();
            let device = fds.next().context("a descriptor is missing")?;
            (None, (device, MountHandover::from_fds(info, fds)?))
        }
        Origin::Served => return join().map(drop),
        // A refusal has to come while the warden still has the mount.
        Origin::Inherited => (Some(join()?), MountHandover::inherit(&source, allow_other)?),
    };
    let is_over = source.kind == Kind::Over;
    let registration =
        daemon.warden.watch(&device, handover.info.connection, is_over.then_some(&handover))?;
    let MountHandover { info, directory: root, lender, .. } = handover;
    let lending = lend(lender, &root)?;
    // Only now, because loading the policy may already have to pass a new mount.
    let member = member.map_or_else(join, Ok)?;

    let path = real::path_of(&root)?;
    let (point, directory) = (printable(&point), printable(&path));
    let mounted = Mounted { id: info.id, point, directory, ceiling, allow_other };
    let predecessors = info.predecessors.unwrap_or(0);
    let view = View { root, path, kind: ViewKind::Mount { allow_other, predecessors } };
    let served = daemon.serve_fuse(device, view, registration).context("cannot serve the mount")?;

    daemon.mounts.add(mounted);
    let (daemon, busy) = (Arc::clone(daemon), daemon.busy());
    Ok(spawn("mount", move || {
        served.wait();
        drop((lending, member));
        daemon.mounts.remove(&source.id);
        drop(busy);
    })?)
}

fn lend(listener: UnixListener, directory: &OwnedFd) -> std::io::Result<Listening> {
    let directory = directory.try_clone()?;
    Listening::start(listener, "lender", move |listener| real::lend(listener, directory.as_fd()))
}
