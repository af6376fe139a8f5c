//! Searching a filesystem for a file's other hard links.
//!
//! The walk goes outwards from the file, only as far as it must, and keeps an index of the inode
//! numbers that it passes. So a tool that touches thousands of linked files pays for one walk. What it
//! finds is a hint, and a name that it misses can only cause a refusal or a higher taint.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashSet;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::position;
use super::scan::{Listed, scan};
use super::stat::Stat;

/// The index holds at most this many entries, in some 70 MB.
const MAX_ENTRIES: usize = 2_000_000;
/// Installers link from caches below these directories of the home directory. The last is tried first.
const CACHES: [&str; 4] = [".local/share", ".cache", ".local/share/pnpm", ".cache/uv"];
/// For a file below a directory of such a name, the caches come first of all.
const INSTALLED: [&str; 2] = ["site-packages", "node_modules"];
/// A walk that has missed a name is repeated once it is this many times as old as it took.
const REPEAT_RATIO: u32 = 10;

#[derive(Default)]
pub struct LinkSearch {
    mount: u32,
    started: Option<(Instant, SystemTime)>,
    spent: Duration,
    entries: usize,
    /// The directories that are still to be read. The last is next.
    pending: Vec<PathBuf>,
    visited: HashSet<Arc<Path>>,
    dirs: Vec<Arc<Path>>,
    /// An inode number, the index of a directory that holds it, and its offset there.
    index: BTreeSet<(u64, u32, u64)>,
}

/// The topmost directory of one mount, from which the others are opened in one step.
struct Top {
    mount: u32,
    path: PathBuf,
    fd: OwnedFd,
}

impl Top {
    fn above(path: &Path, mount: u32) -> Option<Self> {
        let mut ancestors: Vec<_> = path.ancestors().skip(1).collect();
        ancestors.reverse();
        ancestors
            .into_iter()
            .find_map(|path| Some(Self { mount, fd: open_on(mount, path)?, path: path.to_owned() }))
    }

    /// Calls `each` on the entries from `offset`. A directory that cannot be listed only leaves names
    /// unknown. One on another mount is left out, since it could show a name a second time.
    fn scan(&self, dir: &Path, offset: u64, each: impl FnMut(Listed) -> ControlFlow<()>) {
        let Ok(relative) = dir.strip_prefix(&self.path) else { return };
        let (flags, resolve) =
            (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV);
        let opened = match fs::openat2(
            &self.fd,
            Path::new(".").join(relative),
            flags,
            Mode::empty(),
            resolve,
        ) {
            // A taintfs mount may cover it.
            Err(Errno::XDEV | Errno::NAMETOOLONG) => open_on(self.mount, dir),
            opened => opened.ok(),
        };
        let _ = opened.map(|dir| scan(dir.as_fd(), offset, each));
    }
}

fn open_on(mount: u32, dir: &Path) -> Option<OwnedFd> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let is_on_mount = |fd: &OwnedFd| {
        Stat::at(fd, "".as_ref(), flags).is_ok_and(|stat| stat.identity.mount == mount)
    };
    position::open_path(dir).ok().filter(is_on_mount)
}

impl LinkSearch {
    /// Finds the names of a file that has one at `near`, in the directories that `searchable` accepts.
    /// It stops early at a name that `decides`.
    pub fn find(
        &mut self,
        file: &Stat,
        (near, home): (&Path, &Path),
        searchable: impl Fn(&Path) -> bool,
        decides: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let Some(top) = Top::above(near, file.identity.mount) else { return Vec::new() };
        let inode = file.identity.inode;
        let mut names =
            if self.mount == top.mount { self.indexed(&top, inode) } else { Vec::new() };
        let mut is_decided = names.iter().any(|name| decides(name));
        if is_decided || names.len() >= file.links as usize {
            return names;
        }
        if self.mount != top.mount || self.may_lack(file, near) {
            *self = Self {
                mount: top.mount,
                started: Some((Instant::now(), SystemTime::now())),
                ..Self::default()
            };
            names.clear();
        }
        self.aim_at(near, home);
        let start = Instant::now();
        while !is_decided && names.len() < file.links as usize && self.entries < MAX_ENTRIES {
            let Some(dir) = self.pending.pop() else { break };
            let dir = Arc::<Path>::from(dir);
            if self.visited.insert(Arc::clone(&dir)) && searchable(&dir) {
                let found = self.read(&top, dir, inode);
                is_decided = found.iter().any(|name| decides(name));
                names.extend(found);
            }
        }
        self.spent += start.elapsed();
        names
    }

    fn indexed(&self, top: &Top, inode: u64) -> Vec<PathBuf> {
        let mut names = Vec::new();
        for &(_, dir, offset) in self.index.range((inode, 0, 0)..=(inode, u32::MAX, u64::MAX)) {
            let Some(dir) = self.dirs.get(dir as usize) else { continue };
            top.scan(dir, offset, |entry| {
                names.extend((entry.inode == inode).then(|| dir.join(entry.name)));
                if entry.inode == inode {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether a new walk could find what this one has not.
    fn may_lack(&self, file: &Stat, near: &Path) -> bool {
        let Some((started, wall_clock)) = self.started else { return true };
        let is_full_elsewhere = self.entries >= MAX_ENTRIES
            && !near.parent().is_some_and(|dir| self.visited.contains(dir));
        // A new link or name changes the file's ctime. The move of a directory above it does not.
        file.changed >= wall_clock
            || is_full_elsewhere
            || started.elapsed() > self.spent * REPEAT_RATIO
    }

    /// Puts the directories above a file next, the nearest first, with the caches before the rest of home.
    fn aim_at(&mut self, near: &Path, home: &Path) {
        let is_installed =
            near.iter().any(|name| INSTALLED.iter().any(|installed| name == *installed));
        let above: Vec<_> = near.ancestors().skip(1).collect();
        let (after, before): (Vec<_>, Vec<_>) =
            above.into_iter().rev().partition(|dir| is_installed || home.starts_with(dir));
        let caches = CACHES.map(|cache| home.join(cache));
        let all = after.into_iter().chain(caches.iter().map(PathBuf::as_path)).chain(before);
        self.pending.extend(all.filter(|dir| !self.visited.contains(*dir)).map(Path::to_owned));
    }

    /// Adds a directory to the index, and gives the names in it of one inode.
    fn read(&mut self, top: &Top, dir: Arc<Path>, inode: u64) -> Vec<PathBuf> {
        let (mut names, mut offset) = (Vec::new(), 0);
        top.scan(&dir, 0, |entry| {
            self.entries += 1;
            if entry.name != "." && entry.name != ".." {
                if entry.file_type != FileType::Directory {
                    self.index.insert((entry.inode, self.dirs.len() as u32, offset));
                    names.extend((entry.inode == inode).then(|| dir.join(entry.name)));
                }
                // Some filesystems list no types.
                if matches!(entry.file_type, FileType::Directory | FileType::Unknown) {
                    self.pending.push(dir.join(entry.name));
                }
            }
            offset = entry.next;
            ControlFlow::Continue(())
        });
        self.dirs.push(dir);
        names
    }
}
