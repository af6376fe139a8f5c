//! Reading the whole record, also while its server adds to it.

use std::io;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Time};
use super::journal::{self, Backlog};
use super::tally::{Counts, Tally};
use crate::enforce::audit::{Files, Snapshot};

/// What a line of the chain holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// The chain writes these two.
    #[serde(skip_serializing)]
    pub(super) seq: u64,
    #[serde(skip_serializing)]
    pub(super) hash: String,
    /// It includes, and replaces, all lines before it.
    pub summary: bool,
    /// In the first line and in a summary, when the record was made.
    pub began: Option<Time>,
    /// At least how many uses could not be recorded, because the disk was full.
    pub lost: u64,
    /// What was wrong with the lines that it replaced.
    pub damage: Option<String>,
    pub groups: Tally,
}

#[derive(Debug, Default)]
pub struct Activity {
    pub all: Batch,
    /// Whether the session has a record. One that has not run since release 0.1.0 has none.
    pub exists: bool,
    /// How many entries are in a journal, and so not yet in the chain.
    pub unsealed: u64,
    /// The number and hash of the chain's last line.
    pub last: Option<(u64, String)>,
}

impl Activity {
    /// Leaves out what was last used before `since`.
    pub fn read(dir: OwnedFd, session: &str, since: Time) -> io::Result<Self> {
        let files = journal::files(dir);
        // The backlog and the journals come first, since what leaves them goes to the chain.
        let has_backlog = Backlog::is_set(&files)?;
        let journals = journal::read_all(&files)?;
        let has_head = files.path(&files.head_name()).exists();
        if !has_head && journals.is_empty() && files.segments()?.is_empty() {
            return Ok(Self::default());
        }
        let mut activity = Self::sealed(&files, session, since, |_, _| ())?;
        activity.all.lost = activity.all.lost.max(has_backlog.into());
        let sealed = activity.last.as_ref().map_or(0, |(seq, _)| *seq);
        for (number, bytes) in journals.iter().filter(|(number, _)| *number > sealed) {
            for entry in Entry::all(*number, bytes).filter(|entry| entry.facts.time >= since) {
                activity.unsealed += 1;
                activity.all.groups.add_entry(entry);
            }
        }
        Ok(activity)
    }

    /// The chain alone. After each line, `added` gets the sum so far and the length of the line.
    pub(super) fn sealed(
        files: &Files,
        session: &str,
        since: Time,
        mut added: impl FnMut(&mut Tally, usize),
    ) -> io::Result<Self> {
        let snapshot = Snapshot::take(files, session)?;
        let mut activity = Self { exists: true, ..Self::default() };
        let mut damage = snapshot.verdict.as_ref().err().map(ToString::to_string);
        for (index, line) in snapshot.lines().enumerate() {
            let Ok(mut batch) = serde_json::from_slice::<Batch>(line) else {
                damage.get_or_insert_with(|| "one of its lines cannot be read".to_owned());
                continue;
            };
            let seq = batch.seq;
            if index == 0 && seq != 1 && !batch.summary {
                damage.get_or_insert_with(|| format!("the records before {seq} were removed"));
            }
            activity.last = Some((seq, batch.hash.clone()));
            keep_since(&mut batch.groups, since);
            activity.all.add(batch);
            added(&mut activity.all.groups, line.len());
        }
        activity.all.damage = activity.all.damage.or(damage);
        Ok(activity)
    }
}

impl Batch {
    pub(super) fn add(&mut self, later: Self) {
        if later.summary {
            *self = later;
        } else {
            self.began = self.began.or(later.began);
            self.lost = self.lost.saturating_add(later.lost);
            self.groups.extend(later.groups.0);
        }
    }
}

fn keep_since(tally: &mut Tally, since: Time) {
    let is_recent = |counts: &Counts| counts.last >= since;
    tally.0.retain(|_, group| {
        group.items.retain(|_, counts| is_recent(counts));
        group.dropped = group.dropped.filter(|(_, counts)| is_recent(counts));
        !group.is_empty()
    });
}
