//! The command's standard streams.
//!
//! It never gets the caller's descriptors. Through `/proc/self/fd` it could reopen a file or a pipe in
//! the other direction, or walk out of a directory; it could change a file's mode, or connect a socket
//! elsewhere in the host's network; and a process left behind would keep them all. So each stream is
//! the run's own terminal, its own `/dev/null`, or a pipe that a thread here relays.

mod input;
mod output;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::fs::{self, FileType, OFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio;

use self::input::Input;
use self::output::Output;
use super::Ids;
use super::terminal::Terminal;
use crate::os::sys::child;

/// The relays of one run, not yet started.
pub struct Streams {
    input: Option<Input>,
    outputs: Vec<Output>,
}

impl Streams {
    /// Also returns the command's three descriptors.
    pub fn new(
        ids: Ids,
        null: &OwnedFd,
        terminal: Option<&Terminal>,
    ) -> io::Result<(Self, [OwnedFd; 3])> {
        let stand_in = |fd| -> io::Result<_> {
            let own = terminal.and_then(|terminal| terminal.stand_in(fd));
            own.or(is_void(fd, null)?.then_some(null)).map(OwnedFd::try_clone).transpose()
        };
        let pipe = || -> io::Result<_> {
            let ends = pipe_with(PipeFlags::CLOEXEC)?;
            // So that it can open `/dev/stdout` and the like.
            ids.give(&ends.0)?;
            Ok(ends)
        };
        let mut streams = Self { input: None, outputs: Vec::new() };
        let input = match stand_in(stdio::stdin())? {
            Some(own) => own,
            None if !is_readable(stdio::stdin())? => null.try_clone()?,
            None => {
                let (theirs, ours) = pipe()?;
                streams.input = Some(Input::new(stdio::stdin().try_clone_to_owned()?, ours)?);
                theirs
            }
        };
        let mut relay = |fd| -> io::Result<_> {
            if let Some(own) = stand_in(fd)? {
                return Ok(own);
            }
            let (ours, theirs) = pipe()?;
            streams.outputs.push(Output::new(ours, Some(fd.try_clone_to_owned()?))?);
            Ok(theirs)
        };
        let output = relay(stdio::stdout())?;
        // One pipe for both keeps their order.
        let joined = identity(stdio::stdout())? == identity(stdio::stderr())?;
        let errors = if joined { output.try_clone()? } else { relay(stdio::stderr())? };
        Ok((streams, [input, output, errors]))
    }

    pub fn start(self, null: &OwnedFd) -> io::Result<Relays> {
        // Now the relays hold the only copies, so the far end notices when the command closes its own.
        stdio::dup2_stdin(null)?;
        stdio::dup2_stdout(null)?;
        let (ended, running) = pipe_with(PipeFlags::CLOEXEC)?;
        let ended = Arc::new(ended);
        let mut threads = Vec::new();
        if let Some(input) = self.input {
            let ended = Arc::clone(&ended);
            threads.push(spawn(move || input.relay(ended.as_fd()).map(|()| None))?);
        }
        for output in self.outputs {
            let ended = Arc::clone(&ended);
            threads.push(spawn(move || output.relay(Some(ended.as_fd())))?);
        }
        Ok(Relays { running, threads })
    }
}

type Relay = JoinHandle<io::Result<Option<Output>>>;

fn spawn(relay: impl FnOnce() -> io::Result<Option<Output>> + Send + 'static) -> io::Result<Relay> {
    thread::Builder::new().spawn(relay)
}

pub struct Relays {
    /// Closed to tell the threads that the command has ended.
    running: OwnedFd,
    threads: Vec<Relay>,
}

impl Relays {
    /// Delivers what has been written so far, and nothing later. Also returns the first failure,
    /// which the command could not see.
    pub fn finish(self, terminal: Option<OwnedFd>) -> (Leftovers, Option<io::Error>) {
        drop(self.running);
        let mut open: Vec<_> =
            terminal.into_iter().flat_map(|master| Output::new(master, None)).collect();
        let mut failure = None;
        for thread in self.threads {
            match thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())) {
                Ok(output) => open.extend(output),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        (Leftovers(open), failure)
    }
}

/// The outputs that processes left behind still hold. Dropping them breaks those processes' pipes.
pub struct Leftovers(Vec<Output>);

impl Leftovers {
    /// From now on their output goes nowhere.
    pub fn silence(&mut self) {
        self.0.iter_mut().for_each(Output::silence);
    }

    /// Keeps relaying them, from a process that ends when the last is closed.
    pub fn keep_open(&mut self) -> io::Result<()> {
        let outputs = std::mem::take(&mut self.0);
        if outputs.is_empty() {
            return Ok(());
        }
        let keep: Vec<_> = outputs.iter().flat_map(Output::fds).map(|fd| fd.as_raw_fd()).collect();
        let relay = || {
            let _ = (rustix::process::setsid(), rustix::process::chdir("/"));
            let threads: Vec<_> =
                outputs.into_iter().map(|output| spawn(|| output.relay(None))).collect();
            threads.into_iter().flatten().for_each(|thread| drop(thread.join()));
            0
        };
        child::fork_keeping(&keep, stdio::stdin(), relay).map(drop)
    }
}

/// Whether `fd` is `/dev/null`, or a directory, which has no bytes to give or take.
fn is_void(fd: BorrowedFd<'_>, null: &OwnedFd) -> io::Result<bool> {
    let status = fs::fstat(fd)?;
    Ok(match FileType::from_raw_mode(status.st_mode) {
        FileType::CharacterDevice => status.st_rdev == fs::fstat(null)?.st_rdev,
        kind => kind == FileType::Directory,
    })
}

fn is_readable(fd: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(!fs::fcntl_getfl(fd)?.intersects(OFlags::WRONLY | OFlags::PATH))
}

fn identity(fd: BorrowedFd<'_>) -> io::Result<(u64, u64)> {
    Ok(fs::fstat(fd).map(|status| (status.st_dev, status.st_ino))?)
}
