//! The warden's own side.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::{io, thread};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags};

use super::device::Device;
use super::{MountHandover, Order};
use crate::os::ipc::Link;

const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
const MOMENT: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

struct Watched {
    device: Device,
    estate: Option<MountHandover>,
}

impl Watched {
    /// Whether the connection is to stay open for another server.
    fn is_kept(&self) -> bool {
        let is_heritable = self.estate.as_ref().is_some_and(|e| e.deed.predecessors.is_some());
        is_heritable && self.device.expire_names().is_ok()
    }
}

/// Watches the server `pid`, whose thread `thread` started this process.
pub fn run(link: &Link, pid: u32, thread: u32) -> io::Result<()> {
    // Whatever ends the server, such as Ctrl-C or a service manager, must wait until the work is done.
    let postponed = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    postponed.thread_block()?;
    let death = SigSet::from(Signal::SIGUSR1);
    death.thread_block()?;
    let death = SignalFd::new(&death)?;
    process::setsid()?;

    // Neither the socket nor a pidfd stirs while one thread of the server is stuck. This signal does.
    process::set_parent_process_death_signal(Some(process::Signal::USR1))?;
    let parent = process::getppid().filter(|parent| Pid::as_raw(Some(*parent)) as u32 == pid);
    let server = parent.and_then(|parent| process::pidfd_open(parent, PidfdFlags::empty()).ok());
    let mut alive = server.is_some() && Path::new(&format!("/proc/{pid}/task/{thread}")).exists();

    let mut wards = BTreeMap::new();
    loop {
        let mut fds = [PollFd::new(link, PollFlags::IN), PollFd::new(&death, PollFlags::IN)];
        retry_on_intr(|| poll(&mut fds, (!alive).then_some(&NOW)))?;
        if !fds[0].revents().is_empty() {
            if obey(link, &mut wards).is_err() {
                break;
            }
        } else if alive {
            alive = false;
        } else {
            break;
        }
    }

    for estate in wards.values().filter_map(|ward| ward.estate.as_ref()) {
        let _ = estate.start_lending();
    }
    let (kept, closing): (Vec<_>, Vec<_>) = wards.into_values().partition(Watched::is_kept);
    if let Some(server) = server {
        let open = closing.iter().filter(|ward| !ward.device.abort()).chain(&kept);
        release_callers(open.map(|ward| &ward.device).collect(), &server)?;
    }
    postponed.thread_unblock()?;
    thread::scope(|scope| {
        let kept = kept.into_iter().filter_map(|ward| Some((ward.estate?, Some(ward.device))));
        let closed = closing.into_iter().filter_map(|ward| Some((ward.estate?, None)));
        for (estate, device) in closed.chain(kept) {
            thread::Builder::new().spawn_scoped(scope, || estate.settle(device))?;
        }
        Ok(())
    })
}

fn obey(link: &Link, wards: &mut BTreeMap<u64, Watched>) -> io::Result<()> {
    match link.receive()? {
        (Order::Watch { ward, connection, deed }, fds) => {
            let mut fds = fds.into_iter();
            let device = Device::new(fds.next().ok_or(io::ErrorKind::InvalidData)?, connection);
            let estate = deed.map(|deed| MountHandover::from_fds(deed, fds)).transpose()?;
            wards.insert(ward, Watched { device, estate });
        }
        (Order::Release { ward }, _) => {
            wards.remove(&ward);
            let _ = link.send(&(), &[]);
        }
    }
    Ok(())
}

/// Fails every request until the last thread of the server is gone.
fn release_callers(mut open: Vec<&Device>, server: &OwnedFd) -> io::Result<()> {
    while !open.is_empty() {
        open.retain(|device| device.resend().is_ok() && device.refuse_waiting().is_ok());
        if retry_on_intr(|| poll(&mut [PollFd::new(server, PollFlags::IN)], Some(&MOMENT)))? > 0 {
            break;
        }
    }
    Ok(())
}
