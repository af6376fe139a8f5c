//! One client of the stand-in, and what it is waiting for.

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
    pub last_heard: Instant,
}

#[derive(Default)]
pub struct Ledger {
    /// By the gate's id.
    pub calls: BTreeMap<u64, Call>,
    /// The server's ids for its own requests that this client has yet to answer.
    pub questions: Vec<Value>,
    /// What the client said it can do. This never reaches the server.
    pub capabilities: Value,
    /// Capabilities whose lists the client has seen only in part.
    pub withheld: BTreeSet<&'static str>,
    /// It can no longer be written to.
    pub gone: bool,
}

pub struct Client {
    pub outbox: Outbox,
    pub ledger: Mutex<Ledger>,
    /// Signalled when a call leaves the ledger, a question enters it, or the client goes.
    pub changed: Condvar,
}

impl Client {
    pub fn new(socket: UnixStream) -> Self {
        Self { outbox: Outbox::new(socket), ledger: Mutex::default(), changed: Condvar::new() }
    }

    /// The work of the client's writing thread.
    pub fn write_messages(&self) {
        self.outbox.write_all();
        self.ledger.lock().gone = true;
        self.changed.notify_all();
    }

    /// Sends a message that the gate has made.
    pub fn tell(&self, message: &Message) {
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
        self.complete(number, |call| self.tell(&Message::failure(call.id, &call.method, text)));
    }

    /// Does nothing if the call already has its answer.
    fn complete(&self, number: u64, send: impl FnOnce(Call)) {
        // The outbox is closed once no call is open, so the lock is held until the answer is in it.
        let mut ledger = self.ledger.lock();
        if let Some(call) = ledger.calls.remove(&number) {
            send(call);
            self.changed.notify_all();
        }
    }
}

impl Ledger {
    /// Whether the server was waiting for this client to answer `id`. It no longer is.
    pub fn take_question(&mut self, id: &Value) -> bool {
        let was_open = self.questions.extract_if(.., |question| question == id).count() > 0;
        if was_open {
            self.calls.values_mut().for_each(|call| call.last_heard = Instant::now());
        }
        was_open
    }

    /// The call that is next to time out, and when. None does while the server waits for the client.
    pub fn next_due(&self, patience: Duration) -> Option<(u64, Instant)> {
        let (&number, call) = self.calls.iter().min_by_key(|(_, call)| call.last_heard)?;
        let since = if self.questions.is_empty() { call.last_heard } else { Instant::now() };
        Some((number, since + patience))
    }
}
