//! What the monitor answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::history::Question;
use crate::decide::label::Label;

/// `Ok` allows the request as the session stands.
pub type Verdict = Result<(), Objection>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Objection {
    /// Ask again once the taint has risen to the cause's label.
    Raise(Cause),
    Deny(Reason, Cause),
    /// Ask again once these repositories have been read.
    Unread(Vec<Question>),
}

/// The object that decided a verdict, and the rule that classifies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// A path or a gate's target, printable.
    pub object: String,
    pub label: Label,
    pub rule: String,
}

/// Why a request was refused. The names are stored in the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    WriteDown,
    AboveCeiling,
    MovesDown,
    LinkAcrossLevels,
    UnknownNames,
    Guarded,
    ReadOnly,
    Forbidden,
    BeforeReset,
    Unrecorded,
    RunsOutside,
    OutsideProject,
    LeavesCompartment,
    Unseen,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WriteDown => "the session has read data above that level",
            Self::AboveCeiling => "it is above the session's ceiling",
            Self::MovesDown => "it would end at a lower level",
            Self::LinkAcrossLevels => "a hard link cannot join two levels",
            Self::UnknownNames => "the file has other hard links, whose levels are not known",
            Self::Guarded => "the policy or taintfs itself depends on it",
            Self::ReadOnly => "it is read-only to sessions",
            Self::Forbidden => "the policy does not permit it at any level",
            Self::BeforeReset => "the descriptor dates from before a reset",
            Self::RunsOutside => "the owner's git would run or obey it, outside any session",
            Self::OutsideProject => "it is outside the session's project",
            Self::LeavesCompartment => {
                "data from a compartment must stay in that compartment's places"
            }
            Self::Unseen => "the session has a placeholder or nothing in place of the owner's file",
            Self::Unrecorded => "the new taint could not be stored",
        })
    }
}
