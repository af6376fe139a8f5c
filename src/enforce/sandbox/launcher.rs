//! The process that takes a run into its session's namespaces, and starts the reaper there.
//!
//! It stays outside the PID namespace, where nothing confined can name it. It is never stopped along
//! with `run`, so a reset never waits for a parent to collect its child.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use nix::sys::signal::{SigSet, Signal};
use rustix::event::PollFlags;
use rustix::process::{self, Pid, WaitOptions};

use super::error::{Error, Step};
use super::leader::{self, Inheritance};
use super::namespaces::Namespaces;
use super::poll::is_ready;
use super::reaper;
use super::stages::{Entered, Invocation, Sealed};
use super::wire::{Processes, Report};
use crate::os::ipc::Link;
use crate::os::sys::{child, disposition};

/// Forks the launcher, and returns the link to the leader that it will start.
pub fn start(
    namespaces: Namespaces,
    invocation: Invocation,
    inheritance: Inheritance,
    tracker: Link,
    null: BorrowedFd<'_>,
) -> io::Result<Link> {
    let (ours, link) = Link::pair()?;
    let keep = inheritance.descriptors().chain(namespaces.descriptors());
    let keep = keep.chain([link.as_fd(), tracker.as_fd()]);
    let keep: Vec<_> = keep.map(|fd| fd.as_raw_fd()).collect();
    child::fork_keeping(&keep, null, move || {
        match enter(namespaces, invocation, &link) {
            Ok(sealed) => {
                let lead = move || {
                    leader::lead(sealed, inheritance, &link);
                    0
                };
                match child::fork(|| reaper::reap(lead, &tracker).is_err().into()) {
                    // The tracker stays open until the children of a killed reaper are init's.
                    Ok(reaper) => outlive(reaper),
                    Err(_) => drop(tracker.send(&Processes::Gone, &[])),
                }
            }
            Err(error) => {
                let _ = tracker.send(&Processes::Gone, &[]);
                let _ = link.send(&Report::Failed(error), &[]);
            }
        }
        0
    })?;
    Ok(ours)
}

fn enter(namespaces: Namespaces, invocation: Invocation, link: &Link) -> Result<Sealed, Error> {
    SigSet::all().thread_block().step("block signals")?;
    disposition::restore_default(Signal::SIGCHLD);
    process::setsid().step("leave the caller's session")?;
    hide_arguments().step("hide the launcher's arguments")?;
    let sealed = Entered::new(namespaces, invocation)?.place()?.seal()?;
    // With a stopped server, the steps above can take until long after `run` was ended.
    match is_ready(link.as_fd(), PollFlags::empty()).step("look for `run`")? {
        true => Err(Error::new("`run` has ended")),
        false => Ok(sealed),
    }
}

/// Leaves `taintfs` as the command line, which the reaper and the leader inherit. With the command's
/// words in it, `pgrep -f` in the run would find them, and `pkill -f` would hit them.
fn hide_arguments() -> io::Result<()> {
    let stat = fs::read("/proc/self/stat")?;
    // `arg_start` and `arg_end` are fields 48 and 49. The second field ends in a parenthesis.
    let fields = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let fields = String::from_utf8_lossy(fields);
    let mut addresses = fields.split_whitespace().skip(45).flat_map(str::parse::<u64>);
    let (start, end) = addresses.next().zip(addresses.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut line = b"taintfs".to_vec();
    line.resize(end.saturating_sub(start) as usize, 0);
    File::options().write(true).open("/proc/self/mem")?.write_all_at(&line, start)
}

/// Waits for the reaper to end, and continues it whenever a confined process stops it.
fn outlive(reaper: Pid) {
    while let Ok(Some((_, change))) = process::waitpid(Some(reaper), WaitOptions::UNTRACED)
        && change.stopped()
    {
        let _ = process::kill_process(reaper, process::Signal::CONT);
    }
}
