//! Reading the entries of one real directory.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use rustix::fs::{self, FileType, OFlags, RawDir, SeekFrom};

use super::{Result, position};

/// One entry of a listing.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub name: &'a OsStr,
    pub inode: u64,
    pub file_type: FileType,
    /// Where the listing goes on after this entry.
    pub next: u64,
}

pub(super) struct Entry {
    pub name: Box<OsStr>,
    pub inode: u64,
    pub file_type: FileType,
    /// A hash of the name. A merged listing is in this order, so that an offset keeps its meaning while
    /// entries come and go in either layer.
    pub order: u64,
}

static ORDER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Calls `each` on the real entries from `offset` until it breaks.
pub(super) fn scan(
    dir: BorrowedFd,
    offset: u64,
    mut each: impl FnMut(Listed) -> ControlFlow<()>,
) -> Result<()> {
    let fd = position::reopen(dir, OFlags::DIRECTORY)?;
    if offset != 0 {
        fs::seek(&fd, SeekFrom::Start(offset))?;
    }
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(&fd, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let (inode, file_type) = (entry.ino(), entry.file_type());
        if each(Listed { name, inode, file_type, next: entry.next_entry_cookie() }).is_break() {
            break;
        }
    }
    Ok(())
}

/// All entries but `.` and `..`.
pub(super) fn entries(dir: BorrowedFd) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    scan(dir, 0, |Listed { name, inode, file_type, .. }| {
        if name != "." && name != ".." {
            let order = (ORDER.hash_one(name) >> 2) + 3;
            entries.push(Entry { name: name.into(), inode, file_type, order });
        }
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}
