//! What a mount over a directory leaves behind when its server dies, and how the next server gets it.
//!
//! `fusermount3` cannot mount on top of a FUSE mount, so an ordinary user could replace a dead mount
//! only by uncovering the real directory first. Instead the warden keeps the connection open, refusing
//! every request, and hands it to the next server. The mount itself never changes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use serde::{Deserialize, Serialize};

use super::device::Device;
use crate::os::ipc::Link;
use crate::os::mounts::{self, Mount, Source};
use crate::os::real;
use crate::serve::control;
use crate::serve::daemon::caller::owner_pid;
use crate::serve::daemon::thread::spawn;

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(2);

/// The facts about a mount that outlive its server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MountInfo {
    pub id: String,
    pub connection: u32,
    pub allow_other: bool,
    /// How many servers had the connection before. `None` for a mount that root can simply replace.
    pub predecessors: Option<u8>,
}

pub struct MountHandover {
    pub info: MountInfo,
    /// The real directory.
    pub directory: OwnedFd,
    pub lender: UnixListener,
    /// Where the next server asks for the connection.
    pub successors: UnixListener,
}

/// What a successor must have in common with the dead server: both were fixed when the connection was set up.
#[derive(PartialEq, Serialize, Deserialize)]
struct Claim {
    version: String,
    allow_other: bool,
}

impl Claim {
    fn new(allow_other: bool) -> Self {
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), allow_other }
    }
}

impl MountHandover {
    /// Takes the directory and the two sockets from `fds`. The rest are namespaces to keep.
    pub fn from_fds(info: MountInfo, mut fds: impl Iterator<Item = OwnedFd>) -> io::Result<Self> {
        let mut next = || fds.next().ok_or_else(|| io::Error::other("a descriptor is missing"));
        let handover =
            Self { info, directory: next()?, lender: next()?.into(), successors: next()?.into() };
        real::keep_namespaces(fds)?;
        Ok(handover)
    }

    pub(super) fn fds(&self) -> Vec<BorrowedFd<'_>> {
        let ours = [self.directory.as_fd(), self.lender.as_fd(), self.successors.as_fd()];
        ours.into_iter().chain(real::namespaces()).collect()
    }

    /// Takes a dead mount's device and handover from its warden.
    pub fn inherit(source: &Source, allow_other: bool) -> Result<(OwnedFd, Self)> {
        let ask = || {
            let link = Link::connect(&source.heirs(), source.uid)?.context("no warden keeps it")?;
            link.set_timeout(Some(HANDOVER_TIMEOUT))?;
            link.send(&Claim::new(allow_other), &[])?;
            let (info, fds) =
                link.receive::<Result<MountInfo, String>>().context("no warden keeps it")?;
            let mut fds = fds.into_iter();
            let info = info.map_err(|refusal| anyhow!(refusal))?;
            let device = fds.next().context("a descriptor is missing")?;
            anyhow::Ok((device, Self::from_fds(info, fds)?))
        };
        ask().map_err(|cause| {
            anyhow!(
                "the dead mount cannot be revived ({cause}), and only root can replace it without \
                 uncovering the real directory; stop whatever uses it, run `taintfs unmount` on it, \
                 then mount again"
            )
        })
    }

    /// Lends the directory from a thread that lasts as long as the warden.
    pub(super) fn start_lending(&self) -> io::Result<()> {
        let (lender, directory) = (self.lender.try_clone()?, self.directory.try_clone()?);
        spawn("lender", move || real::lend(&lender, directory.as_fd()))
    }

    /// Looks after a dead mount. It returns when a new server has `device`, or the mount is gone.
    pub(super) fn keep_mount(self, device: Option<Device>) -> io::Result<()> {
        if device.is_some_and(|device| self.await_successor(&device).is_ok()) {
            return Ok(());
        }
        drop(self.successors);
        let changes = File::open("/proc/self/mountinfo")?;
        let is_ours = |mount: &Mount| mount.source.as_ref().is_some_and(|s| s.id == self.info.id);
        while mounts::table()?.iter().any(is_ours) {
            retry_on_intr(|| poll(&mut [PollFd::new(&changes, PollFlags::PRI)], None))?;
        }
        Ok(())
    }

    /// An error when the connection ends first.
    fn await_successor(&self, device: &Device) -> io::Result<()> {
        device.resend()?;
        // Again, for names that the dying server answered after the first time.
        device.expire_names()?;
        loop {
            let mut fds =
                [PollFd::new(device, PollFlags::IN), PollFd::new(&self.successors, PollFlags::IN)];
            retry_on_intr(|| poll(&mut fds, None))?;
            device.refuse_waiting()?;
            if !fds[1].revents().is_empty() {
                let link = Link::from(self.successors.accept()?.0);
                let info = self.check_claim(&link);
                let granted = info.is_ok();
                let fds = [vec![device.as_fd()], self.fds()].concat();
                if control::reply(&link, info, if granted { &fds } else { &[] }).is_ok() && granted
                {
                    return Ok(());
                }
            }
        }
    }

    fn check_claim(&self, link: &Link) -> Result<MountInfo> {
        owner_pid(link)?;
        link.set_timeout(Some(CLAIM_TIMEOUT))?;
        ensure!(
            link.receive::<Claim>()?.0 == Claim::new(self.info.allow_other),
            "it was made with a different --allow-other, or by another version of taintfs"
        );
        let predecessors = self.info.predecessors.and_then(|count| count.checked_add(1));
        ensure!(predecessors.is_some(), "it has been revived {} times", u8::MAX);
        Ok(MountInfo { predecessors, ..self.info.clone() })
    }
}
