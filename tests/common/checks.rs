//! Assertions and observations that need no workspace.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rustix::io::Errno;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A size that `TAINTFS_TEST_<NAME>` may override.
pub fn size(name: &str, default: usize) -> usize {
    env::var(format!("TAINTFS_TEST_{name}"))
        .map_or(default, |text| text.parse().expect("a whole number"))
}

#[track_caller]
pub fn assert_errno<T: Debug>(result: Result<T, impl Into<io::Error>>, errno: Errno) {
    match result.map_err(Into::into) {
        Ok(value) => panic!("expected {errno}, but it succeeded with {value:?}"),
        Err(error) => assert_eq!(Errno::from_io_error(&error), Some(errno), "got: {error}"),
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, impl Into<io::Error>>) {
    assert_errno(result, Errno::ACCESS);
}

/// That `request` fails as on a mount whose server has died. The kernel aborts one that is queued at
/// the moment when the connection ends, and only one can be.
#[track_caller]
pub fn assert_disconnected<T: Debug>(request: impl Fn() -> io::Result<T>) {
    match request() {
        Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {
            assert_errno(request(), Errno::NOTCONN);
        }
        result => assert_errno(result, Errno::NOTCONN),
    }
}

/// A time limit on this machine. `TAINTFS_TEST_SLOWDOWN` says how many times slower an emulated one is.
pub fn scaled(limit: Duration) -> Duration {
    limit * size("SLOWDOWN", 1) as u32
}

/// Whether `condition` comes to hold within `limit`, which is [`scaled`].
pub fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let (start, limit) = (Instant::now(), scaled(limit));
    loop {
        let late = start.elapsed() > limit;
        if condition() {
            return true;
        }
        if late {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Waits for `condition`, long enough for a loaded machine.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(within(Duration::from_secs(20), condition), "never happened: {what}");
}

/// The names in a directory, sorted.
#[track_caller]
pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Each entry below a directory, with all that a write could change in it.
pub type Snapshot = BTreeMap<PathBuf, String>;

pub fn snapshot(root: impl AsRef<Path>) -> Snapshot {
    let mut found = Snapshot::new();
    let mut pending = vec![PathBuf::from(".")];
    while let Some(relative) = pending.pop() {
        let path = root.as_ref().join(&relative);
        let meta = fs::symlink_metadata(&path).unwrap();
        let mut bytes = Vec::new();
        if meta.is_dir() {
            pending.extend(
                fs::read_dir(&path).unwrap().map(|entry| relative.join(entry.unwrap().file_name())),
            );
        } else if meta.is_symlink() {
            bytes = fs::read_link(&path).unwrap().into_os_string().into_vec();
        } else if meta.is_file() {
            bytes = fs::read(&path).unwrap();
        }
        bytes.extend(attributes(&path));
        let identity = (meta.ino(), meta.nlink(), meta.mode(), meta.uid(), meta.gid());
        let times = (meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec());
        found.insert(relative, format!("{identity:?} {times:?} {}", bytes.escape_ascii()));
    }
    found
}

fn attributes(path: &Path) -> Vec<u8> {
    let (mut list, mut value) = ([0; 1024], [0; 1024]);
    let length = rustix::fs::llistxattr(path, &mut list).unwrap();
    let mut all = list[..length].to_vec();
    for name in list[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = rustix::fs::lgetxattr(path, name, &mut value).unwrap();
        all.extend(&value[..length]);
    }
    all
}
