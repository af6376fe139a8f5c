//! Reading and verifying a log, also while its server appends to it.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;

use super::Record;
use super::files::{self, Files, HEAD, Head};
use super::record::VERSION;

/// How often verification starts over when the server changed the files under it.
const VERIFY_ATTEMPTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{HEAD} is missing or damaged, so records may have been cut off")]
    NoHead,
    #[error("{file}, line {line}: {problem}")]
    Line { file: String, line: usize, problem: String },
    #[error("the log is cut off: it ends at record {found} of {expected}")]
    CutOff { found: u64, expected: u64 },
    #[error("cannot read the log: {0}")]
    Unreadable(#[from] io::Error),
}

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
        Self { files: Files(dir), session: session.to_owned(), position: (0, 0), seen: 0 }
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
        let mut attempt = 0;
        loop {
            attempt += 1;
            let head = self.files.head();
            let outcome = head.as_ref().ok_or(Fault::NoHead).and_then(|head| self.walk(head));
            if outcome.is_ok() || attempt == VERIFY_ATTEMPTS || self.files.head() == head {
                return outcome;
            }
        }
    }

    fn walk(&self, head: &Head) -> Result<u64, Fault> {
        // All are read before any is checked, which leaves rotation little time to interfere.
        let kept = self.files.segments()?.into_iter().filter(|&segment| segment >= head.first);
        let read = |segment| Ok((segment, self.files.read(segment, 0)?));
        let segments = kept.map(read).collect::<io::Result<Vec<_>>>()?;

        let mut due = head.first;
        let mut prev = None;
        for (segment, bytes) in &segments {
            for (index, line) in files::lines(bytes).enumerate() {
                let hash = self.check(line, due, prev.as_deref(), head).map_err(|problem| {
                    Fault::Line { file: Files::segment_name(*segment), line: index + 1, problem }
                })?;
                (due, prev) = (due + 1, Some(hash));
            }
        }
        if due <= head.last {
            return Err(Fault::CutOff { found: due.saturating_sub(1), expected: head.last });
        }
        Ok(due - head.first)
    }

    /// Returns the line's hash, or what is wrong with it.
    fn check(
        &self,
        line: &[u8],
        due: u64,
        prev: Option<&str>,
        head: &Head,
    ) -> Result<String, String> {
        let record = Record::parse(line).ok_or("this is not a record")?;
        let seq = record.seq;
        if record.version != VERSION {
            Err(format!("format version {} is not known", record.version))
        } else if !record.is_intact(line) || (seq == head.last && record.hash != head.hash) {
            Err(format!("record {seq} was edited"))
        } else if record.session != self.session {
            Err(format!("record {seq} belongs to another session"))
        } else if seq != due {
            Err(format!(
                "record {seq} stands where {due} is due: records were removed or reordered"
            ))
        } else if prev.is_some_and(|prev| prev != record.prev) {
            Err(format!("record {seq} does not follow from the one before: one of them was edited"))
        } else {
            Ok(record.hash)
        }
    }
}
