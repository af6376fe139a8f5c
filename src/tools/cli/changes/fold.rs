//! Folding a long list of changes into a few directories.

use std::path::PathBuf;

use serde::Serialize;

use crate::enforce::changes::Change;
use crate::os::text::printable;

/// How many items a folded list has at most.
const MAX_ITEMS: usize = 20;

pub enum Item<'a> {
    One(&'a Change),
    Directory(Folded),
}

/// The changes in a directory that are only counted.
#[derive(Serialize)]
pub struct Folded {
    pub path: String,
    /// It leaves out new directories.
    pub count: usize,
    /// Whether they are all new entries.
    pub added: bool,
}

/// `changes` must be sorted by path. The directories with the most items are folded first.
pub fn fold<'a>(changes: &[&'a Change]) -> Vec<Item<'a>> {
    fold_below(changes, 1)
}

/// All of `changes` share their first `depth` components.
fn fold_below<'a>(changes: &[&'a Change], depth: usize) -> Vec<Item<'a>> {
    if changes.len() <= MAX_ITEMS {
        return changes.iter().copied().map(Item::One).collect();
    }
    let in_same_child =
        |a: &&Change, b: &&Change| a.path.iter().nth(depth) == b.path.iter().nth(depth);
    let groups: Vec<_> = changes.chunk_by(in_same_child).collect();
    if groups.len() > MAX_ITEMS {
        return vec![directory(changes, depth)];
    }
    let mut items: Vec<_> = groups.iter().map(|group| fold_below(group, depth + 1)).collect();
    while items.iter().map(Vec::len).sum::<usize>() > MAX_ITEMS {
        if let Some((items, group)) =
            items.iter_mut().zip(&groups).max_by_key(|(items, _)| items.len())
        {
            *items = vec![directory(group, depth + 1)];
        }
    }
    items.into_iter().flatten().collect()
}

fn directory<'a>(changes: &[&Change], depth: usize) -> Item<'a> {
    let path: PathBuf =
        changes.iter().take(1).flat_map(|change| change.path.iter().take(depth)).collect();
    Item::Directory(Folded {
        path: printable(path),
        count: changes.iter().filter(|change| !change.is_new_directory()).count(),
        added: changes.iter().all(|change| change.old.is_none()),
    })
}
