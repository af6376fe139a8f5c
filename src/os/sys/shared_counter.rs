//! A counter in a file, which a process reads without a system call.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap};

/// A read-only view of one aligned 64-bit word of a file. It stays mapped until the process ends.
pub struct SharedCounter(&'static AtomicU64);

impl SharedCounter {
    /// Maps the word with this index, which the file must hold. If the file is later truncated, reading
    /// the counter ends the process with `SIGBUS`.
    pub fn map(file: BorrowedFd, index: usize) -> Result<Self> {
        let length = (index + 1) * size_of::<u64>();
        if rustix::fs::fstat(file)?.st_size < length as _ {
            return Err(Errno::INVAL);
        }
        // SAFETY: The kernel picks the address, so no other memory is replaced. The mapping is aligned
        // to a page, covers the word and is never unmapped. Only relaxed loads are made through the
        // reference, and those are allowed on read-only memory.
        unsafe {
            let start =
                mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, file, 0)?;
            Ok(Self(&*start.cast::<AtomicU64>().add(index)))
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
