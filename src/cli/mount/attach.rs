//! Making one mount, here in the caller's namespace, and handing it to the server.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;

use anyhow::{Result, ensure};
use rustix::fs::{Mode, OFlags};

use super::Job;
use super::plan::Target;
use crate::control::{self, Client, Request};
use crate::mounts::{self, Detached, Kind, Source};
use crate::text::printable;
use crate::{ipc, real, state};

/// Mounts at the target's point, in place of the dead mount there, if any.
pub fn mount(job: &Job<'_>, client: &Client, target: &Target) -> Result<()> {
    let source = Source {
        kind: target.kind(),
        session: job.args.session.to_string(),
        uid: rustix::process::geteuid().as_raw(),
        store: job.store.id(),
        id: state::random_id()?,
    };
    // Bound before the mount shows, so that whoever meets it can already queue for what it covers.
    let lender = ipc::listen(&source.lender())?;
    let handover = Handover { job, client, target, source, lender };
    if mounts::privileged() { handover.by_system_call() } else { handover.by_fusermount() }
}

struct Handover<'a> {
    job: &'a Job<'a>,
    client: &'a Client,
    target: &'a Target,
    source: Source,
    lender: UnixListener,
}

impl Handover<'_> {
    /// The filesystem is being served before it enters the tree.
    fn by_system_call(self) -> Result<()> {
        let (mount, device) = Detached::new(&self.source.to_string(), self.job.args.allow_other)?;
        self.send(device, mount.device_number()?.1)?;
        let point = &self.target.point;
        Ok(if self.target.present.is_some() { mount.replace(point) } else { mount.attach(point) }?)
    }

    fn by_fusermount(self) -> Result<()> {
        let point = &self.target.point;
        if self.target.present.is_some() {
            ensure!(
                self.source.kind == Kind::Beside,
                "its server died, and only root can replace the mount without uncovering the real \
                 directory; stop whatever uses it, run `taintfs unmount {}`, then mount again",
                printable(point)
            );
            mounts::unmount(point, true)?;
        }
        let device = mounts::fusermount(point, &self.source, self.job.args.allow_other)?;
        let top = rustix::fs::open(point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let sent = self.send(device, mounts::device_of(top)?.1);
        if sent.is_err() {
            mounts::unmount(point, true)?;
        }
        sent
    }

    fn send(&self, device: OwnedFd, connection: u32) -> Result<()> {
        let request = Request::Mount(Box::new(control::Mount {
            sources: self.job.sources.clone(),
            source: self.source.clone(),
            point: self.target.point.clone().into(),
            ceiling: self.job.args.ceiling,
            allow_other: self.job.args.allow_other,
            connection,
        }));
        let mut fds = vec![device.as_fd(), self.target.root.as_fd(), self.lender.as_fd()];
        fds.extend(real::namespaces());
        self.client.call::<()>(&request, &fds)?;
        Ok(())
    }
}
