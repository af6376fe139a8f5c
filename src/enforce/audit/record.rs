//! One line of the log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::Reason;

const MAX_FIELD: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Start,
    Raise,
    Refusal,
    Reset,
    Reload,
    Apply,
    Discard,
}

impl Kind {
    pub const fn changes_taint(self) -> bool {
        matches!(self, Self::Raise | Self::Reset)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Start => "start",
            Self::Raise => "raise",
            Self::Refusal => "refusal",
            Self::Reset => "reset",
            Self::Reload => "reload",
            Self::Apply => "apply",
            Self::Discard => "discard",
        })
    }
}

/// Something that happened to a session. All text in it is printable, and none is file contents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: jiff::Timestamp,
    pub kind: Kind,
    pub pid: u32,
    pub process: String,
    pub operation: String,
    /// A file, or a gate's target.
    pub path: String,
    /// The object's label. For a raise, the new taint.
    #[serde(flatten, with = "crate::decide::label_fields::object")]
    pub label: Option<Label>,
    /// The session's taint before the event.
    #[serde(flatten, with = "crate::decide::label_fields::stored_taint")]
    pub taint: Label,
    #[serde(flatten, with = "crate::decide::label_fields::ceiling")]
    pub ceiling: Ceiling,
    pub rule: String,
    pub reason: Option<Reason>,
}

impl Event {
    /// Shortens overlong text, so that no one record can take much of the log.
    pub(super) fn truncated(mut self) -> Self {
        for text in [&mut self.process, &mut self.operation, &mut self.path, &mut self.rule] {
            if let Some((end, _)) = text.char_indices().nth(MAX_FIELD) {
                text.replace_range(end.., "...");
            }
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Counts from 1.
    pub seq: u64,
    pub session: String,
    #[serde(flatten)]
    pub event: Event,
    /// How many identical refusals this record stands for.
    pub count: u64,
    /// Set on a copy made at rotation: the number of the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<u64>,
    /// The hash of the record before.
    pub prev: String,
    /// SHA-256 of the line up to this field.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hash: String,
}

impl Record {
    /// The record's place in the session's history.
    pub fn origin(&self) -> u64 {
        self.carried.unwrap_or(self.seq)
    }

    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// The fields of a [`Record`] that are not the chain's.
#[derive(Serialize)]
pub(super) struct Body {
    #[serde(flatten)]
    pub event: Event,
    pub count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried: Option<u64>,
}
