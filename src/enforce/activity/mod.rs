//! A session's activity record: what it was allowed to read, change and send.

mod contact;

use std::collections::HashMap;

pub use contact::{Contact, Peer, Traffic};
use parking_lot::Mutex;

use crate::decide::label::Label;

#[derive(Default)]
pub struct Recorder(Mutex<HashMap<(Peer, Label), Traffic>>);

impl Recorder {
    pub fn contact(&self, taint: Label, contact: Contact, traffic: Traffic) {
        *self.0.lock().entry((contact.peer, taint)).or_default() += traffic;
    }
}
