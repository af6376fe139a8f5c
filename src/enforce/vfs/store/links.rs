//! Searching for a file's other hard links.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::{ChildPath, Identity, Listed, Names, Stat, Store, list, position};
use crate::os::real;

impl Store {
    /// Whether the real entry at `path` is this file.
    pub fn is_name_of(&self, path: &Path, file: &Identity) -> bool {
        position::stat_path(path).is_some_and(|stat| stat.identity.same_file(file))
    }
}

impl ChildPath {
    /// The inode numbers of the files below this real directory that have several links. `None` if
    /// the directory is too large to tell quickly, or part of it cannot be listed.
    pub fn linked_files_below(&self) -> Option<Vec<u64>> {
        const MAX_ENTRIES: usize = 20_000;
        let (mut linked, mut pending, mut count) =
            (Vec::new(), vec![PathBuf::from(self.name())], 0);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        while let Some(path) = pending.pop() {
            let dir =
                fs::openat2(self.dir.real().ok()?, &path, flags, Mode::empty(), resolve).ok()?;
            let entries = list::entries(dir.as_fd()).ok()?;
            count += entries.len();
            if count > MAX_ENTRIES {
                return None;
            }
            for entry in entries {
                let stat = Stat::at(&dir, &entry.name, AtFlags::STATX_DONT_SYNC).ok()?;
                if stat.is_dir() {
                    pending.push(path.join(&*entry.name));
                } else if stat.links > 1 {
                    linked.push(stat.identity.inode);
                }
            }
        }
        Some(linked)
    }
}

/// The directories that hold a file's names, so that those can be counted in an instant.
pub struct LinkRecount(Vec<(OwnedFd, OsString)>);

impl LinkRecount {
    /// `None` if a name has just gone. One that cannot be reached is left out.
    pub fn of(names: &Names) -> Option<Self> {
        let upper = (!names.is_deleted()).then(|| names.path());
        let (mut entries, mut seen) = (Vec::new(), HashSet::default());
        for path in upper.into_iter().chain(names.others.iter().map(PathBuf::as_path)) {
            let (dir, name) = path.parent().zip(path.file_name())?;
            let opened =
                position::open_path(dir).and_then(|dir| Ok((Stat::of(&dir)?.identity, dir)));
            match opened {
                Ok((place, dir)) if seen.insert((place.device, place.inode, name)) => {
                    entries.push((dir, name.to_owned()));
                }
                Err(Errno::NOENT) => return None,
                _ => {}
            }
        }
        Some(Self(entries))
    }

    /// Notes whether the file has more links than this. `None` if a name has just gone.
    pub fn recount(self, names: &mut Names, file: &Identity) -> Option<()> {
        let mut links = None;
        for (dir, name) in &self.0 {
            let stat = Stat::at(dir, name, AtFlags::empty()).ok();
            links.get_or_insert(stat.filter(|stat| stat.identity.same_file(file))?.links);
        }
        names.incomplete = links.is_none_or(|links| self.0.len() < links as usize);
        Some(())
    }
}

/// A walk outwards from one place, which goes only as far as a question needs and remembers the
/// inode numbers that it has passed.
pub struct LinkSearch {
    pub mount: u32,
    /// How many more entries it may look at.
    budget: usize,
    /// The tree being walked, and the one inside it that has been.
    top: PathBuf,
    done: PathBuf,
    pending: VecDeque<PathBuf>,
    dirs: Vec<PathBuf>,
    /// Inode numbers, each with the index of a directory that holds it.
    seen: BTreeSet<(u64, usize)>,
}

impl LinkSearch {
    pub fn around(near: &Path, mount: u32, budget: usize) -> Self {
        let (top, done) = (near.to_owned(), PathBuf::new());
        Self {
            mount,
            budget,
            top,
            done,
            pending: VecDeque::new(),
            dirs: Vec::new(),
            seen: BTreeSet::new(),
        }
    }

    /// Finds up to `wanted` names of an inode, in the directories that `searchable` accepts.
    pub fn names(
        &mut self,
        inode: u64,
        wanted: usize,
        searchable: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let mut names = Vec::new();
        let holders = self.seen.range((inode, 0)..=(inode, usize::MAX));
        for dir in holders.filter_map(|&(_, dir)| self.dirs.get(dir)) {
            scan(dir, self.mount, |entry| {
                names.extend((entry.inode == inode).then(|| dir.join(entry.name)))
            });
        }
        while names.len() < wanted && self.budget > 0 {
            let Some(dir) = self.next_dir() else { break };
            if dir == self.done || !searchable(&dir) {
                continue;
            }
            scan(&dir, self.mount, |entry| {
                self.budget = self.budget.saturating_sub(1);
                if entry.file_type != FileType::Directory {
                    self.seen.insert((entry.inode, self.dirs.len()));
                    names.extend((entry.inode == inode).then(|| dir.join(entry.name)));
                } else if entry.name != "." && entry.name != ".." {
                    self.pending.push_back(dir.join(entry.name));
                }
            });
            self.dirs.push(dir);
        }
        names
    }

    fn next_dir(&mut self) -> Option<PathBuf> {
        self.pending.pop_front().or_else(|| {
            let above = self.top.parent()?.to_owned();
            self.done = std::mem::replace(&mut self.top, above.clone());
            Some(above)
        })
    }
}

/// A directory that cannot be listed only leaves names unknown. One on another mount is left out,
/// since it could show a name a second time.
fn scan(path: &Path, mount: u32, mut each: impl FnMut(Listed)) {
    let on_mount = |dir: &_| Stat::of(dir).is_ok_and(|stat| stat.identity.mount == mount);
    if let Some(dir) = real::open(path).ok().filter(on_mount) {
        let _ = list::scan(dir.as_fd(), 0, |entry| {
            each(entry);
            ControlFlow::Continue(())
        });
    }
}
