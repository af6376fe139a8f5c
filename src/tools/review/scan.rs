//! A walk of the real tree, by descriptors, that follows no symlink.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Finding, Kind, shown};
use crate::decide::policy::{Class, Guard, Policy, Zone};
use crate::os::mounts;
use crate::os::real::{self, Step};

/// Filesystems that hold no one's files.
const PSEUDO: &[&str] = &["proc", "sysfs", "devtmpfs", "devpts", "cgroup", "cgroup2", "autofs"];

pub(super) struct Entry<'a> {
    pub path: &'a Path,
    pub class: Class<'a>,
    pub metadata: &'a Metadata,
    /// `O_PATH`.
    pub handle: &'a File,
}

/// Visits `roots` and all below them, less system directories and taintfs's state. Gives a finding for
/// each place that it could not read.
pub(super) fn walk(
    policy: &Policy,
    roots: &[PathBuf],
    mut visit: impl FnMut(&Entry<'_>),
) -> io::Result<Vec<Finding>> {
    let pseudo: Vec<_> = mounts::table()?
        .into_iter()
        .filter(|mount| PSEUDO.contains(&mount.fs_type.as_str()))
        .map(|mount| rustix::fs::makedev(mount.device.0, mount.device.1))
        .collect();
    let mut enter = |path: &Path, handle: File, is_root: bool| -> io::Result<Option<Directory>> {
        let metadata = handle.metadata()?;
        let class = policy.classify_entry(path, metadata.is_dir());
        let is_system = class.zone == Zone::System && !class.named && metadata.is_dir() && !is_root;
        if class.guard == Guard::Hidden || is_system || pseudo.contains(&metadata.dev()) {
            return Ok(None);
        }
        visit(&Entry { path, class, metadata: &metadata, handle: &handle });
        metadata.is_dir().then(|| Directory::list(path, handle)).transpose()
    };

    let mut unread = Vec::new();
    let mut roots = roots.iter();
    let mut open: Vec<Directory> = Vec::new();
    loop {
        let (path, entered) = if let Some(dir) = open.last_mut() {
            let Some(name) = dir.names.pop() else {
                open.pop();
                continue;
            };
            let path = dir.path.join(&name);
            let entered = real::step(dir.handle.as_fd(), &name).and_then(|step| match step {
                Step::Entry(handle) => enter(&path, handle.into(), false),
                Step::Beside => Ok(None),
            });
            (path, entered)
        } else if let Some(root) = roots.next() {
            (root.clone(), real::open(root).and_then(|handle| enter(root, handle.into(), true)))
        } else {
            return Ok(unread);
        };
        match entered {
            Ok(dir) => open.extend(dir),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => unread.push(Finding::new(Kind::Unread, shown(policy, &path), error)),
        }
    }
}

struct Directory {
    path: PathBuf,
    handle: File,
    /// Those still to visit.
    names: Vec<OsString>,
}

impl Directory {
    fn list(path: &Path, handle: File) -> io::Result<Self> {
        let names = fs::read_dir(real::proc_path(&handle))?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable_by(|a, b| b.cmp(a));
        Ok(Self { path: path.to_owned(), handle, names })
    }
}

/// At most `limit` bytes of the file behind an `O_PATH` handle. Opening a pipe or a device could block
/// or act, so only a regular file is opened.
pub(super) fn read(handle: &File, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize + 1);
    File::open(real::proc_path(handle))?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
