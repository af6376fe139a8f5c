//! What the gate needs of a transport.

use std::io;
use std::sync::Arc;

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

/// Messages that may wait for one server.
pub const QUEUE: usize = 256;

pub fn backed_up() -> io::Error {
    io::Error::other("it is not taking messages")
}
