//! When something was done to a path, or to a directory above it.

use foldhash::HashMap;

use super::entry::Time;
use super::tally::{Counts, Tally};

/// For each path, the first and the last time.
pub struct Spans(HashMap<String, (Time, Time)>);

impl Spans {
    /// Of the uses that `is_wanted` picks. It is also told whether they have lost their names, and those
    /// count for their whole directory.
    pub fn of(tally: &Tally, is_wanted: impl Fn(&Counts, bool) -> bool) -> Self {
        let mut spans = HashMap::default();
        let mut add = |path: String, &Counts { first, last, .. }: &Counts| {
            let span = spans.entry(path).or_insert((first, last));
            *span = (first.min(span.0), last.max(span.1));
        };
        for (key, group) in &tally.0 {
            for (item, counts) in group.items.iter().filter(|(_, it)| is_wanted(it, false)) {
                add(format!("{}/{item}", key.name), counts);
            }
            if let Some((_, counts)) = group.dropped.filter(|(_, it)| is_wanted(it, true)) {
                add(key.name.clone(), &counts);
            }
        }
        Self(spans)
    }

    pub fn at(&self, path: &str) -> Option<(Time, Time)> {
        self.0.get(path).copied()
    }

    /// Those of the directories above `path`.
    pub fn above(&self, path: &str) -> impl Iterator<Item = (Time, Time)> {
        path.match_indices('/').filter_map(move |(end, _)| self.at(&path[..end]))
    }
}
