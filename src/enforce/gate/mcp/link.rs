//! What the gate needs of a transport.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};

use super::message::MAX_MESSAGE;
use crate::enforce::gate::spawn;

/// A way to a running server.
pub trait Link: Send + Sync {
    /// Queues one message, and never waits for the server. A request comes with its id.
    fn send(&self, line: Vec<u8>, request: Option<u64>) -> io::Result<()>;

    /// Tells which version of the protocol the handshake settled on.
    fn agreed(&self, _version: &str) {}

    fn close(&self);
}

/// What a transport hears. The reasons are the gate's own words, and hold nothing of the server's.
pub enum Event {
    Message(Vec<u8>),
    /// This request will get no answer, unless it already has one.
    Lost(u64, String),
    Ended(String),
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// How much may wait for one server.
const MAX_QUEUED: usize = 2 * MAX_MESSAGE;

/// Messages on their way to a server, which a thread of the queue's own delivers in order.
pub struct Queue {
    sender: Sender<(Vec<u8>, Option<u64>)>,
    bytes: Arc<AtomicUsize>,
}

impl Queue {
    pub fn start(
        mut deliver: impl FnMut(Vec<u8>, Option<u64>) + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, queued) = mpsc::channel::<(Vec<u8>, _)>();
        let bytes = Arc::new(AtomicUsize::new(0));
        let waiting = bytes.clone();
        spawn("gate-mcp-write", move || {
            for (line, request) in queued {
                waiting.fetch_sub(line.len(), Ordering::Relaxed);
                deliver(line, request);
            }
        })?;
        Ok(Self { sender, bytes })
    }

    pub fn push(&self, line: Vec<u8>, request: Option<u64>) -> io::Result<()> {
        if self.bytes.load(Ordering::Relaxed) > MAX_QUEUED {
            return Err(backed_up());
        }
        self.bytes.fetch_add(line.len(), Ordering::Relaxed);
        self.sender.send((line, request)).map_err(|_| backed_up())
    }
}

pub fn backed_up() -> io::Error {
    io::Error::other("it is not taking messages")
}
