//! Descriptors and variables that this process was started with.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// Closes all but the standard three. Call it before anything else has opened one.
pub fn close_all_but_standard() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet, so none is left dangling.
    unsafe { libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, 0_u32) };
}

/// Takes those above the standard three, lowest first, and marks them close-on-exec.
pub fn take_descriptors() -> io::Result<Vec<OwnedFd>> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let mut numbers: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    // SAFETY: all that this process opens is close-on-exec, so a descriptor that is not has no owner.
    let take = |number| unsafe {
        (number > 2
            && libc::fcntl(number, libc::F_GETFD) == 0
            && libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) == 0)
            .then(|| OwnedFd::from_raw_fd(number))
    };
    Ok(numbers.into_iter().filter_map(take).collect())
}

/// Makes the next program inherit `fd` under another number. Call it just before `exec`.
pub fn pass_as(fd: BorrowedFd<'_>, number: RawFd) -> io::Result<()> {
    // SAFETY: whatever had that number is not used again before `exec` replaces the process.
    if unsafe { libc::dup2(fd.as_raw_fd(), number) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Sets a variable, or with `None` removes it. The process must have one thread.
pub fn set_variable(name: &OsStr, value: Option<&OsStr>) {
    // SAFETY: with one thread, nothing reads the environment meanwhile.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
