//! Appending to a hash chain. The log is one, and the activity record is another.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use serde::Serialize;

use super::files::{self, Files, Head};
use super::link::{self, Link, Unhashed, VERSION};

pub struct Chain {
    files: Files,
    session: String,
    head: Head,
    head_file: File,
    segment: File,
    /// The bytes of whole records in `segment`.
    length: u64,
}

impl Chain {
    /// Continues the chain. Damage stays visible: when records or the head are gone, the numbering
    /// goes on past a gap.
    pub fn open(files: Files, session: &str) -> io::Result<Self> {
        let newest = files.segments()?.last().copied();
        let written = newest.map_or(Ok(Vec::new()), |segment| files.read(segment, 0))?;
        let last = files::lines(&written).rev().find_map(Link::parse);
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
        let head_file = files.open_for_writing(&files.head_name())?;
        head.write_to(&head_file)?;
        let segment =
            files.open_for_writing(&files.segment_name(newest.unwrap_or(head.last + 1)))?;
        let length = written.len() as u64;
        if segment.metadata()?.len() != length {
            segment.set_len(length)?;
        }
        Ok(Self { files, session: session.to_owned(), head, head_file, segment, length })
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// The number of the newest record, or 0.
    pub fn last(&self) -> u64 {
        self.head.last
    }

    pub fn segment_length(&self) -> u64 {
        self.length
    }

    /// Writes a record with the fields of `body`.
    pub fn append(&mut self, body: impl Serialize) -> io::Result<()> {
        self.write(self.head.last + 1, body, false)
    }

    /// Writes a record under a number of the caller's, and syncs it before the head names it. A number that
    /// skips any leaves a gap that verification finds.
    pub fn append_synced(&mut self, seq: u64, body: impl Serialize) -> io::Result<()> {
        self.write(seq, body, true)
    }

    fn write(&mut self, seq: u64, body: impl Serialize, is_synced: bool) -> io::Result<()> {
        let (session, prev) = (&self.session, &self.head.hash);
        let (line, hash) = link::hashed(&Unhashed { version: VERSION, seq, session, body, prev })?;
        let sync = |()| match is_synced {
            true => self.descriptors(self.length == 0)?.iter().try_for_each(File::sync_data),
            false => Ok(()),
        };
        if let Err(error) = self.segment.write_all_at(&line, self.length).and_then(sync) {
            self.segment.set_len(self.length)?;
            return Err(error);
        }
        self.length += line.len() as u64;
        (self.head.last, self.head.hash) = (seq, hash);
        self.head.write_to(&self.head_file)
    }

    /// Gives the new segment's number.
    pub fn start_segment(&mut self) -> io::Result<u64> {
        let first = self.head.last + 1;
        self.segment = self.files.open_for_writing(&self.files.segment_name(first))?;
        self.length = 0;
        Ok(first)
    }

    /// What to sync for the newest segment to be on disk, and `with_names` for it to be found there.
    pub(super) fn descriptors(&self, with_names: bool) -> io::Result<Vec<File>> {
        let mut files = vec![self.segment.try_clone()?];
        if with_names {
            files.extend([self.head_file.try_clone()?, self.files.dir.try_clone()?.into()]);
        }
        Ok(files)
    }

    /// Makes the chain begin with this segment.
    pub fn delete_before(&mut self, first: u64) -> io::Result<()> {
        self.head.first = first;
        self.head.write_to(&self.head_file)?;
        let mut older = self.files.segments()?.into_iter().filter(|&segment| segment < first);
        older.try_for_each(|segment| {
            fs::remove_file(self.files.path(&self.files.segment_name(segment)))
        })
    }
}
