//! The warden's own side.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags};

use super::Order;
use super::device::Device;
use crate::daemon::spawn;
use crate::ipc::Link;
use crate::{mounts, real};

const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
const MOMENT: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

struct Watched {
    device: Device,
    cover: Option<Covered>,
}

struct Covered {
    mount: String,
    directory: OwnedFd,
    lender: UnixListener,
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

    let (devices, covers): (Vec<_>, Vec<_>) =
        wards.into_values().map(|ward: Watched| (ward.device, ward.cover)).unzip();
    let lent = covers.into_iter().flatten().map(lend).collect::<io::Result<Vec<_>>>();
    if let Some(server) = server {
        release_callers(&devices, &server)?;
    }
    drop(devices);
    postponed.thread_unblock()?;
    await_unmount(&lent?)
}

fn obey(link: &Link, wards: &mut BTreeMap<u64, Watched>) -> io::Result<()> {
    match link.receive()? {
        (Order::Watch { ward, connection, mount }, fds) => {
            let mut fds = fds.into_iter();
            let device = Device::new(fds.next().ok_or(io::ErrorKind::InvalidData)?, connection);
            let cover = mount.and_then(|mount| {
                Some(Covered { mount, directory: fds.next()?, lender: fds.next()?.into() })
            });
            wards.insert(ward, Watched { device, cover });
            real::keep_namespaces(fds)
        }
        (Order::Release { ward }, _) => {
            wards.remove(&ward);
            let _ = link.send(&(), &[]);
            Ok(())
        }
    }
}

/// Fails every request until the last thread of the server is gone.
fn release_callers(devices: &[Device], server: &OwnedFd) -> io::Result<()> {
    let mut open: Vec<_> = devices.iter().filter(|device| !device.abort()).collect();
    while !open.is_empty() {
        open.retain(|device| device.resend().is_ok() && device.refuse_waiting().is_ok());
        if retry_on_intr(|| poll(&mut [PollFd::new(server, PollFlags::IN)], Some(&MOMENT)))? > 0 {
            break;
        }
    }
    Ok(())
}

fn lend(Covered { mount, directory, lender }: Covered) -> io::Result<String> {
    spawn("lender", move || real::lend(&lender, directory.as_fd()))?;
    Ok(mount)
}

fn await_unmount(ids: &[String]) -> io::Result<()> {
    let changes = File::open("/proc/self/mountinfo")?;
    let is_ours =
        |mount: &mounts::Mount| mount.source.as_ref().is_some_and(|s| ids.contains(&s.id));
    while !ids.is_empty() && mounts::table()?.iter().any(is_ours) {
        retry_on_intr(|| poll(&mut [PollFd::new(&changes, PollFlags::PRI)], None))?;
    }
    Ok(())
}
