//! File leases.

use std::os::fd::{AsRawFd, BorrowedFd};

/// Whether it is certain that no process has this read-only descriptor's file open or mapped for
/// writing. The process must ignore `SIGIO`.
///
/// The kernel grants a read lease on just that condition. It is given back at once.
pub fn has_no_writer(fd: BorrowedFd) -> bool {
    // SAFETY: F_SETLEASE takes an integer and touches no memory, and the descriptor is open.
    let set = |lease: libc::c_int| unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETLEASE, lease) };
    set(libc::F_RDLCK) == 0 && set(libc::F_UNLCK) == 0
}
