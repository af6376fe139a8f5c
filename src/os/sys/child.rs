//! Forking, and the ways in which a forked process ends.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};

/// Forks. The child closes every descriptor but `keep`, gets `null` as its standard streams, runs
/// `body` and exits with its result. The parent drops `body`.
///
/// The process must have one thread, and `body` must use no descriptor outside `keep`.
pub fn fork_keeping(
    keep: &[i32],
    null: BorrowedFd<'_>,
    body: impl FnOnce() -> u8,
) -> io::Result<Pid> {
    fork(|| match keep_only(keep, null) {
        Ok(()) => body(),
        Err(_) => 1,
    })
}

/// Forks. The child runs `body` and exits with its result. The process must have one thread.
pub fn fork(body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // SAFETY: with one thread, no lock is held in the child by a thread that it lacks.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            let code = body();
            // SAFETY: ends the child without running the parent's destructors or exit handlers.
            unsafe { libc::_exit(code.into()) }
        }
        pid => Pid::from_raw(pid).ok_or_else(|| io::ErrorKind::InvalidData.into()),
    }
}

/// Ends this process by `signal`, without a core dump.
pub fn die_by(signal: i32) -> ! {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the set is initialised by `sigemptyset`, and no handler is installed.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        libc::raise(signal);
        // PID 1 of a namespace is not killed by a signal that it sends itself.
        libc::_exit(128 + signal)
    }
}

fn keep_only(keep: &[i32], null: BorrowedFd<'_>) -> io::Result<()> {
    rustix::stdio::dup2_stdin(null)?;
    rustix::stdio::dup2_stdout(null)?;
    rustix::stdio::dup2_stderr(null)?;
    let mut keep: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd().unsigned_abs()).collect();
    keep.push(u32::MAX);
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        // SAFETY: the owners of these descriptors are in frames to which the child never returns.
        if first < kept && unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}
