//! The server's hold on its session's namespaces.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::process::{Signal, pidfd_send_signal};

use super::error::{Error, Step};
use super::namespaces::Namespaces;
use super::poll::{is_ready, ready};
use super::wire::{Plan, Progress, Request, exactly};
use super::{Ids, obstacles};
use crate::os::fsnotify::Helper;
use crate::os::ipc::Link;
use crate::os::real;

/// One session's namespaces, shared by all its runs. Every process in them ends when this is dropped.
pub struct Sandbox {
    namespaces: Namespaces,
    /// To init.
    link: Mutex<Link>,
    init: OwnedFd,
    holder: Mutex<Child>,
    system: Vec<PathBuf>,
}

/// A FUSE connection of the sandbox.
pub struct Connection {
    pub device: OwnedFd,
    pub number: u32,
    pub ids: Ids,
    /// It is the second, read-only one.
    pub is_system: bool,
}

impl Sandbox {
    /// `serve` gets each of the filter's two connections, and has to answer its requests from then on.
    /// The second shows the `system` places.
    /// Also returns the listener on which confined processes reach the server, and the process that
    /// causes events for their file watchers.
    pub fn start(
        scratch: &Path,
        system: Vec<PathBuf>,
        serve: impl FnMut(Connection) -> io::Result<()>,
    ) -> Result<(Self, UnixListener, Helper), Error> {
        let is_real = |place: &PathBuf| real::canonical(place).is_ok_and(|real| real == *place);
        let system: Vec<_> = system.into_iter().filter(is_real).collect();
        let plan = Plan {
            ids: Ids::choose()?,
            scratch: scratch.into(),
            system: system.iter().map(Into::into).collect(),
        };
        let (link, theirs) = Link::pair().step("make a socket pair")?;
        let (orders, their_orders) = Link::pair().step("make a socket pair")?;
        let mut holder = Command::new("/proc/self/exe")
            .arg0("taintfs")
            .arg("enclose")
            .env_clear()
            .stdin(OwnedFd::from(theirs.into_stream()))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .step("start the holder of the namespaces")?;
        match set_up(&link, holder.id(), &plan, their_orders, serve) {
            Ok((namespaces, init, control)) => {
                let helper = Helper { link: orders, pid: holder.id() };
                let (link, holder) = (Mutex::new(link), Mutex::new(holder));
                Ok((Self { namespaces, link, init, holder, system }, control, helper))
            }
            Err(error) => {
                drop(link);
                let _ = holder.wait();
                Err(obstacles::explain(error))
            }
        }
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// The places that its system connection shows.
    pub fn system_places(&self) -> &[PathBuf] {
        &self.system
    }

    pub fn is_alive(&self) -> bool {
        is_ready(self.init.as_fd(), PollFlags::IN).is_ok_and(|ended| !ended)
    }

    /// A new TCP socket in the session's network namespace.
    pub fn socket(&self, v6: bool) -> io::Result<OwnedFd> {
        let [socket] = exactly(self.ask(&Request::Socket { v6 }, &[])?)?;
        Ok(socket)
    }

    /// A pipe that hangs up once init has no child. Only a process whose reaper was killed is one.
    pub(super) fn watch_orphans(&self) -> io::Result<OwnedFd> {
        let (closed, open) = io::pipe()?;
        let end = OwnedFd::from(open);
        self.ask(&Request::CloseWhenEmpty, &[end.as_fd()])?;
        Ok(closed.into())
    }

    /// Kills every confined process and waits until the last is gone.
    pub fn end(&self) {
        let _ = pidfd_send_signal(&self.init, Signal::KILL);
        // Init stays until its namespace is empty. The holder might have been killed before it.
        let _ = ready([Some((self.init.as_fd(), PollFlags::IN))], None);
        let _ = self.holder.lock().wait();
    }

    fn ask(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> io::Result<Vec<OwnedFd>> {
        let link = self.link.lock();
        link.send(request, fds)?;
        progress(&link).map_err(io::Error::other)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.end();
    }
}

fn set_up(
    link: &Link,
    holder: u32,
    plan: &Plan,
    orders: Link,
    mut serve: impl FnMut(Connection) -> io::Result<()>,
) -> Result<(Namespaces, OwnedFd, UnixListener), Error> {
    link.send(plan, &[orders.as_fd()]).step("instruct the holder of the namespaces")?;
    progress(link)?;
    plan.ids.map(holder)?;
    // If the holder has failed meanwhile, its next message says why.
    let _ = link.send(&(), &[]);
    for is_system in [false, true] {
        let served = exactly(progress(link)?).and_then(|[device]| {
            serve(Connection { device, number: link.receive()?.0, ids: plan.ids, is_system })
        });
        if served.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotConnected) {
            // The mount is gone because the holder has failed, and its last message says why.
            if !is_system {
                progress(link)?;
                link.receive::<u32>().step("hear from the run's init")?;
            }
            progress(link)?;
        }
        served.step("serve the filter")?;
    }
    let mut handed = progress(link)?;
    let namespaces = Namespaces::new(plan.ids, handed.split_off(2.min(handed.len())));
    let parts = namespaces.and_then(|namespaces| Ok((namespaces, exactly(handed)?)));
    let (namespaces, [init, control]) = parts.step("take over the namespaces")?;
    Ok((namespaces, init, control.into()))
}

fn progress(link: &Link) -> Result<Vec<OwnedFd>, Error> {
    let (progress, fds) = link.receive::<Progress>().step("hear from the run's init")?;
    progress.map(|()| fds)
}
