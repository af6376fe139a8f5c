//! Waiting for descriptors.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

/// Waits until one of the descriptors is ready, and returns each one's events. `None` is passed over.
pub fn ready<const N: usize>(
    watched: [Option<(BorrowedFd<'_>, PollFlags)>; N],
    limit: Option<&Timespec>,
) -> io::Result<[PollFlags; N]> {
    let entry = |&(fd, events)| PollFd::from_borrowed_fd(fd, events);
    let mut entries: Vec<PollFd<'_>> = watched.iter().flatten().map(entry).collect();
    retry_on_intr(|| poll(&mut entries, limit))?;
    let mut events = entries.iter().map(PollFd::revents);
    Ok(watched.map(|slot| slot.and_then(|_| events.next()).unwrap_or(PollFlags::empty())))
}

/// Whether the descriptor has one of `events`, or has hung up, right now.
pub fn is_ready(fd: BorrowedFd<'_>, events: PollFlags) -> io::Result<bool> {
    Ok(!ready([Some((fd, events))], Some(&Timespec::default()))?[0].is_empty())
}

/// Writes all of `bytes`, also to a descriptor that its owner has made non-blocking.
pub fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => {
                ready([Some((fd, PollFlags::OUT))], None)?;
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
