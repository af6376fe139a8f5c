//! The log's files: segments named after their first record, and the head, which says where the chain
//! begins and ends.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::record::VERSION;
use crate::os::real;

pub const HEAD: &str = "audit.head";
/// The head is padded to this, so that one write within a sector replaces it.
const HEAD_SIZE: usize = 192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    pub version: u32,
    /// The oldest record that rotation has kept.
    pub first: u64,
    /// The newest record, or 0.
    pub last: u64,
    pub hash: String,
}

impl Head {
    pub fn empty() -> Self {
        Self { version: VERSION, first: 1, last: 0, hash: String::new() }
    }

    pub fn write_to(&self, file: &File) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(self)?;
        bytes.resize(HEAD_SIZE - 1, b' ');
        bytes.push(b'\n');
        file.write_all_at(&bytes, 0)
    }
}

pub(super) struct Files(pub OwnedFd);

impl Files {
    pub fn segment_name(first: u64) -> String {
        format!("audit-{first:012}.jsonl")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        real::proc_path(&self.0).join(name)
    }

    /// The number of each segment's first record, oldest first.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        let number = |name: &str| name.strip_prefix("audit-")?.strip_suffix(".jsonl")?.parse().ok();
        let mut segments = Vec::new();
        for entry in fs::read_dir(real::proc_path(&self.0))? {
            segments.extend::<Option<u64>>(entry?.file_name().to_str().and_then(number));
        }
        segments.sort_unstable();
        Ok(segments)
    }

    /// `None` when it is missing or damaged.
    pub fn head(&self) -> Option<Head> {
        let head: Head = serde_json::from_slice(&fs::read(self.path(HEAD)).ok()?).ok()?;
        (head.version == VERSION).then_some(head)
    }

    pub fn open_for_writing(&self, name: &str) -> io::Result<File> {
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.path(name))
    }

    /// A segment's whole lines from `offset` on. What follows the last newline is a write in progress,
    /// or one that was cut short when the server was killed.
    pub fn read(&self, segment: u64, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.path(&Self::segment_name(segment)))?;
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        Ok(bytes)
    }
}

pub(super) fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').map(|line| &line[..line.len() - 1])
}
