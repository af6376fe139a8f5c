//! Making one mount, here in the caller's namespace, and handing it to the server.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;

use anyhow::Result;
use rustix::fs::{Mode, OFlags};

use super::Job;
use super::plan::{MountState, Target};
use crate::enforce::state;
use crate::os::ipc;
use crate::os::mounts::{self, Detached, Kind, Source};
use crate::os::real;
use crate::serve::control::{self, Client, Origin, Request};

/// Leaves a live mount at the target's point, in place of the dead one there, if any.
pub fn mount(
    job: &Job<'_>,
    client: &Client,
    target: &Target,
    mount_state: MountState,
) -> Result<()> {
    let privileged = mounts::privileged();
    let kept = match mount_state {
        MountState::Live => Some(Origin::Served),
        MountState::Dead if !privileged && target.kind() == Kind::Over => Some(Origin::Inherited),
        MountState::Dead | MountState::Bare => None,
    };
    if let Some((origin, source)) = kept.zip(target.existing_mount.clone()) {
        return Handover { job, client, target, source }.send(origin, &[]);
    }
    let source = Source {
        kind: target.kind(),
        session: job.args.session.to_string(),
        uid: rustix::process::geteuid().as_raw(),
        store: job.store.id(),
        id: state::random_id()?,
    };
    // The sockets are bound before the mount appears, so that a process that finds it can connect.
    let sockets = [ipc::listen(&source.lender())?, ipc::listen(&source.heirs())?];
    let handover = Handover { job, client, target, source };
    if privileged { handover.by_system_call(&sockets) } else { handover.by_fusermount(&sockets) }?;
    // The root has no permissions until the kernel has asked for them, and it discards an answer that
    // races with an invalidation. So `stat` it now, before anything can cause one.
    let _ = rustix::fs::stat(&target.point);
    Ok(())
}

struct Handover<'a> {
    job: &'a Job<'a>,
    client: &'a Client,
    target: &'a Target,
    source: Source,
}

impl Handover<'_> {
    /// The filesystem is being served before it enters the tree.
    fn by_system_call(self, sockets: &[UnixListener]) -> Result<()> {
        let (mount, device) = Detached::new(&self.source.to_string(), self.job.args.allow_other)?;
        let origin = Origin::New { connection: mount.device_number()?.1, heritable: false };
        self.send_new(origin, device, sockets)?;
        let point = &self.target.point;
        Ok(if self.target.existing_mount.is_some() {
            mount.replace(point)
        } else {
            mount.attach(point)
        }?)
    }

    fn by_fusermount(self, sockets: &[UnixListener]) -> Result<()> {
        let point = &self.target.point;
        // A dead mount here is one made with --at, which covers no governed files.
        if self.target.existing_mount.is_some() {
            mounts::unmount(point, true)?;
        }
        let device = mounts::fusermount(point, &self.source, self.job.args.allow_other)?;
        let top = rustix::fs::open(point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let origin = Origin::New { connection: mounts::device_of(top)?.1, heritable: true };
        let sent = self.send_new(origin, device, sockets);
        if sent.is_err() {
            mounts::unmount(point, true)?;
        }
        sent
    }

    fn send_new(&self, origin: Origin, device: OwnedFd, sockets: &[UnixListener]) -> Result<()> {
        let mut fds = vec![device.as_fd(), self.target.root.as_fd()];
        fds.extend(sockets.iter().map(AsFd::as_fd).chain(real::namespaces()));
        self.send(origin, &fds)
    }

    fn send(&self, origin: Origin, fds: &[BorrowedFd<'_>]) -> Result<()> {
        let request = Request::Mount(Box::new(control::Mount {
            sources: self.job.sources.clone(),
            source: self.source.clone(),
            point: self.target.point.clone().into(),
            ceiling: self.job.args.ceiling,
            allow_other: self.job.args.allow_other,
            origin,
        }));
        self.client.call::<()>(&request, fds)?;
        Ok(())
    }
}
