//! Searching for a file's other hard links.

use std::collections::{BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::{Identity, Listed, Names, Stat, Store, list, position};
use crate::real;

impl Store {
    /// Whether the real entry at `path` is this file.
    pub fn is_name_of(&self, path: &Path, file: &Identity) -> bool {
        position::stat_path(path).is_some_and(|stat| stat.identity.same_file(file))
    }

    /// Counts a file's names and its links afresh.
    pub fn recount(&self, names: &mut Names, file: &Identity) {
        let look = |path: &Path| {
            let is_it = |stat: &Stat| stat.identity.same_file(file);
            position::stat_path(path).filter(is_it).map(|stat| stat.links)
        };
        // The links first, so that a removal in between leaves a name missing.
        let mut links = if names.is_deleted() { None } else { look(names.path()) };
        let has_lost_its_own = links.is_none() && !names.is_deleted();
        names.others.retain(|path| look(path).map(|now| links.get_or_insert(now)).is_some());
        names.count(links.filter(|_| !has_lost_its_own).unwrap_or(u32::MAX));
    }
}

/// A walk outwards from one place, which goes only as far as a question needs and remembers the
/// inode numbers that it has passed.
pub struct Survey {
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

impl Survey {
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
