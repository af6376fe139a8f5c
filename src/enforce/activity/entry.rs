//! One use of a file or a gate, and its bytes in a journal.
//!
//! The order of the fields and variants here is part of the stored format.

use std::path::Path;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::contact::{Peer, Traffic};
use crate::decide::label::Label;

/// Seconds since 1970.
pub type Time = u64;

/// A longer name or item is cut.
const MAX_TEXT: usize = 4096;
/// An entry's length and checksum.
const FRAME: usize = 8;

pub fn now() -> Time {
    clock_gettime(ClockId::RealtimeCoarse).tv_sec.try_into().unwrap_or(0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A read of one of the owner's files.
    Read,
    /// A read of a file in the session's upper layer.
    PrivateRead,
    /// A change to one of the owner's files.
    Change,
    PrivateChange,
    HeldChange,
    Gate(Peer),
}

bitflags::bitflags! {
    /// What was done to a file.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct How: u16 {
        const CREATED = 1;
        const WRITTEN = 1 << 1;
        const TRUNCATED = 1 << 2;
        const REMOVED = 1 << 3;
        const RENAMED_AWAY = 1 << 4;
        const RENAMED_HERE = 1 << 5;
        const LINKED = 1 << 6;
        const MODE = 1 << 7;
        /// Its owner, times or extended attributes.
        const ATTRIBUTES = 1 << 8;
        const DIRECTORY = 1 << 9;
        /// The name was not there before the first of these.
        const NEW = 1 << 10;
        /// The name was not there after the last of these.
        const GONE = 1 << 11;
    }
}

impl How {
    pub const RENAMED: Self = Self::RENAMED_AWAY.union(Self::RENAMED_HERE);

    /// These, followed by `later`. A name that was ever a file counts as one. A name that came back
    /// unseen, as when the owner makes it, is no longer the session's own.
    #[must_use]
    pub fn then(self, later: Self) -> Self {
        let mut both = (self - Self::GONE) | (later - Self::NEW);
        both.set(Self::DIRECTORY, (self & later).contains(Self::DIRECTORY));
        if self.contains(Self::GONE) && !later.contains(Self::NEW) {
            both.remove(Self::NEW);
        }
        both
    }
}

/// What the filesystem tells the record.
#[derive(Clone, Copy, Debug)]
pub struct Touch<'a> {
    pub kind: Kind,
    pub path: &'a Path,
    /// `None` for a stream that is the owner's own business.
    pub label: Option<Label>,
    pub how: How,
    /// It goes on with a use that has been counted.
    pub is_repeat: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Facts {
    pub time: Time,
    pub kind: Kind,
    pub label: Option<Label>,
    pub taint: Label,
    pub how: u16,
    pub traffic: Traffic,
}

pub struct Entry<'a> {
    pub facts: Facts,
    /// A directory, or a party.
    pub name: &'a [u8],
    /// A name in that directory, or a detail.
    pub item: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Appends the entry. Its checksum holds only in the journal with this number, so what an earlier
    /// use left in the file is not taken for an entry.
    pub fn encode(&self, journal: u64, bytes: &mut Vec<u8>) {
        let [name, item] = [self.name, self.item].map(|text| &text[..text.len().min(MAX_TEXT)]);
        let start = bytes.len();
        bytes.extend([0; FRAME]);
        // Appending numbers and text to a vector cannot fail.
        let _ = postcard::to_io(&(&self.facts, name.len()), &mut *bytes);
        bytes.extend_from_slice(name);
        bytes.extend_from_slice(item);
        let (frame, body) = bytes[start..].split_at_mut(FRAME);
        frame[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
        frame[4..].copy_from_slice(&checksum(journal, body).to_le_bytes());
    }

    /// A journal's entries, up to the first that is not whole.
    pub fn all(journal: u64, mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (length, rest) = bytes.split_first_chunk()?;
            let (sum, rest) = rest.split_first_chunk()?;
            let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            (checksum(journal, body) == u32::from_le_bytes(*sum)).then_some(())?;
            let ((facts, name_length), text) = postcard::take_from_bytes(body).ok()?;
            let (name, item) = text.split_at_checked(name_length)?;
            bytes = rest;
            Some(Self { facts, name, item })
        })
    }
}

fn checksum(journal: u64, body: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new_with_initial(journal as u32);
    crc.update(body);
    crc.finalize()
}
