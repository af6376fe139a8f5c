//! A helper process that makes the kernel send fsnotify events on a FUSE filesystem.
//!
//! FUSE has no notification that reaches a directory's watchers: only a system call through the mount
//! does. The helper makes those calls for the server, which answers them without changing anything. It
//! is not a thread of the server, because a killed server would wait forever for its own reply.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::{Errno, retry_on_intr};
use serde::{Deserialize, Serialize};

use super::ipc::Link;

/// This many inode numbers fit in a message.
const MARKS_PER_MESSAGE: usize = 16_384;

/// A system call, named for the event that it causes. Paths start at the filesystem's root.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    Modify(OsString),
    Attrib(OsString),
    CloseWrite(OsString),
    Create {
        path: OsString,
        is_dir: bool,
    },
    Delete {
        path: OsString,
        is_dir: bool,
    },
    Move {
        from: OsString,
        to: OsString,
    },
    /// It causes no event.
    LookUp(OsString),
}

#[derive(Serialize, Deserialize)]
enum Order {
    ListMarks,
    Call(Call),
}

/// The server's end. An error means that the helper has gone.
pub struct Helper {
    pub link: Link,
    /// As FUSE requests report it.
    pub pid: u32,
}

impl Helper {
    /// The inode numbers that a process in the helper's `/proc` watches with inotify or fanotify.
    pub fn marks(&self) -> io::Result<Vec<u64>> {
        self.link.send(&Order::ListMarks, &[])?;
        let mut marks = Vec::new();
        loop {
            match self.link.receive::<Vec<u64>>()?.0 {
                more if more.is_empty() => return Ok(marks),
                more => marks.extend(more),
            }
        }
    }

    /// Says whether the call succeeded.
    pub fn call(&self, call: Call) -> io::Result<bool> {
        self.link.send(&Order::Call(call), &[])?;
        Ok(self.link.receive()?.0)
    }
}

/// The helper's end. It returns when the server hangs up or `until` becomes readable. `open_root` is
/// called at the first order, and gives the root of a mount that has nothing mounted on it.
pub fn serve(
    server: &Link,
    until: BorrowedFd,
    open_root: impl FnOnce() -> io::Result<OwnedFd>,
) -> io::Result<()> {
    let next = || -> io::Result<Option<Order>> {
        let mut fds = [until, server.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        retry_on_intr(|| poll(&mut fds, None))?;
        fds[0].revents().is_empty().then(|| Ok(server.receive()?.0)).transpose()
    };
    let Some(mut order) = next()? else { return Ok(()) };
    let root = open_root()?;
    let (major, minor) = super::mounts::device_of(&root)?;
    loop {
        match order {
            Order::ListMarks => {
                let marks = Vec::from_iter(marks_on(u64::from(major) << 20 | u64::from(minor)));
                let mut messages = marks.chunks(MARKS_PER_MESSAGE).chain([&[][..]]);
                messages.try_for_each(|marks| server.send(&marks, &[]))?;
            }
            Order::Call(call) => server.send(&make(&root, &call).is_ok(), &[])?,
        }
        let Some(following) = next()? else { return Ok(()) };
        order = following;
    }
}

/// `device` is in the kernel's own encoding.
fn marks_on(device: u64) -> BTreeSet<u64> {
    let entries = |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten();
    let is_group = |target: &Path| {
        ["anon_inode:inotify", "anon_inode:[fanotify]"].iter().any(|name| target == Path::new(name))
    };
    let mut marks = BTreeSet::new();
    for process in entries(Path::new("/proc")).map(|entry| entry.path()) {
        for fd in entries(&process.join("fd")) {
            if std::fs::read_link(fd.path()).is_ok_and(|target| is_group(&target))
                && let Ok(info) =
                    std::fs::read_to_string(process.join("fdinfo").join(fd.file_name()))
            {
                marks.extend(info.lines().filter_map(|line| marked_inode(line, device)));
            }
        }
    }
    marks
}

fn marked_inode(line: &str, device: u64) -> Option<u64> {
    let field = |name| {
        u64::from_str_radix(line.split(' ').find_map(|field| field.strip_prefix(name))?, 16).ok()
    };
    field("ino:").filter(|_| field("sdev:") == Some(device))
}

fn make(root: &OwnedFd, call: &Call) -> rustix::io::Result<()> {
    let split = |path: &OsString| -> rustix::io::Result<(OwnedFd, OsString)> {
        let path = Path::new(path);
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let dir = Path::new(".").join(dir.strip_prefix("/").unwrap_or(dir));
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV | ResolveFlags::BENEATH;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok((fs::openat2(root, dir, flags, Mode::empty(), resolve)?, name.to_owned()))
    };
    let (Call::Modify(path)
    | Call::Attrib(path)
    | Call::CloseWrite(path)
    | Call::Create { path, .. }
    | Call::Delete { path, .. }
    | Call::Move { from: path, .. }
    | Call::LookUp(path)) = call;
    let (dir, name) = split(path)?;
    let stat = || fs::statat(&dir, &name, AtFlags::SYMLINK_NOFOLLOW);
    // The kernel reports a change of both times as `IN_ATTRIB`, and of the mtime alone as `IN_MODIFY`.
    let touch = |access| {
        let [last_access, last_modification] =
            [access, fs::UTIME_NOW].map(|tv_nsec| Timespec { tv_sec: 0, tv_nsec });
        let times = Timestamps { last_access, last_modification };
        fs::utimensat(&dir, &name, &times, AtFlags::SYMLINK_NOFOLLOW)
    };
    match call {
        Call::Modify(_) => touch(fs::UTIME_OMIT),
        Call::Attrib(_) => touch(fs::UTIME_NOW),
        Call::CloseWrite(_) => {
            // While a program is open for writing, starting it fails with `ETXTBSY`.
            let mode = stat()?.st_mode;
            if !FileType::from_raw_mode(mode).is_file() || mode & 0o111 != 0 {
                return Err(Errno::TXTBSY);
            }
            let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            fs::openat(&dir, &name, flags, Mode::empty()).map(drop)
        }
        Call::Create { is_dir: true, .. } => fs::mkdirat(&dir, &name, Mode::RWXU),
        Call::Create { .. } => fs::mknodat(&dir, &name, FileType::RegularFile, Mode::RUSR, 0),
        Call::Delete { is_dir: true, .. } => fs::unlinkat(&dir, &name, AtFlags::REMOVEDIR),
        Call::Delete { .. } => fs::unlinkat(&dir, &name, AtFlags::empty()),
        Call::Move { to, .. } => {
            split(to).and_then(|(to_dir, to_name)| fs::renameat(&dir, &name, to_dir, to_name))
        }
        Call::LookUp(_) => stat().map(drop),
    }
}
