//! Appending to the chain, and rotating it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use super::files::{self, Files, HEAD, Head};
use super::record::VERSION;
use super::{Event, Kind, Record};

pub(super) const SEGMENT_SIZE: u64 = 2 << 20;
const SEGMENTS: usize = 4;

pub(super) struct Chain {
    files: Files,
    session: String,
    segment_size: u64,
    head: Head,
    head_file: File,
    segment: File,
    /// The bytes of whole records in `segment`.
    length: u64,
    /// Whether the names of the files are known to be on disk.
    directory_synced: bool,
    /// The last record that the last rotation wrote, or the first of the segment that it began.
    rotated_at: u64,
    /// Each segment that rotation has finished with, and the one after it.
    expired: Vec<(u64, u64)>,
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

impl Chain {
    /// Continues the chain. Damage stays visible: when records or the head are gone, the numbering
    /// goes on past a gap.
    pub fn open(files: Files, session: &str, segment_size: u64) -> io::Result<Self> {
        let newest = files.segments()?.last().copied();
        let written = newest.map_or(Ok(Vec::new()), |segment| files.read(segment, 0))?;
        let last = files::lines(&written).rev().find_map(Record::parse);
        let head = match (files.head(), last) {
            (Some(head), Some(last)) if last.seq > head.last => {
                Head { last: last.seq, hash: last.hash, ..head }
            }
            (Some(head), _) => head,
            (None, last) => {
                let skipped = last.map(|last| last.seq + 1).or(newest).unwrap_or(0);
                Head { last: skipped, ..Head::empty() }
            }
        };
        let head_file = files.open_for_writing(HEAD)?;
        head.write_to(&head_file)?;
        let segment =
            files.open_for_writing(&Files::segment_name(newest.unwrap_or(head.last + 1)))?;
        let length = written.len() as u64;
        if segment.metadata()?.len() != length {
            segment.set_len(length)?;
        }
        let session = session.to_owned();
        Ok(Self {
            files,
            session,
            segment_size,
            head,
            head_file,
            segment,
            length,
            directory_synced: false,
            rotated_at: 0,
            expired: Vec::new(),
        })
    }

    pub fn append(&mut self, event: Event, count: u64) -> io::Result<()> {
        if self.length >= self.segment_size {
            self.rotate()?;
        }
        self.write(event, count, None)
    }

    /// What must be synced for every record so far to be on disk.
    pub fn unsynced(&self) -> io::Result<Unsynced> {
        let mut files = vec![self.segment.try_clone()?];
        if !self.directory_synced {
            files.extend([self.head_file.try_clone()?, self.files.0.try_clone()?.into()]);
        }
        Ok(Unsynced { files, last: self.head.last })
    }

    /// A number that grows with each rotation.
    pub fn rotated_at(&self) -> u64 {
        self.rotated_at
    }

    /// Whether a segment is waiting for a sync before it is deleted.
    pub fn has_expired_segment(&self) -> bool {
        !self.expired.is_empty()
    }

    /// Notes a finished sync, and deletes the segments whose copied records are now on disk.
    pub fn synced(&mut self, synced: &Unsynced) -> io::Result<()> {
        if synced.last < self.rotated_at {
            return Ok(());
        }
        self.directory_synced = true;
        for (oldest, next) in std::mem::take(&mut self.expired) {
            self.head.first = next;
            self.head.write_to(&self.head_file)?;
            fs::remove_file(self.files.path(&Files::segment_name(oldest)))?;
        }
        Ok(())
    }

    fn write(&mut self, event: Event, count: u64, carried: Option<u64>) -> io::Result<()> {
        let mut record = Record {
            version: VERSION,
            seq: self.head.last + 1,
            session: self.session.clone(),
            event,
            count,
            carried,
            prev: self.head.hash.clone(),
            hash: String::new(),
        };
        let line = record.hash_and_serialize()?;
        if let Err(error) = self.segment.write_all_at(&line, self.length) {
            self.segment.set_len(self.length)?;
            return Err(error);
        }
        self.length += line.len() as u64;
        (self.head.last, self.head.hash) = (record.seq, record.hash);
        self.head.write_to(&self.head_file)
    }

    /// Starts a segment, and copies to it the records that must be kept from the oldest. That one is deleted once
    /// the copies are on disk.
    fn rotate(&mut self) -> io::Result<()> {
        self.segment = self.files.open_for_writing(&Files::segment_name(self.head.last + 1))?;
        (self.length, self.directory_synced) = (0, false);
        self.rotated_at = self.head.last + 1;
        for pair in self.files.segments()?.windows(2).rev().skip(SEGMENTS - 1).rev() {
            let (oldest, next) = (pair[0], pair[1]);
            if self.expired.contains(&(oldest, next)) {
                continue;
            }
            for record in
                records_to_keep(&self.files.read(oldest, 0)?, self.segment_size as usize / 4)
            {
                let origin = record.origin();
                self.write(record.event, record.count, Some(origin))?;
                self.rotated_at = self.head.last;
            }
            self.expired.push((oldest, next));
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
            if spent <= budget && record.is_intact(line) {
                kept.push(record);
            }
        }
    }
    kept.sort_by_key(Record::origin);
    kept
}
