//! The two processes that hold a session's namespaces.
//!
//! The holder makes them and mounts the filter. It stays in the host's PID namespace, which makes
//! FUSE report the host's process ids. Its child, init, builds the tree and reaps orphans. When init
//! ends the kernel kills every confined process, and init ends when the server does. Until then the
//! holder is the [`fsnotify`] helper, which no confined process can see, signal or pose as.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, DumpableBehavior, Pid, PidfdFlags, WaitOptions};

use super::error::{Error, Step};
use super::namespaces::NAMESPACES;
use super::poll::ready;
use super::reaper::reap_all;
use super::tree::{self, Parts};
use super::wire::{Plan, Progress, Request, exactly};
use super::{Ids, ids};
use crate::os::ipc::Link;
use crate::os::mounts::{self, Detached};
use crate::os::sys::{child, disposition, loopback};
use crate::os::{fsnotify, real};

/// The holder's whole life. Its standard input is a socket to the server.
pub fn enclose() -> io::Result<()> {
    let server = Link::from(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    disposition::restore_default(Signal::SIGCHLD);
    let (plan, fds) = server.receive::<Plan>()?;
    let [orders] = exactly(fds)?;
    let (mut orders, mut filter) = (Some(Link::from(UnixStream::from(orders))), None);
    let mut scratch = None;
    let started = claim_scratch(&plan).and_then(|claimed| {
        scratch = Some(claimed);
        let (root, parts) = make_namespaces(&server, &plan)?;
        filter = Some(root.root().step("keep the filter's root")?);
        let init = || {
            (scratch, orders, filter) = (None, None, None);
            init(&server, plan.ids, root, parts).is_err().into()
        };
        child::fork(init).step("start init")
    });
    match started {
        Ok(init) => {
            drop(server);
            rustix::stdio::dup2_stdin(io::stdout())?;
            if let Some((orders, filter)) = orders.zip(filter) {
                // If this fails the server sees a hangup, and the runs go on without those events.
                let _ = cause_events(&orders, &filter, plan.ids, init);
            }
            retry_on_intr(|| process::waitpid(Some(init), WaitOptions::empty()))?;
            Ok(())
        }
        Err(error) => server.send(&Progress::Err(error), &[]),
    }
}

/// Returns when init has ended.
fn cause_events(orders: &Link, filter: &OwnedFd, ids: Ids, init: Pid) -> io::Result<()> {
    let init = process::pidfd_open(init, PidfdFlags::empty())?;
    fsnotify::serve(orders, init.as_fd(), || {
        // FUSE refuses a caller whose ids the user namespace does not map.
        ids.assume().map_err(io::Error::other)?;
        Ok(rustix::fs::openat(filter, "tree", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    })
}

/// Enters the scratch space and locks it, which keeps a reset or a new sandbox waiting until every
/// process of this one is gone.
fn claim_scratch(plan: &Plan) -> Result<File, Error> {
    process::setsid().step("leave the server's process group")?;
    process::umask(Mode::from_raw_mode(0o022));
    // A working directory moves into a new mount namespace, even from beneath a taintfs mount.
    let enter = || io::Result::Ok(process::fchdir(real::open(Path::new(&plan.scratch))?)?);
    let claim = || -> io::Result<File> {
        enter()?;
        if !real::namespaces().is_empty() {
            // It was reached in another namespace, from which nothing can be bound.
            real::uncover()?;
            enter()?;
        }
        let scratch = File::open(".")?;
        scratch.lock()?;
        tree::prepare_scratch(plan.ids)?;
        Ok(scratch)
    };
    claim().step("prepare the session's scratch space")
}

fn make_namespaces(server: &Link, plan: &Plan) -> Result<(Detached, Parts), Error> {
    if mounts::privileged() {
        // If this fails, the mount that needed it says so.
        let _ = tree::unmask();
    }
    unshare(CloneFlags::CLONE_NEWUSER).step("make a user namespace")?;
    report(server, &[])?;
    // Meanwhile the server maps the ids.
    let rest = NAMESPACES.iter().map(|(_, kind)| *kind).collect::<CloneFlags>();
    unshare(rest - CloneFlags::CLONE_NEWUSER).step("make the namespaces")?;
    loopback::bring_up().step("bring up the loopback interface")?;
    server.receive::<()>().step("hear from the server")?;

    // In a user namespace `allow_other` admits only that namespace's processes.
    let root = mount_filter(server, &["allow_other"])?;
    let system = mount_filter(server, &["allow_other", "ro"])?;
    let parts = Parts::gather(system, &plan.system)?;
    process::chdir("/").step("leave the scratch space")?;
    Ok((root, parts))
}

/// Makes a FUSE filesystem, and hands its connection to the server.
fn mount_filter(server: &Link, flags: &[&str]) -> Result<Detached, Error> {
    let (root, device) = Detached::with_flags("taintfs", flags).step("mount the filter")?;
    let (_, connection) = root.device_number().step("find the filter's connection")?;
    report(server, &[device])?;
    server.send(&connection, &[]).step("answer the server")?;
    Ok(root)
}

fn init(server: &Link, ids: Ids, root: Detached, parts: Parts) -> io::Result<()> {
    match set_up(server, ids, root, parts) {
        Ok(()) => serve(server),
        Err(error) => server.send(&Progress::Err(error), &[]),
    }
}

fn set_up(server: &Link, ids: Ids, root: Detached, parts: Parts) -> Result<(), Error> {
    ids.assume()?;
    let control = parts.assemble(root)?;
    let open = |path: &str| File::open(path).map(OwnedFd::from).step(format_args!("open {path}"));
    let own = process::pidfd_open(process::getpid(), PidfdFlags::empty()).step("open a pidfd")?;
    let mut handed = vec![own, control.into(), open("/dev")?];
    for (name, _) in NAMESPACES {
        handed.push(open(&format!("/proc/self/ns/{name}"))?);
    }
    // This memory was set up in the host's user namespace. Only a capability there can now reach
    // it, or the descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("protect init")?;
    ids::drop_privileges()?;
    report(server, &handed)
}

fn report(server: &Link, fds: &[OwnedFd]) -> Result<(), Error> {
    let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
    server.send(&Progress::Ok(()), &fds).step("answer the server")
}

/// Returns when the server has gone.
fn serve(server: &Link) -> io::Result<()> {
    let deaths = SigSet::from(Signal::SIGCHLD);
    deaths.thread_block()?;
    let deaths = SignalFd::with_flags(&deaths, SfdFlags::SFD_NONBLOCK)?;
    let mut waiting_for_empty = Vec::new();
    loop {
        let watched = [server.as_fd(), deaths.as_fd()].map(|fd| Some((fd, PollFlags::IN)));
        let [asked, _] = ready(watched, None)?;
        if !asked.is_empty() {
            let answer = match server.receive()? {
                (Request::Socket { v6 }, _) => socket(v6).map(|socket| vec![socket]),
                (Request::CloseWhenEmpty, fds) => {
                    // Before the answer, so that the server can tell at once if there is none.
                    waiting_for_empty.extend(fds.into_iter().filter(|_| !reap_all(|_| ())));
                    Ok(Vec::new())
                }
            };
            if let Err(error) = answer.and_then(|fds| report(server, &fds)) {
                server.send(&Progress::Err(error), &[])?;
            }
        }
        deaths.read_signal()?;
        if reap_all(|_| ()) {
            waiting_for_empty.clear();
        }
    }
}

fn socket(v6: bool) -> Result<OwnedFd, Error> {
    let family = if v6 { AddressFamily::INET6 } else { AddressFamily::INET };
    rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        .step("make a socket in the run's network")
}
