//! What a gate tells the activity record.

use serde::{Deserialize, Serialize};

use crate::decide::label::Label;

/// What was on the other side of a gate. The names are stored in the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Peer {
    /// The name is the host, with its port. There is no detail, since a URL can hold contents.
    Host,
    /// The name is the path of a Unix socket.
    Socket,
    /// The name is the registry's host, and the detail is `name@version`. The bytes belong to the `Host`.
    Package,
    /// The name is the remote's URL, without credentials.
    Fetch,
    /// The name is the remote's URL, without credentials, and the detail is one ref. The calls and the
    /// bytes have no detail.
    Push,
    /// The name is the key, and the detail is `commit` or `tag`.
    Signature,
    /// The name is the MCP server, and the detail is the tool or else the method.
    Mcp,
    /// The name is the channel, and the detail is the recipient.
    Channel,
}

/// One party that a session was allowed to reach. The record makes its text printable, and shortens it.
#[derive(Clone, Copy, Debug)]
pub struct Contact<'a> {
    pub peer: Peer,
    pub name: &'a str,
    /// It may be empty. It never holds contents.
    pub detail: &'a str,
    /// The party's own label, if the policy gives it one.
    pub label: Option<Label>,
}

/// Amounts to add to a contact's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Requests, or connections where the gate sees no requests.
    pub calls: u64,
    pub sent: u64,
    pub received: u64,
}

impl Traffic {
    /// One request or connection, whose bytes are added as they pass.
    pub const CALL: Self = Self { calls: 1, sent: 0, received: 0 };

    pub const fn sent(bytes: u64) -> Self {
        Self { calls: 0, sent: bytes, received: 0 }
    }

    pub const fn received(bytes: u64) -> Self {
        Self { calls: 0, sent: 0, received: bytes }
    }
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.sent = self.sent.saturating_add(other.sent);
        self.received = self.received.saturating_add(other.received);
    }
}
