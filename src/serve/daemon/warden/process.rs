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
use super::handover::MountHandover;
use super::order::Order;
use crate::os::ipc::Link;

const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
const RETRY_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

struct Watched {
    device: Device,
    handover: Option<MountHandover>,
}

impl Watched {
    /// Whether the connection is to stay open for another server.
    fn is_kept(&self) -> bool {
        let can_hand_over = self.handover.as_ref().is_some_and(|e| e.info.predecessors.is_some());
        can_hand_over && self.device.expire_names().is_ok()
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

    // Neither the socket nor a pidfd becomes ready while one thread of the server is stuck. This signal does.
    process::set_parent_process_death_signal(Some(process::Signal::USR1))?;
    let parent = process::getppid().filter(|parent| Pid::as_raw(Some(*parent)) as u32 == pid);
    let server = parent.and_then(|parent| process::pidfd_open(parent, PidfdFlags::empty()).ok());
    let mut alive = server.is_some() && Path::new(&format!("/proc/{pid}/task/{thread}")).exists();

    let mut watched = BTreeMap::new();
    loop {
        let mut fds = [PollFd::new(link, PollFlags::IN), PollFd::new(&death, PollFlags::IN)];
        retry_on_intr(|| poll(&mut fds, (!alive).then_some(&NOW)))?;
        if !fds[0].revents().is_empty() {
            if carry_out(link, &mut watched).is_err() {
                break;
            }
        } else if alive {
            alive = false;
        } else {
            break;
        }
    }

    for handover in watched.values().filter_map(|entry| entry.handover.as_ref()) {
        let _ = handover.start_lending();
    }
    let (kept, closing): (Vec<_>, Vec<_>) = watched.into_values().partition(Watched::is_kept);
    if let Some(server) = server {
        let open = closing.iter().filter(|entry| !entry.device.abort()).chain(&kept);
        release_callers(open.map(|entry| &entry.device).collect(), &server)?;
    }
    postponed.thread_unblock()?;
    thread::scope(|scope| {
        let kept = kept.into_iter().filter_map(|entry| Some((entry.handover?, Some(entry.device))));
        let closed = closing.into_iter().filter_map(|entry| Some((entry.handover?, None)));
        for (handover, device) in closed.chain(kept) {
            thread::Builder::new().spawn_scoped(scope, || handover.keep_mount(device))?;
        }
        Ok(())
    })
}

fn carry_out(link: &Link, watched: &mut BTreeMap<u64, Watched>) -> io::Result<()> {
    match link.receive()? {
        (Order::Watch { id, connection, info }, fds) => {
            let mut fds = fds.into_iter();
            let device = Device::new(fds.next().ok_or(io::ErrorKind::InvalidData)?, connection);
            let handover = info.map(|info| MountHandover::from_fds(info, fds)).transpose()?;
            watched.insert(id, Watched { device, handover });
        }
        (Order::Release { id }, _) => {
            watched.remove(&id);
            let _ = link.send(&(), &[]);
        }
    }
    Ok(())
}

/// Fails every request until the last thread of the server is gone.
fn release_callers(mut open: Vec<&Device>, server: &OwnedFd) -> io::Result<()> {
    while !open.is_empty() {
        open.retain(|device| {
            // Before Linux 6.9 this fails, and only requests that the server never read can be failed.
            let _ = device.resend();
            device.refuse_waiting().is_ok()
        });
        if retry_on_intr(|| poll(&mut [PollFd::new(server, PollFlags::IN)], Some(&RETRY_INTERVAL)))?
            > 0
        {
            break;
        }
    }
    Ok(())
}
