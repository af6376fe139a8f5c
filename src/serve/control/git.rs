//! What git asks of the server from a run.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::enforce::gate::git::{Connect, Sign};

#[derive(Debug, Serialize, Deserialize)]
pub struct Git {
    /// It tells which of the session's runs git belongs to.
    pub cwd: OsString,
    pub ask: GitAsk,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum GitAsk {
    /// Answered by whether git must connect to this URL through the gate.
    Handles(String),
    /// Answered at once with a socket for git's protocol, and again when the transfer has ended.
    Connect(Connect),
    /// Answered by whether the key is the owner's. If so the payload follows, and then the signature.
    Sign(Sign),
}
