//! `dup3` onto a descriptor that other code owns.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Makes `fd` refer to the same open file as `target`.
pub fn redirect(fd: BorrowedFd<'_>, target: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: both are open, and the change is atomic, so `fd` stays open and its owner's to close.
    let outcome = unsafe { libc::dup3(target.as_raw_fd(), fd.as_raw_fd(), libc::O_CLOEXEC) };
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
