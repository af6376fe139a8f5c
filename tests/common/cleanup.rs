//! Finding and ending what one workspace started, and the deadline that keeps a test from hanging.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};

/// Set to the workspace's root in every process that it starts.
pub const MARKER: &str = "TAINTFS_TEST_WORKSPACE";

/// Mount points at or below `root`, in the order of mounting.
pub fn mounts_below(root: &Path) -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mountinfo").unwrap();
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(4));
    points
        .map(|point| PathBuf::from(point.replace("\\040", " ")))
        .filter(|point| point.starts_with(root))
        .collect()
}

pub fn detach(point: &Path) {
    let _ = Command::new("fusermount3").args(["-u", "-z", "-q"]).arg(point).output();
}

pub fn kill(pid: u32) {
    let _ = kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::KILL);
}

/// Whether any thread of the process is still running.
pub fn is_alive(pid: u32) -> bool {
    let running = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("stat")).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
    };
    fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|tasks| tasks.flatten().any(running))
}

/// Processes with a lock on something below `state`. A server holds one.
fn lock_holders(state: &Path) -> BTreeSet<u32> {
    // Each stays open, or its inode number could pass to another test's session before the locks are read.
    let mut files = BTreeMap::new();
    let mut pending = vec![(state.to_owned(), 0)];
    while let Some((dir, depth)) = pending.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(file) = rustix::fs::open(entry.path(), flags, Mode::empty()).map(fs::File::from)
            else {
                continue;
            };
            let Ok(meta) = file.metadata() else { continue };
            let (major, minor) = (rustix::fs::major(meta.dev()), rustix::fs::minor(meta.dev()));
            files.insert(format!("{major:02x}:{minor:02x}:{}", meta.ino()), file);
            if meta.is_dir() && depth < 1 {
                pending.push((entry.path(), depth + 1));
            }
        }
    }
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, "WRITE", pid, file, ..] if files.contains_key(file) => pid.parse().ok(),
        _ => None,
    };
    fs::read_to_string("/proc/locks")
        .unwrap()
        .lines()
        .filter_map(holder)
        .filter(|pid| *pid != process::id())
        .collect()
}

/// Kills the workspace's servers and every process that carries its marker.
pub fn end_processes(root: &Path) {
    let marker = format!("{MARKER}={}", root.display());
    let marked = |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == marker.as_bytes())
    };
    // Servers go first: that frees any process that is waiting for one.
    let mut pids = lock_holders(&root.join("state"));
    pids.iter().copied().for_each(kill);
    // A server that is stuck in the kernel can end only while its warden lives to abort the connection.
    super::within(Duration::from_secs(2), || !pids.iter().copied().any(is_alive));
    let all = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.extend(all.filter(marked).inspect(|pid| kill(*pid)));
    super::within(Duration::from_secs(10), || !pids.iter().copied().any(is_alive));
}

/// Until the result is dropped, ends the workspace's processes once `limit` has passed, which makes
/// a blocked test fail. If even that does not end the test, the whole test program exits.
pub fn deadline(root: PathBuf, limit: Duration) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    let test = thread::current().name().unwrap_or("a test").to_owned();
    thread::spawn(move || {
        let passed = |limit| receiver.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
        if passed(limit) {
            let _ = writeln!(
                io::stderr(),
                "{test} passed its deadline of {limit:?}: ending its processes"
            );
            end_processes(&root);
            if passed(Duration::from_secs(30)) {
                mounts_below(&root).iter().rev().for_each(|point| detach(point));
                process::exit(101);
            }
        }
    });
    sender
}
