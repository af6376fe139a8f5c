//! The server's relays between a run's pipes and the regular files that it was handed.
//!
//! Output is judged as it leaves its pipe. A raise first empties the pipes, so that what was written
//! before it is judged at the taint that it was written at.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread, read};
use rustix::pipe::{PipeFlags, pipe_with};
use serde::{Deserialize, Serialize};

use super::input::Input;
use crate::decide::label::Label;
use crate::enforce::sandbox::poll::{is_ready, ready};
use crate::enforce::sandbox::wire::exactly;
use crate::enforce::session::{Attachment, Session};
use crate::enforce::vfs::{Stream, Vfs};

/// One of the caller's descriptors that is a regular file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileStream {
    pub number: RawFd,
    pub is_input: bool,
}

/// How a run's files fared, up to the end of its command.
pub struct FilesReport {
    /// A line for each stream that failed, with no text that the session chose.
    pub failures: Vec<String>,
    /// Standard error, if it is a file.
    pub errors: Option<Arc<Stream>>,
}

/// The relays of one run. Dropping it ends the inputs. An output lasts as long as its pipe.
pub struct FileRelays {
    session: Arc<Session>,
    vfs: Arc<Vfs>,
    pid: u32,
    epoch: usize,
    /// Each with the end of a pipe, which is closed to stop it.
    inputs: Vec<(RawFd, OwnedFd, JoinHandle<io::Result<()>>)>,
    outputs: Vec<(RawFd, Arc<Output>)>,
    errors: Option<Arc<Stream>>,
}

impl FileRelays {
    /// `epoch` counts the session's resets before the run began.
    pub fn new(session: Arc<Session>, vfs: Arc<Vfs>, pid: u32, epoch: usize) -> Self {
        Self { session, vfs, pid, epoch, inputs: Vec::new(), outputs: Vec::new(), errors: None }
    }

    /// `fds` are the file and the server's end of the pipe. `guard` lives as long as the relay.
    pub fn add(
        &mut self,
        FileStream { number, is_input }: FileStream,
        fds: Vec<OwnedFd>,
        guard: impl Send + 'static,
    ) -> io::Result<()> {
        let [file, pipe] = exactly(fds)?;
        let stream =
            Stream::new(Arc::clone(&self.vfs), file.try_clone()?, is_input, self.pid, self.epoch)?;
        let thread = thread::Builder::new().name("stream".into());
        if is_input {
            // As for a file that is opened, the raise or the refusal comes before the first read.
            stream.read_at(0, &mut [])?;
            let (ended, running) = pipe_with(PipeFlags::CLOEXEC)?;
            let input = Input::new(file, pipe)?.through(stream);
            self.inputs.push((number, running, thread.spawn(move || input.relay(ended.as_fd()))?));
            return Ok(());
        }
        // The command can open the pipe for reading too, and take what a poll has just seen.
        ioctl_fionbio(&pipe, true)?;
        let stream = Arc::new(stream);
        if number == libc::STDERR_FILENO {
            self.errors = Some(Arc::clone(&stream));
        }
        let output = Arc::new(Output(Mutex::new(State::Open(Arc::new(pipe), Some(stream)))));
        self.session.attach(Arc::downgrade(&output) as Weak<dyn Attachment>);
        self.outputs.push((number, Arc::clone(&output)));
        thread.spawn(move || {
            output.relay();
            drop(guard);
        })?;
        Ok(())
    }

    /// Ends the inputs, and delivers what has been written so far. With `silence`, later output
    /// goes nowhere.
    pub fn finish(self, silence: bool) -> FilesReport {
        let mut failures = Vec::new();
        let mut fail = |number, error: &io::Error| {
            failures.push(format!("{} failed: {error}", describe(number)));
        };
        for (number, running, thread) in self.inputs {
            drop(running);
            if let Ok(Err(error)) = thread.join() {
                fail(number, &error);
            }
        }
        for (number, output) in self.outputs {
            output.drain();
            match &mut *output.0.lock() {
                State::Open(_, stream) if silence => *stream = None,
                State::Failed(error) => fail(number, error),
                _ => {}
            }
        }
        FilesReport { failures, errors: self.errors }
    }
}

struct Output(Mutex<State>);

enum State {
    /// The pipe, and where its bytes go.
    Open(Arc<OwnedFd>, Option<Arc<Stream>>),
    Ended,
    /// The pipe is closed, which tells the writer.
    Failed(io::Error),
}

impl Output {
    fn relay(&self) {
        let open_pipe = || match &*self.0.lock() {
            State::Open(pipe, _) => Some(Arc::clone(pipe)),
            _ => None,
        };
        while let Some(pipe) = open_pipe() {
            let _ = ready([Some((pipe.as_fd(), PollFlags::IN))], None);
            self.drain();
        }
    }

    /// Delivers what is in the pipe now.
    fn drain(&self) {
        let mut state = self.0.lock();
        let State::Open(pipe, stream) = &*state else { return };
        match copy(pipe, stream.as_deref()) {
            Ok(true) => {}
            Ok(false) => *state = State::Ended,
            Err(error) => *state = State::Failed(error),
        }
    }
}

impl Attachment for Output {
    fn flush(&self, _taint: Option<Label>) {
        self.drain();
    }
}

/// False at the end of the stream.
fn copy(pipe: &OwnedFd, stream: Option<&Stream>) -> io::Result<bool> {
    // Asked first: with no writer left, the count below is final.
    let is_open = !is_ready(pipe.as_fd(), PollFlags::empty())?;
    let mut buffer = vec![0; ioctl_fionread(pipe)? as usize];
    let count = match read(pipe, &mut buffer) {
        Err(Errno::AGAIN) => 0,
        count => count?,
    };
    stream.filter(|_| count > 0).map_or(Ok(()), |stream| stream.write(&buffer[..count]))?;
    Ok(is_open)
}

pub(super) fn describe(number: RawFd) -> String {
    match number {
        0 => "standard input".to_owned(),
        1 => "standard output".to_owned(),
        2 => "standard error".to_owned(),
        _ => format!("descriptor {number}"),
    }
}
