//! Writing to a file without a system call.

use std::os::fd::BorrowedFd;

use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The start of a file, mapped for writing. What is written is in the page cache at once, so it outlives
/// the process.
pub struct SharedMapping {
    start: *mut u8,
    length: usize,
}

// SAFETY: The mapping belongs to no thread, and is written only through `&mut self`.
unsafe impl Send for SharedMapping {}

impl SharedMapping {
    /// Maps `length` bytes, which the file must hold. If the file is later truncated, or its filesystem
    /// has no block for a page, a write ends the process with `SIGBUS`.
    pub fn map(file: BorrowedFd, length: usize) -> Result<Self> {
        if rustix::fs::fstat(file)?.st_size < length as _ {
            return Err(Errno::INVAL);
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel picks the address, so no other memory is replaced.
        let start =
            unsafe { mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, file, 0)? };
        Ok(Self { start: start.cast(), length })
    }

    /// Says whether the bytes fitted. If not, none is written.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) -> bool {
        let fits = offset.checked_add(bytes.len()).is_some_and(|end| end <= self.length);
        if fits {
            // SAFETY: The range is inside the mapping. No reference into the mapping is ever made, so
            // `bytes` is elsewhere, and another process's writes to the file break no assumption.
            unsafe { self.start.add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        fits
    }
}

impl Drop for SharedMapping {
    fn drop(&mut self) {
        // SAFETY: This is the whole mapping, and nothing else points into it.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}
