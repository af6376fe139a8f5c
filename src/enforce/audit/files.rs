//! A chain's files: segments named after their first record, and the head, which says where the chain
//! begins and ends.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::link::VERSION;
use crate::os::real;

/// The head of the log.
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

pub struct Files {
    pub dir: OwnedFd,
    /// How each file's name begins.
    pub stem: &'static str,
}

impl Files {
    pub(super) fn of_log(dir: OwnedFd) -> Self {
        Self { dir, stem: "audit" }
    }

    pub fn head_name(&self) -> String {
        format!("{}.head", self.stem)
    }

    pub fn numbered_name(&self, number: u64, extension: &str) -> String {
        format!("{}-{number:012}.{extension}", self.stem)
    }

    pub(super) fn segment_name(&self, first: u64) -> String {
        self.numbered_name(first, "jsonl")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        real::proc_path(&self.dir).join(name)
    }

    /// The number of each segment's first record, oldest first.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        self.numbers("jsonl")
    }

    /// The numbers of the files that have a [`Self::numbered_name`], lowest first.
    pub fn numbers(&self, extension: &str) -> io::Result<Vec<u64>> {
        let number = |name: &str| {
            let digits =
                name.strip_prefix(self.stem)?.strip_prefix('-')?.strip_suffix(extension)?;
            // No chain is this long, and counting on from a higher number could overflow.
            digits.strip_suffix('.')?.parse().ok().filter(|&number| number < u64::MAX / 2)
        };
        let mut numbers = Vec::new();
        for entry in fs::read_dir(real::proc_path(&self.dir))? {
            numbers.extend::<Option<u64>>(entry?.file_name().to_str().and_then(number));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// `None` when it is missing or damaged.
    pub(super) fn head(&self) -> Option<Head> {
        let head: Head =
            serde_json::from_slice(&fs::read(self.path(&self.head_name())).ok()?).ok()?;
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
    pub(super) fn read(&self, segment: u64, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.path(&self.segment_name(segment)))?;
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
        Ok(bytes)
    }
}

pub(super) fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').map(|line| &line[..line.len() - 1])
}
