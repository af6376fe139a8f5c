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

    /// Called once the handshake has settled on a version of the protocol.
    fn set_protocol_version(&self, _version: &str) {}

    fn close(&self);
}

/// What a transport reports. The gate words each reason, so none holds data from the server.
pub enum Event {
    Message(Vec<u8>),
    /// This request will get no answer, unless it already has one.
    Lost(u64, String),
    Ended(String),
}

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// How much may wait for one server.
const MAX_QUEUED: usize = 2 * MAX_MESSAGE;

/// Messages on their way to a server, which a dedicated thread delivers in order.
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
            return Err(queue_full());
        }
        self.bytes.fetch_add(line.len(), Ordering::Relaxed);
        self.sender.send((line, request)).map_err(|_| queue_full())
    }
}

pub fn queue_full() -> io::Error {
    io::Error::other("it is not taking messages")
}
