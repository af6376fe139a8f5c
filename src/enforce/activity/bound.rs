//! Keeping a tally to a size, by dropping the detail that matters least. The sums always stay.

use std::cmp::Reverse;

use super::entry::{How, Kind, Time};
use super::spans::Spans;
use super::tally::{Counts, Group, Key, Tally};
use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;

/// What the files may take: some 200,000 names. The parties may take a quarter as much again, so that
/// no number of files pushes out a host.
pub const BUDGET: usize = 14 << 20;
const DAY: Time = 24 * 60 * 60;

/// Directories that tools fill, and whose files nobody reads one by one.
const BULK: [&str; 12] = [
    "node_modules",
    ".git",
    "target",
    ".venv",
    "venv",
    "site-packages",
    "__pycache__",
    ".cache",
    ".gradle",
    ".next",
    ".tox",
    "vendor",
];

/// The outermost directory in `path` that a tool fills.
pub fn bulk_directory(path: &str) -> Option<&str> {
    let mut end = 0;
    path.split('/').find_map(|name| {
        end += name.len() + 1;
        BULK.contains(&name).then(|| &path[..end - 1])
    })
}

impl Tally {
    /// The lowest rank loses detail first, but each keeps a sixteenth of the budget. So a flood at a high
    /// level does not wipe out the few files of a low one.
    pub fn bound(&mut self, budget: usize) {
        for (are_parties, budget) in [(false, budget), (true, budget / 4)] {
            let is_counted = |key: &Key| matches!(key.kind, Kind::Gate(_)) == are_parties;
            let mut total = size(self.0.iter().filter(|(key, _)| is_counted(key)));
            if total <= budget {
                continue;
            }
            let made = (!are_parties).then(|| self.made());
            for rank in std::iter::once(None).chain(Level::ALL.map(Some)) {
                if total <= budget {
                    break;
                }
                let groups = self.0.extract_if(|key, _| is_counted(key) && rank_of(key) == rank);
                let mut part = Self(groups.collect());
                let others = total - size(&part.0);
                match &made {
                    Some(made) => part.shrink_files(share(budget, others), made),
                    None => part.shrink_parties(share(budget, others)),
                }
                total = others + size(&part.0);
                self.0.extend(part.0);
            }
        }
    }

    /// The names that the session made, and then the directories where it made some that were dropped.
    fn made(&self) -> [Spans; 2] {
        let making = How::CREATED | How::LINKED | How::RENAMED_HERE;
        [false, true].map(|with_dropped| {
            Spans::of(self, |counts, is_dropped| match is_dropped {
                true => with_dropped && counts.how.intersects(making),
                false => counts.how.contains(How::NEW),
            })
        })
    }

    fn shrink_parties(&mut self, budget: usize) {
        for length in [DAY, Time::MAX] {
            let coarsen = |key: &mut Key| key.period = key.period.map(|at| at - at % length);
            self.regroup(budget, false, coarsen);
        }
        self.drop_items(budget, budget / 64);
        self.regroup(budget, true, |key| key.name.clear());
        self.drop_the_rest(budget);
    }

    /// A session can make any number of names, so those go before the owner's.
    fn shrink_files(&mut self, budget: usize, made: &[Spans]) {
        self.regroup(budget, true, |key| {
            key.name.truncate(bulk_directory(&key.name).unwrap_or(&key.name).len());
        });
        for made in made {
            if size(&self.0) > budget {
                let mut own = self.split_off(made);
                own.flatten(share(budget, size(&self.0)));
                self.extend(own.0);
            }
        }
        self.flatten(budget);
    }

    /// Takes out what was first used after it, or a directory above it, was `made`.
    fn split_off(&mut self, made: &Spans) -> Self {
        let mut own = Self::default();
        self.0.retain(|key, group| {
            let directory = format!("{}/", key.name);
            let above = made.above(&directory).min();
            let is_own = |counts: &Counts, span: Option<(Time, Time)>| {
                above.into_iter().chain(span).any(|(first, _)| first <= counts.first)
            };
            let items = group
                .items
                .extract_if(|item, it| is_own(it, made.at(&format!("{directory}{item}"))));
            let items = items.collect();
            let part = Group { items, dropped: group.dropped.take_if(|(_, it)| is_own(it, None)) };
            if !part.is_empty() {
                own.0.insert(key.clone(), part);
            }
            !group.is_empty()
        });
        own
    }

    /// Drops the names in very large directories, and then the deepest.
    fn flatten(&mut self, budget: usize) {
        self.drop_items(budget, budget / 64);
        for depth in [64, 32, 16, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1, 0] {
            self.regroup(budget, true, |key| {
                let end = key.name.match_indices('/').nth(depth);
                key.name.truncate(end.map_or(key.name.len(), |(end, _)| end));
            });
        }
        self.drop_the_rest(budget);
    }

    fn drop_the_rest(&mut self, budget: usize) {
        self.drop_items(budget, 0);
        self.regroup(budget, true, |key| {
            for label in key.label.iter_mut().chain(&mut key.taint) {
                label.compartments = Compartments::ALL;
            }
        });
    }

    /// Gives groups a coarser key until the tally fits, starting where most of them would merge.
    fn regroup(&mut self, budget: usize, drops_items: bool, coarsen: impl Fn(&mut Key)) {
        let mut total = size(&self.0);
        if total <= budget {
            return;
        }
        let mut merges = foldhash::HashMap::<Key, (usize, Vec<Key>)>::default();
        for (key, group) in &self.0 {
            let mut coarse = key.clone();
            coarsen(&mut coarse);
            if coarse != *key {
                let (weight, keys) = merges.entry(coarse).or_default();
                *weight += size([(key, group)]);
                keys.push(key.clone());
            }
        }
        let mut merges = Vec::from_iter(merges);
        merges.sort_by_key(|(_, (weight, _))| Reverse(*weight));
        for (coarse, (weight, keys)) in merges {
            if total <= budget {
                break;
            }
            total -= weight + size(self.0.get_key_value(&coarse));
            for key in keys {
                let mut group = self.0.remove(&key).unwrap_or_default();
                if drops_items {
                    group.drop_items();
                }
                self.add_group(coarse.clone(), group);
            }
            total += size(self.0.get_key_value(&coarse));
        }
    }

    /// Empties the largest groups until the tally fits, but none that is smaller than `least`.
    fn drop_items(&mut self, budget: usize, least: usize) {
        let mut total = size(&self.0);
        let mut groups = Vec::from_iter(self.0.values_mut().map(|it| (it.items_size(), it)));
        groups.sort_by_key(|(size, _)| Reverse(*size));
        for (size, group) in groups {
            if total <= budget || size < least {
                break;
            }
            group.drop_items();
            total -= size;
        }
    }
}

/// A private file goes nowhere, so it ranks below every level.
fn rank_of(key: &Key) -> Option<Level> {
    let level = |label: Option<Label>| label.map_or(Level::Public, |label| label.level);
    match key.kind {
        Kind::PrivateRead | Kind::PrivateChange => None,
        Kind::Gate(_) => Some(level(key.taint)),
        _ => Some(level(key.label).max(level(key.taint))),
    }
}

fn size<'a>(groups: impl IntoIterator<Item = (&'a Key, &'a Group)>) -> usize {
    groups.into_iter().map(|(key, group)| key.size() + group.items_size()).sum()
}

/// What `others` leave of the budget, but at least a sixteenth.
fn share(budget: usize, others: usize) -> usize {
    budget.saturating_sub(others).max(budget / 16)
}
