//! The record of moves to a higher level, which all sessions share.
//!
//! A session can hold a descriptor of a file while another gives that file a name at a higher level,
//! fills it and removes the name. The holder never sees that name, so it asks here whether there may
//! have been one. Moves are ordered by a counter, never by a clock.
//!
//! The file `.moves` holds 64-bit words in the machine's byte order, then a bitmap. What lies past its
//! end is zero.
//!
//! | Word | Holds |
//! |---|---|
//! | 0 | [`MAGIC`], which ends with the format's version |
//! | 1 | The number of moves so far |
//! | 2 | The number of the last move of a directory |
//! | 3 | 1 if a directory has moved whose hard links are not in the bitmap |
//! | 4 on | The number of the last move of a file, by inode number modulo [`SLOTS`] |
//!
//! The bitmap has a bit, by inode number, for each file that moved while it had several links. Such a
//! file may have names at two levels for good.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::os::sys::shared_counter::SharedCounter;

const FILE: &str = ".moves";
const MAGIC: u64 = u64::from_le_bytes(*b"moves v1");
/// Earlier releases made this empty file when a directory or a file with several links moved up.
const OLD_MARK: &str = ".moved-up";

const COUNT: u64 = 1;
const LAST_DIRECTORY: u64 = 2;
const UNLISTED_LINKS: u64 = 3;
const FIRST_SLOT: u64 = 4;
const SLOTS: u64 = 4096;
const BITMAP: u64 = FIRST_SLOT + SLOTS;
const BITMAP_BITS: u64 = 1 << 20;

/// A server has one state directory, so it has one counter.
static COUNTER: OnceLock<SharedCounter> = OnceLock::new();

/// How many moves there have been. Zero, which makes every move count as later, until a record is open.
pub fn moves_so_far() -> u64 {
    COUNTER.get().map_or(0, SharedCounter::get)
}

/// What is about to get a name at a higher level than it had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moved {
    File {
        inode: u64,
        has_other_links: bool,
    },
    /// With the inode numbers of the files below it that have several links, if those are known.
    Directory {
        linked: Option<Vec<u64>>,
    },
}

/// What a holder knew of a file when it last saw all of its names.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub inode: u64,
    /// [`moves_so_far`] just before it was seen.
    pub moves: u64,
    pub had_other_links: bool,
}

pub struct Moves {
    sessions: OwnedFd,
    words: Words,
}

impl Moves {
    pub(super) fn open(sessions: OwnedFd) -> io::Result<Self> {
        let words = Words::open(&sessions)?;
        if words.get(0)? == 0 {
            let locked = Words::lock(&sessions)?;
            if locked.get(0)? == 0 {
                locked.0.write_all_at(&[MAGIC.to_ne_bytes(), [0; 8]].concat(), 0)?;
            }
        }
        if words.get(0)? != MAGIC {
            return Err(io::Error::other(format!(
                "sessions/{FILE} in the state directory is damaged or from a later release"
            )));
        }
        if COUNTER.get().is_none() {
            let _ = COUNTER.set(SharedCounter::map(words.0.as_fd(), COUNT as usize)?);
        }
        Ok(Self { sessions, words })
    }

    /// Records a move before it is made. If this gives `true`, [`Self::sync`] must come first too.
    pub fn record(&self, moved: &Moved) -> io::Result<bool> {
        let words = Words::lock(&self.sessions)?;
        let number = words.get(COUNT)? + 1;
        let (last, lasting) = match moved {
            Moved::File { inode, has_other_links } => {
                (slot(*inode), has_other_links.then(|| bit(*inode)).into_iter().collect())
            }
            Moved::Directory { linked: Some(inodes) } => {
                (LAST_DIRECTORY, inodes.iter().map(|inode| bit(*inode)).collect())
            }
            Moved::Directory { linked: None } => (LAST_DIRECTORY, vec![(UNLISTED_LINKS, 1)]),
        };
        words.set(last, number)?;
        words.set(COUNT, number)?;
        let mut is_new = false;
        for (word, mask) in lasting {
            let old = words.get(word)?;
            if old & mask == 0 {
                words.set(word, old | mask)?;
                is_new = true;
            }
        }
        Ok(is_new)
    }

    /// Names at two levels outlast a power cut, so their record must. The numbers need not, because
    /// they matter only to open descriptors.
    pub fn sync(&self) -> io::Result<()> {
        self.words.0.sync_data()?;
        Ok(fs::fsync(&self.sessions)?)
    }

    /// Whether the file may have had a higher name than its holder saw. In doubt, it may.
    pub fn may_have_moved_up(&self, file: Sighting) -> bool {
        let is_later = |word| self.words.get(word).map_or(true, |number| number > file.moves);
        let is_set = |(word, mask)| self.words.get(word).map_or(true, |bits| bits & mask != 0);
        let has_old_mark =
            || fs::statat(&self.sessions, OLD_MARK, AtFlags::empty()).err() != Some(Errno::NOENT);
        is_later(slot(file.inode))
            || is_later(LAST_DIRECTORY)
            || (file.had_other_links
                && (is_set(bit(file.inode)) || is_set((UNLISTED_LINKS, 1)) || has_old_mark()))
    }
}

fn slot(inode: u64) -> u64 {
    FIRST_SLOT + inode % SLOTS
}

/// A word of the bitmap, and a mask.
fn bit(inode: u64) -> (u64, u64) {
    (BITMAP + inode % BITMAP_BITS / 64, 1 << (inode % 64))
}

struct Words(File);

impl Words {
    fn open(sessions: &OwnedFd) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC;
        Ok(Self(fs::openat(sessions, FILE, flags, Mode::RUSR | Mode::WUSR)?.into()))
    }

    /// Keeps other writers out until it is dropped.
    fn lock(sessions: &OwnedFd) -> io::Result<Self> {
        let words = Self::open(sessions)?;
        words.0.lock()?;
        Ok(words)
    }

    fn get(&self, index: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_at(&mut bytes, index * 8)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    fn set(&self, index: u64, value: u64) -> io::Result<()> {
        self.0.write_all_at(&value.to_ne_bytes(), index * 8)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned has the descriptor.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(dir: &tempfile::TempDir) -> io::Result<Moves> {
        Moves::open(File::open(dir.path())?.into())
    }

    /// Whether inode 7 is suspect when seen before the move, after it, and after it with other links.
    fn suspected(moved: &Moved) -> [bool; 3] {
        let dir = tempfile::tempdir().unwrap();
        open(&dir).unwrap().record(moved).unwrap();
        let reopened = open(&dir).unwrap();
        [(0, false), (1, false), (1, true)].map(|(moves, had_other_links)| {
            reopened.may_have_moved_up(Sighting { inode: 7, moves, had_other_links })
        })
    }

    #[test]
    fn a_move_counts_for_the_files_that_it_may_have_taken_along() {
        let file = |inode, has_other_links| Moved::File { inode, has_other_links };
        for (moved, expected) in [
            (file(7, false), [true, false, false]),
            (file(7, true), [true, false, true]),
            (file(8, true), [false, false, false]),
            (Moved::Directory { linked: Some(vec![8]) }, [true, false, false]),
            (Moved::Directory { linked: Some(vec![8, 7]) }, [true, false, true]),
            (Moved::Directory { linked: None }, [true, false, true]),
        ] {
            assert_eq!(suspected(&moved), expected, "{moved:?}");
        }
    }

    #[test]
    fn only_a_new_lasting_mark_needs_a_sync() {
        let dir = tempfile::tempdir().unwrap();
        let moves = open(&dir).unwrap();
        let record =
            |has_other_links| moves.record(&Moved::File { inode: 7, has_other_links }).unwrap();
        assert_eq!([record(false), record(true), record(true)], [false, true, false]);
    }

    #[test]
    fn another_version_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(FILE), b"moves v2........").unwrap();
        assert!(open(&dir).is_err_and(|error| error.to_string().contains("later release")));
    }
}
