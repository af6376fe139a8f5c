//! Reading and verifying a log, also while its server appends to it.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use super::Record;
use super::files::{self, Files};
use super::snapshot::{Fault, Snapshot};

pub struct Reader {
    files: Files,
    session: String,
    /// The segment and offset that reading has reached.
    position: (u64, u64),
    /// The highest record number returned so far.
    seen: u64,
}

impl Reader {
    pub fn new(dir: OwnedFd, session: &str) -> Self {
        Self { files: Files::of_log(dir), session: session.to_owned(), position: (0, 0), seen: 0 }
    }

    /// The records since the last call, in the order of their events, each once. Lines that are not
    /// records are skipped: [`verify`](Self::verify) reports them.
    pub fn read(&mut self) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for segment in self.files.segments()? {
            let offset = match self.position {
                (reached, _) if segment < reached => continue,
                (reached, offset) if segment == reached => offset,
                _ => 0,
            };
            let bytes = match self.files.read(segment, offset) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes?,
            };
            records.extend(files::lines(&bytes).filter_map(Record::parse));
            self.position = (segment, offset + bytes.len() as u64);
        }
        records.retain(|record| record.origin() > self.seen);
        records.sort_by_key(Record::origin);
        records.dedup_by_key(|record| record.origin());
        self.seen = records.last().map_or(self.seen, Record::origin);
        Ok(records)
    }

    /// Checks every hash and link, and both ends of the chain. Returns the number of records.
    pub fn verify(&self) -> Result<u64, Fault> {
        Snapshot::take(&self.files, &self.session)?.verdict
    }
}
