//! The rules for MCP servers, channels and hosts, and for what enters a run as it starts.

mod address;
pub mod agent;
pub mod channel;
pub mod host;
pub mod keys;
pub mod mcp;
pub mod remote;
pub mod request;
pub mod signing;
pub mod socket;
pub mod spelling;
mod start;
mod target;
mod variable;

use std::path::Path;

pub use address::Scope;
pub use start::TEMPORARY;
pub use target::Target;
pub use variable::Variable;

use super::{Cause, Objection, Reason, Subject, Verdict};
use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;
use crate::decide::policy::{Guard, Policy, Zone};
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

/// The server, channel or host on the other side of a gate.
#[derive(Clone, Copy, Debug)]
pub struct Outlet<'a> {
    pub operation: &'a str,
    pub target: &'a str,
    /// `None` when the policy forbids it outright.
    pub level: Option<Level>,
    /// It is trusted with every compartment.
    pub is_shared: bool,
    pub rule: &'a str,
}

/// The highest label that a gate at `level` may be sent. What comes back from one is in no compartment.
pub fn accepted(level: Level, is_shared: bool) -> Label {
    Label { level, compartments: if is_shared { Compartments::ALL } else { Compartments::NONE } }
}

impl Subject {
    pub fn cross(self, flow: Flow, outlet: &Outlet) -> Verdict {
        let cause = || Cause {
            object: printable(outlet.target),
            label: outlet.level.unwrap_or(Level::Public).into(),
            rule: outlet.rule.to_owned(),
        };
        let level = outlet.level.ok_or_else(|| Objection::Deny(Reason::Forbidden, cause()))?;
        let send = || self.write(accepted(level, outlet.is_shared), cause);
        let receive = || self.read(level.into(), cause);
        match flow {
            Flow::Send => send(),
            Flow::Receive => receive(),
            Flow::Call => send().and_then(|()| receive()),
        }
    }
}

/// Whether a gate may search `dir` for a program to run outside the sandbox: only if no run can
/// change the real directory.
pub fn may_search_for_programs(policy: &Policy, dir: &Path) -> bool {
    let class = policy.classify(dir);
    dir.is_absolute() && (class.zone != Zone::Ordinary || class.guard == Guard::Frozen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_come_only_from_directories_that_no_run_can_change() {
        let builder = Policy::builder(Level::Internal, "/home/a");
        let policy = builder.guard("/home/a/frozen", Guard::Frozen).build();
        let searched = ["/home/a/frozen", "/home/a/bin", "home/a/frozen"]
            .map(|dir| may_search_for_programs(&policy, Path::new(dir)));
        assert_eq!(searched, [true, false, false]);
    }
}
