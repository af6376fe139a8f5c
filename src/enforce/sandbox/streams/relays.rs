//! The threads of `run` that relay pipes, sockets and devices, and what becomes of them at its end.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio;

use super::input::Input;
use super::output::Output;
use crate::os::sys::child;

/// The relays of one run, not yet started.
#[derive(Default)]
pub struct Streams {
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<Output>,
}

impl Streams {
    pub fn start(self, null: &OwnedFd) -> io::Result<Relays> {
        // Now the relays hold the only copies, so the far end notices when the command closes its own.
        stdio::dup2_stdin(null)?;
        stdio::dup2_stdout(null)?;
        let (ended, running) = pipe_with(PipeFlags::CLOEXEC)?;
        let ended = Arc::new(ended);
        let mut threads = Vec::new();
        for input in self.inputs {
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
