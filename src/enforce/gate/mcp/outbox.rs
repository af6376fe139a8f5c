//! The messages on their way to one client. Clients share a server, so nothing that handles a
//! server's output may wait for a client to read.

use std::collections::VecDeque;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use parking_lot::{Condvar, Mutex};
use rustix::net::{SendFlags, send};

use crate::enforce::gate::Pass;

/// With this many bytes waiting, a client gets no more log or progress notifications, and its
/// further requests are not read.
pub const SLOW: usize = 8 << 20;
/// With this many, it gets nothing more of the server's, and an error in place of each answer.
pub const FULL: usize = 128 << 20;

pub struct Outbox {
    socket: UnixStream,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    /// The size of the queue and of the message that is being written.
    bytes: usize,
    closed: bool,
}

pub struct Outgoing {
    pub line: Vec<u8>,
    /// For a message of the server's: the pass that admitted it, and what is written in its place
    /// if the session is reset while it waits.
    pub until_reset: Option<(Pass, Vec<u8>)>,
}

impl Outbox {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn backlog(&self) -> usize {
        self.state.lock().bytes
    }

    /// Never waits for the client.
    pub fn push(&self, mut message: Outgoing) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        // Writing here saves waking the other thread, which also reports any error.
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        if state.bytes == 0
            && let Ok(sent) = send(&self.socket, &message.line, flags)
        {
            // A line that has been started must be finished.
            message = Outgoing { line: message.line.split_off(sent), until_reset: None };
        }
        if !message.line.is_empty() {
            state.bytes += message.line.len();
            state.queue.push_back(message);
            self.changed.notify_all();
        }
    }

    pub fn wait_until_not_slow(&self) {
        self.changed
            .wait_while(&mut self.state.lock(), |state| state.bytes > SLOW && !state.closed);
    }

    /// What has been pushed is still written.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }

    /// Writes messages until the outbox is closed and empty, or the client has gone.
    pub fn write_all(&self) {
        while let Some(Outgoing { line, until_reset }) = self.next() {
            let substitute = until_reset.filter(|(pass, _)| !pass.is_valid()).map(|(_, line)| line);
            if (&self.socket).write_all(substitute.as_ref().unwrap_or(&line)).is_err() {
                break;
            }
            self.state.lock().bytes -= line.len();
            self.changed.notify_all();
        }
        self.close();
        self.socket.shutdown(Shutdown::Both).ok();
    }

    fn next(&self) -> Option<Outgoing> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.queue.is_empty() && !state.closed);
        state.queue.pop_front()
    }
}
