//! One client of the stand-in, and what it is waiting for.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::message::Message;

/// A request of the client's that the server has yet to answer.
pub struct Call {
    /// The client's id for it. The server sees one of the gate's.
    pub id: Value,
    pub method: String,
    pub progress_token: Option<Value>,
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
    output: Mutex<UnixStream>,
    pub ledger: Mutex<Ledger>,
    /// Signalled when a call leaves the ledger, a question enters it, or the client goes.
    pub changed: Condvar,
}

impl Client {
    pub fn new(output: UnixStream) -> Self {
        // Clients share a server, so one that stops reading must not hold up the rest for long.
        output.set_write_timeout(Some(Duration::from_secs(30))).ok();
        Self { output: Mutex::new(output), ledger: Mutex::default(), changed: Condvar::new() }
    }

    pub fn tell(&self, message: &Message) {
        let mut output = self.output.lock();
        if output.write_all(&message.line()).is_err() {
            output.shutdown(Shutdown::Both).ok();
            self.ledger.lock().gone = true;
            self.changed.notify_all();
        }
    }

    /// Answers a call, unless it already has its answer.
    pub fn settle(&self, number: u64, answer: impl FnOnce(Call) -> Message) {
        let call = self.ledger.lock().calls.remove(&number);
        if let Some(call) = call {
            self.tell(&answer(call));
            self.changed.notify_all();
        }
    }

    pub fn fail(&self, number: u64, text: &str) {
        self.settle(number, |call| Message::failure(call.id, &call.method, text));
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
