//! Keeping the log to a bounded number of segments.

use std::collections::HashSet;
use std::fs::File;
use std::io;

use super::chain::Chain;
use super::files::{self, Files};
use super::record::Body;
use super::{Event, Kind, Record, link};

pub(super) const SEGMENT_SIZE: u64 = 2 << 20;
const SEGMENTS: usize = 4;

pub(super) struct Rotating {
    chain: Chain,
    segment_size: u64,
    /// Whether the names of the files are known to be on disk.
    directory_synced: bool,
    /// The last record that the last rotation wrote, or the first of the segment that it began.
    rotated_at: u64,
    /// The segments before this one are those that rotation has finished with.
    expired_before: Option<u64>,
}

/// Descriptors to sync while the chain is unlocked.
pub(super) struct Unsynced {
    files: Vec<File>,
    last: u64,
}

impl Unsynced {
    pub fn sync(&self) -> io::Result<()> {
        self.files.iter().try_for_each(File::sync_data)
    }
}

impl Rotating {
    pub fn open(files: Files, session: &str, segment_size: u64) -> io::Result<Self> {
        let chain = Chain::open(files, session)?;
        Ok(Self {
            chain,
            segment_size,
            directory_synced: false,
            rotated_at: 0,
            expired_before: None,
        })
    }

    pub fn append(&mut self, event: Event, count: u64) -> io::Result<()> {
        if self.chain.segment_length() >= self.segment_size {
            self.rotate()?;
        }
        self.chain.append(Body { event, count, carried: None })
    }

    /// What must be synced for every record so far to be on disk.
    pub fn unsynced(&self) -> io::Result<Unsynced> {
        Ok(Unsynced {
            files: self.chain.descriptors(!self.directory_synced)?,
            last: self.chain.last(),
        })
    }

    /// A number that grows with each rotation.
    pub fn rotated_at(&self) -> u64 {
        self.rotated_at
    }

    /// Whether a segment is waiting for a sync before it is deleted.
    pub fn has_expired_segment(&self) -> bool {
        self.expired_before.is_some()
    }

    /// Notes a finished sync, and deletes the segments whose copied records are now on disk.
    pub fn synced(&mut self, synced: &Unsynced) -> io::Result<()> {
        if synced.last < self.rotated_at {
            return Ok(());
        }
        self.directory_synced = true;
        self.expired_before.take().map_or(Ok(()), |first| self.chain.delete_before(first))
    }

    /// Starts a segment, and copies to it the records that must be kept from the oldest. That one is deleted once
    /// the copies are on disk.
    fn rotate(&mut self) -> io::Result<()> {
        self.rotated_at = self.chain.start_segment()?;
        self.directory_synced = false;
        for pair in self.chain.files().segments()?.windows(2).rev().skip(SEGMENTS - 1).rev() {
            let (oldest, next) = (pair[0], pair[1]);
            if Some(next) <= self.expired_before {
                continue;
            }
            let segment = self.chain.files().read(oldest, 0)?;
            for record in records_to_keep(&segment, self.segment_size as usize / 4) {
                let carried = Some(record.origin());
                self.chain.append(Body { event: record.event, count: record.count, carried })?;
                self.rotated_at = self.chain.last();
            }
            self.expired_before = Some(next);
        }
        Ok(())
    }
}

/// The newest raises and resets, the newest applied changes, and the first refusal of each kind, within
/// `budget` bytes for each of the three. An edited record is left out, since its copy would pass for genuine.
fn records_to_keep(segment: &[u8], budget: usize) -> Vec<Record> {
    let mut seen_kinds = HashSet::new();
    let (mut changes, mut applied, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for line in files::lines(segment) {
        let Some(record) = Record::parse(line) else { continue };
        let Event { kind, operation, rule, reason, taint, .. } = &record.event;
        let sort = || (operation.clone(), rule.clone(), reason.map(|reason| reason as u8), *taint);
        if kind.changes_taint() {
            changes.push((record, line));
        } else if *kind == Kind::Apply {
            applied.push((record, line));
        } else if *kind == Kind::Refusal && seen_kinds.insert(sort()) {
            refusals.push((record, line));
        }
    }
    for group in [&mut changes, &mut applied] {
        group.sort_by_key(|(record, _)| std::cmp::Reverse(record.origin()));
    }
    let mut kept = Vec::new();
    for group in [changes, applied, refusals] {
        let mut spent = 0;
        for (record, line) in group {
            spent += line.len();
            if spent <= budget && link::is_intact(line, &record.hash) {
                kept.push(record);
            }
        }
    }
    kept.sort_by_key(Record::origin);
    kept
}
