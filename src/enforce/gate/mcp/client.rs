//! One client of the gate, and what it is waiting for.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::message::{Message, Payload};
use super::outbox::{FULL, Outbox, Outgoing};
use crate::enforce::gate::{Pass, Refusal};

/// A request of the client's that the server has yet to answer.
pub struct Call {
    /// The client's id for it. The server sees one of the gate's.
    pub id: Value,
    pub method: String,
    /// The client's token. Another client may choose the same, so the server sees the gate's id.
    pub progress_token: Option<Payload>,
    pub last_activity: Instant,
}

#[derive(Default)]
pub struct ClientState {
    /// By the gate's id.
    pub calls: BTreeMap<u64, Call>,
    /// The server's ids for its own requests that this client has yet to answer.
    pub server_requests: Vec<Value>,
    /// What the client said it can do. This never reaches the server.
    pub capabilities: Value,
    /// Capabilities whose lists the client has seen only in part.
    pub incomplete_lists: BTreeSet<&'static str>,
    /// The client can no longer be written to.
    pub disconnected: bool,
}

pub struct Client {
    pub outbox: Outbox,
    pub state: Mutex<ClientState>,
    /// Signalled when a call ends, a server's request arrives, or the client disconnects.
    pub changed: Condvar,
}

impl Client {
    pub fn new(socket: UnixStream) -> Self {
        Self { outbox: Outbox::new(socket), state: Mutex::default(), changed: Condvar::new() }
    }

    /// The work of the client's writing thread.
    pub fn write_messages(&self) {
        self.outbox.write_all();
        self.state.lock().disconnected = true;
        self.changed.notify_all();
    }

    /// Sends a message that the gate has made.
    pub fn send(&self, message: &Message) {
        self.outbox.push(Outgoing { line: message.line(), until_reset: None });
    }

    /// Sends a notification or request of the server's, which `pass` has admitted.
    pub fn forward(&self, message: &Message, pass: &Pass) {
        let until_reset = Some((pass.clone(), Vec::new()));
        self.outbox.push(Outgoing { line: message.line(), until_reset });
    }

    /// Sends the server's answer to a call, which `pass` has admitted.
    pub fn answer(&self, number: u64, answer: Message, pass: &Pass) {
        if self.outbox.backlog() > FULL {
            let size = FULL >> 20;
            let why = format!("taintfs dropped the answer: the client has left {size} MiB unread");
            return self.fail(number, &why);
        }
        self.complete(number, |call| {
            let why = Refusal::BeforeReset.to_string();
            let substitute = Message::failure(call.id.clone(), &call.method, &why).line();
            let until_reset = Some((pass.clone(), substitute));
            self.outbox.push(Outgoing { line: answer.with_id(call.id).line(), until_reset });
        });
    }

    pub fn fail(&self, number: u64, text: &str) {
        self.complete(number, |call| self.send(&Message::failure(call.id, &call.method, text)));
    }

    /// Does nothing if the call already has its answer.
    fn complete(&self, number: u64, send: impl FnOnce(Call)) {
        // The outbox is closed once no call is open, so the lock is held until the answer is in it.
        let mut state = self.state.lock();
        if let Some(call) = state.calls.remove(&number) {
            send(call);
            self.changed.notify_all();
        }
    }
}

impl ClientState {
    /// Whether the server was waiting for this client to answer `id`. It no longer is.
    pub fn take_server_request(&mut self, id: &Value) -> bool {
        let was_open = self.server_requests.extract_if(.., |request| request == id).count() > 0;
        if was_open {
            self.calls.values_mut().for_each(|call| call.last_activity = Instant::now());
        }
        was_open
    }

    /// The call that is next to time out, and when. None does while the server waits for the client.
    pub fn next_due(&self, timeout: Duration) -> Option<(u64, Instant)> {
        let (&number, call) = self.calls.iter().min_by_key(|(_, call)| call.last_activity)?;
        let since =
            if self.server_requests.is_empty() { call.last_activity } else { Instant::now() };
        Some((number, since + timeout))
    }
}
