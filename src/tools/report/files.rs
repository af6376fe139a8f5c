//! The files of a report, each once under its label.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::decide::label::Label;
use crate::enforce::activity::{Counts, How, Kind, Spans, Tally, Time};
use crate::tools::words;

/// The files that were used in one way at one label.
#[derive(Debug, Default, Serialize)]
pub struct Files {
    #[serde(flatten, with = "crate::decide::label_fields::object")]
    pub label: Option<Label>,
    /// For changes, the join of the taints that they were made at.
    #[serde(skip)]
    pub taint: Option<Label>,
    /// Sorted by path.
    pub entries: Vec<Entry>,
    /// For a directory, at most how many entries below it have lost their names to the bound on size.
    pub dropped: BTreeMap<String, u64>,
}

#[derive(Debug)]
pub struct Entry {
    pub path: String,
    pub counts: Counts,
    pub taint: Option<Label>,
}

/// What the changes to a name came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Created,
    Modified,
    Removed,
    /// Created and then removed or renamed, as a lock file is.
    Temporary,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Modified => "modified",
            Self::Removed => "removed",
            Self::Temporary => "temporary",
        }
    }
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        self.counts.how.contains(How::DIRECTORY)
    }

    /// A name is not temporary if it may have been there as the period began. Nor is it if a directory
    /// above it was renamed meanwhile, since it may then have stood for several files.
    fn confirm_temporary(&mut self, renames: &Spans, since: Time) {
        let Counts { first, last, .. } = self.counts;
        if self.outcome() != Some(Outcome::Temporary) {
            return;
        }
        if renames.above(&self.path).any(|(from, to)| from <= last && first <= to) {
            self.counts.how.remove(How::NEW | How::GONE);
        } else if first < since {
            self.counts.how.remove(How::NEW);
        }
    }

    /// `None` for a read.
    pub fn outcome(&self) -> Option<Outcome> {
        let how = self.counts.how;
        (!(how - How::DIRECTORY).is_empty()).then_some(
            match (how.contains(How::NEW), how.contains(How::GONE)) {
                (true, true) => Outcome::Temporary,
                (true, false) => Outcome::Created,
                (false, true) => Outcome::Removed,
                (false, false) => Outcome::Modified,
            },
        )
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            path: &'a str,
            directory: bool,
            count: u64,
            first: Timestamp,
            last: Timestamp,
            #[serde(flatten)]
            change: Option<Change>,
        }
        #[derive(Serialize)]
        struct Change {
            outcome: Outcome,
            how: Vec<String>,
            #[serde(flatten, with = "crate::decide::label_fields::taint")]
            taint: Label,
        }
        let Counts { first, last, how, traffic } = self.counts;
        let how = (how - How::DIRECTORY - How::NEW - How::GONE).iter_names();
        let how = how.map(|(name, _)| name.to_ascii_lowercase().replace('_', "-")).collect();
        let change = self.outcome().zip(self.taint);
        let shown = Shown {
            path: &self.path,
            directory: self.is_directory(),
            count: traffic.calls.max(1),
            first: words::timestamp(first),
            last: words::timestamp(last),
            change: change.map(|(outcome, taint)| Change { outcome, how, taint }),
        };
        shown.serialize(serializer)
    }
}

pub fn join(one: Option<Label>, other: Option<Label>) -> Option<Label> {
    one.into_iter().chain(other).reduce(Label::join)
}

impl Files {
    /// The highest label comes first.
    pub fn of(tally: &Tally, kind: Kind, since: Time) -> Vec<Self> {
        let mut by_label = BTreeMap::<_, Self>::new();
        for (key, group) in tally.0.iter().filter(|(key, _)| key.kind == kind) {
            let files = by_label.entry(words::descending(key.label)).or_default();
            (files.label, files.taint) = (key.label, join(files.taint, key.taint));
            files.entries.extend(group.items.iter().map(|(item, &counts)| Entry {
                path: format!("{}/{item}", key.name),
                counts,
                taint: key.taint,
            }));
            if let Some((count, _)) = group.dropped {
                *files.dropped.entry(format!("{}/", key.name)).or_default() += count;
            }
        }
        let mut all = Vec::from_iter(by_label.into_values().map(Self::merged));
        let renames = Spans::of(tally, |counts, _| counts.how.intersects(How::RENAMED));
        let entries = all.iter_mut().flat_map(|files| &mut files.entries);
        entries.for_each(|entry| entry.confirm_temporary(&renames, since));
        all
    }

    /// A file that was changed at several taints has an entry for each until now.
    fn merged(mut self) -> Self {
        let order = |entry: &Entry| (entry.counts.last, entry.taint.map(|taint| taint.level));
        self.entries.sort_unstable_by(|a, b| a.path.cmp(&b.path).then(order(a).cmp(&order(b))));
        self.entries.dedup_by(|later, known| {
            let is_same = later.path == known.path;
            if is_same {
                if later.counts.first < known.counts.first {
                    known.counts.how.set(How::NEW, later.counts.how.contains(How::NEW));
                }
                known.counts.add(later.counts);
                known.taint = join(known.taint, later.taint);
            }
            is_same
        });
        self
    }

    /// Those that are neither directories nor temporary.
    pub fn count(&self) -> u64 {
        let named = self.lasting().filter(|entry| !entry.is_directory()).count();
        named as u64 + self.dropped.values().sum::<u64>()
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.outcome() != Some(Outcome::Temporary))
    }

    /// Such as `12 files, 3 directories`.
    pub fn amount(&self) -> String {
        let directories = self.lasting().filter(|entry| entry.is_directory()).count();
        let temporary = self.entries.len() - self.lasting().count();
        let amounts = [
            (self.count(), "file"),
            (directories as u64, "directory"),
            (temporary as u64, "temporary file"),
        ];
        let amounts = amounts.into_iter().filter(|(count, _)| *count > 0);
        let text = Vec::from_iter(amounts.map(|(count, noun)| words::counted(count, noun)));
        format!("{}{}", if self.dropped.is_empty() { "" } else { "up to " }, text.join(", "))
    }
}

pub fn total(all: &[Files]) -> u64 {
    all.iter().map(Files::count).sum()
}
