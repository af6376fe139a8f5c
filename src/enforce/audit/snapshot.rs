//! Verifying a chain, also while its server appends to it.

use std::io::{self, ErrorKind};

use super::files::{self, Files, Head};
use super::link::{self, Link, VERSION};

/// How often verification starts over when the server changed the files under it.
const VERIFY_ATTEMPTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0} is missing or damaged, so records may have been cut off")]
    NoHead(String),
    #[error("{file}, line {line}: {problem}")]
    Line { file: String, line: usize, problem: String },
    #[error("the log is cut off: it ends at record {found} of {expected}")]
    CutOff { found: u64, expected: u64 },
    #[error("cannot read the log: {0}")]
    Unreadable(#[from] io::Error),
}

/// A chain's lines as they were at one moment.
pub struct Snapshot {
    segments: Vec<(u64, Vec<u8>)>,
    /// The number of records, if every hash and link holds, and both ends.
    pub verdict: Result<u64, Fault>,
}

impl Snapshot {
    pub fn take(files: &Files, session: &str) -> io::Result<Self> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let head = files.head();
            // All are read before any is checked, which leaves rotation little time to interfere.
            let segments = read_from(files, head.as_ref().map_or(0, |head| head.first))?;
            let verdict = match &head {
                Some(head) => walk(files, &segments, session, head),
                None => Err(Fault::NoHead(files.head_name())),
            };
            if verdict.is_ok() || attempt == VERIFY_ATTEMPTS || files.head() == head {
                return Ok(Self { segments, verdict });
            }
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.segments.iter().flat_map(|(_, bytes)| files::lines(bytes))
    }
}

fn read_from(files: &Files, first: u64) -> io::Result<Vec<(u64, Vec<u8>)>> {
    let mut segments = Vec::new();
    for segment in files.segments()?.into_iter().filter(|&segment| segment >= first) {
        match files.read(segment, 0) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            bytes => segments.push((segment, bytes?)),
        }
    }
    Ok(segments)
}

fn walk(
    files: &Files,
    segments: &[(u64, Vec<u8>)],
    session: &str,
    head: &Head,
) -> Result<u64, Fault> {
    let mut due = head.first;
    let mut prev = None;
    for (segment, bytes) in segments {
        for (index, line) in files::lines(bytes).enumerate() {
            let hash = check(line, session, due, prev.as_deref(), head).map_err(|problem| {
                Fault::Line { file: files.segment_name(*segment), line: index + 1, problem }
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
    line: &[u8],
    session: &str,
    due: u64,
    prev: Option<&str>,
    head: &Head,
) -> Result<String, String> {
    let record = Link::parse(line).ok_or("this is not a record")?;
    let seq = record.seq;
    if record.version != VERSION {
        Err(format!("format version {} is not known", record.version))
    } else if !link::is_intact(line, &record.hash) || (seq == head.last && record.hash != head.hash)
    {
        Err(format!("record {seq} was edited"))
    } else if record.session != session {
        Err(format!("record {seq} belongs to another session"))
    } else if seq != due {
        Err(format!("record {seq} stands where {due} is due: records were removed or reordered"))
    } else if prev.is_some_and(|prev| prev != record.prev) {
        Err(format!("record {seq} does not follow from the one before: one of them was edited"))
    } else {
        Ok(record.hash)
    }
}
