//! Searching for a file's other hard links.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::{Identity, Stat, Store, list, position};
use crate::real;

/// How many entries one search looks at. Past that the names stay unknown.
const BUDGET: usize = 200_000;

impl Store {
    /// Whether the real entry at `path` is this file.
    pub fn is_name_of(&self, path: &Path, file: &Identity) -> bool {
        position::stat_path(path).is_some_and(|stat| stat.identity.same_file(file))
    }

    /// Finds up to `wanted` names of a file, nearest to `near` first, in the directories that
    /// `searchable` accepts.
    pub fn find_names(
        &self,
        file: &Identity,
        wanted: usize,
        near: &Path,
        searchable: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let mut names = Vec::new();
        let mut budget = BUDGET;
        let mut searched = near;
        for top in near.ancestors().skip(1).take_while(|top| searchable(top)) {
            let mut pending = VecDeque::from([top.to_owned()]);
            while let Some(path) = pending.pop_front() {
                let Ok(dir) = real::open(&path) else { continue };
                if !Stat::of(&dir).is_ok_and(|stat| stat.identity.mount == file.mount) {
                    continue;
                }
                // A directory that cannot be listed only leaves names unknown.
                let _ = list::scan(dir.as_fd(), 0, |entry| {
                    budget = budget.saturating_sub(1);
                    if entry.file_type == FileType::Directory {
                        let below = path.join(entry.name);
                        let is_dot = entry.name == "." || entry.name == "..";
                        if !is_dot && below != searched && searchable(&below) {
                            pending.push_back(below);
                        }
                    } else if entry.inode == file.inode {
                        names.push(path.join(entry.name));
                    }
                    if budget == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                if names.len() >= wanted || budget == 0 {
                    return names;
                }
            }
            searched = top;
        }
        names
    }
}
