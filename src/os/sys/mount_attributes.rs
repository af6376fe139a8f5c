//! `mount_setattr`, which no crate in use wraps.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::mount::MountAttrFlags;

/// How far a change reaches.
#[derive(Clone, Copy)]
pub enum Reach {
    Mount,
    Tree,
}

/// Adds `flags` to a mount, and cuts it off from propagation.
pub fn restrict(mount: impl AsFd, flags: MountAttrFlags, reach: Reach) -> io::Result<()> {
    let (set, clear, user_namespace) = (u64::from(flags.bits()), 0, 0);
    let attributes: [u64; 4] = [set, clear, libc::MS_PRIVATE as _, user_namespace];
    let at = match reach {
        Reach::Mount => libc::AT_EMPTY_PATH,
        Reach::Tree => libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    };
    let (fd, size) = (mount.as_fd().as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the array has the layout of `struct mount_attr`, and both pointers outlive the call.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), at, attributes.as_ptr(), size)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
