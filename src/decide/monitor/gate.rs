//! The rules for MCP servers, channels and hosts.

use super::{Cause, Objection, Reason, Subject, Verdict};
use crate::decide::level::Level;
use crate::os::text::printable;

/// Which way data goes through a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Out: refused when the taint is above the outlet's level.
    Send,
    /// In: raises the taint to the outlet's level.
    Receive,
    /// Out, then in.
    Call,
}

/// The far side of a gate.
#[derive(Clone, Copy, Debug)]
pub struct Outlet<'a> {
    pub operation: &'a str,
    pub target: &'a str,
    /// `None` when the policy forbids it outright.
    pub level: Option<Level>,
    pub rule: &'a str,
}

impl Subject {
    pub fn cross(self, flow: Flow, outlet: &Outlet) -> Verdict {
        let cause = || Cause {
            object: printable(outlet.target),
            level: outlet.level.unwrap_or(Level::Public),
            rule: outlet.rule.to_owned(),
        };
        let level = outlet.level.ok_or_else(|| Objection::Deny(Reason::Forbidden, cause()))?;
        match flow {
            Flow::Send => self.write(level, cause),
            Flow::Receive => self.read(level, cause),
            Flow::Call => self.write(level, cause).and_then(|()| self.read(level, cause)),
        }
    }
}
