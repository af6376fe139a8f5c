//! Reaching the directory that a taintfs mount covers.
//!
//! The mount's server and its warden pass a descriptor of it to processes of the same user. When both
//! are dead, root opens it in a mount namespace without taintfs mounts. That namespace has to outlive
//! every descriptor opened in it, or those would lose their paths and the mounts below them. So a
//! descriptor of the namespace is always passed along with the directory's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use parking_lot::Mutex;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, mount_change};

use crate::os::ipc::{self, Link, Stopped};
use crate::os::mounts::{self, Mount, Source};
use crate::os::text::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The mount namespaces that are in use, by inode number. They stay open until the process ends.
static NAMESPACES: Mutex<BTreeMap<u64, BorrowedFd<'static>>> = Mutex::new(BTreeMap::new());
/// The directories opened so far, by mount, so that asking again makes no further namespace.
static OPENED: Mutex<BTreeMap<String, OwnedFd>> = Mutex::new(BTreeMap::new());

/// The namespaces that must go along with a directory handed to another process.
pub fn namespaces() -> Vec<BorrowedFd<'static>> {
    NAMESPACES.lock().values().copied().collect()
}

/// Keeps namespaces that came with a directory from another process.
pub fn keep_namespaces(received: impl IntoIterator<Item = OwnedFd>) -> io::Result<()> {
    for namespace in received {
        let inode = rustix::fs::fstat(&namespace)?.st_ino;
        let leak = || OwnedFd::as_fd(Box::leak(Box::new(namespace)));
        NAMESPACES.lock().entry(inode).or_insert_with(leak);
    }
    Ok(())
}

/// Hands `dir` to each caller that is this user or root, until the listener is shut down.
pub fn lend(listener: &UnixListener, dir: BorrowedFd<'_>) {
    let owner = rustix::process::geteuid().as_raw();
    // If this fails, a caller only learns later that this process is stopped.
    let _ = ipc::adopt(listener);
    loop {
        let link = match listener.accept() {
            Ok((stream, _)) => Link::from(stream),
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            Err(error) => {
                log::warn!("cannot lend a covered directory: {error}");
                thread::sleep(Duration::from_millis(50));
                continue;
            }
        };
        if link.peer().is_ok_and(|peer| peer.uid == owner || peer.uid == 0) {
            let _ = link.send(&(), &[&[dir], namespaces().as_slice()].concat());
        }
    }
}

pub(super) fn directory(source: &Source, point: &Path) -> io::Result<OwnedFd> {
    let found = match request_from_server(source) {
        Err(_) if mounts::privileged() => open_in_new_namespace(source, point),
        borrowed => borrowed,
    };
    found.map_err(|error| {
        if error.get_ref().is_some_and(|cause| cause.is::<Stopped>()) {
            let point = printable(point);
            let problem = format!("the server of the mount at {point} did not answer: {error}");
            return io::Error::new(ErrorKind::NotConnected, problem);
        }
        log::debug!("cannot reach the directory beneath {}: {error}", printable(point));
        Errno::NOTCONN.into()
    })
}

/// The real path of the directory that a live mount shows.
pub fn shown_by(source: &Source) -> io::Result<std::path::PathBuf> {
    super::path_of(request_from_server(source)?)
}

fn request_from_server(source: &Source) -> io::Result<OwnedFd> {
    let link = Link::connect(&source.lender(), source.uid)?.ok_or(Errno::CONNREFUSED)?;
    link.set_timeout(Some(REQUEST_TIMEOUT))?;
    link.await_server(Some(REQUEST_TIMEOUT))?;
    let mut fds = link.receive::<()>()?.1.into_iter();
    let dir = fds.next().ok_or(Errno::BADMSG)?;
    keep_namespaces(fds)?;
    Ok(dir)
}

fn open_in_new_namespace(source: &Source, point: &Path) -> io::Result<OwnedFd> {
    let key = format!("{} {}", source.id, printable(point));
    let mut peeked = OPENED.lock();
    if let Some(dir) = peeked.get(&key) {
        return dir.try_clone();
    }
    let point = point.to_owned();
    let thread = thread::Builder::new().spawn(move || open_uncovered(&point))?;
    let dir = thread.join().map_err(|_| Errno::IO)??;
    peeked.insert(key, dir.try_clone()?);
    Ok(dir)
}

/// Moves the calling thread to a mount namespace without taintfs mounts. Needs `CAP_SYS_ADMIN`.
pub fn uncover() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    // This comes first, so that no later unmount propagates to the namespace that was copied.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    // The outermost goes first, because the path to an inner mount leads through it.
    let outermost = |table: Vec<Mount>| {
        table
            .into_iter()
            .filter(Mount::is_taintfs)
            .min_by_key(|mount| mount.point.as_os_str().len())
    };
    while let Some(mount) = outermost(mounts::table()?) {
        mounts::unmount(&mount.point, true)?;
    }
    Ok(())
}

fn open_uncovered(point: &Path) -> io::Result<OwnedFd> {
    uncover()?;
    keep_namespaces([File::open("/proc/thread-self/ns/mnt")?.into()])?;
    Ok(rustix::fs::open(point, super::HANDLE, Mode::empty())?)
}
