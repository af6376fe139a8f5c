//! How a gate asks the session for a decision.

use std::sync::Arc;

use crate::decide::label::Label;
use crate::decide::monitor::{Subject, Verdict};
use crate::decide::policy::Policy;
use crate::enforce::activity::{Contact, Traffic};
use crate::enforce::session::{Caller, Flow, Outlet, Refused, Session};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}. Run `taintfs why` to see what to do")]
    Decided(Refused),
    #[error("taintfs refused this: the session was reset while it was on its way")]
    BeforeReset,
}

/// A caller's access to the session's decisions. It expires when the session is next reset.
///
/// A reset ends the processes that hold tainted data, but what they had written may still wait in a
/// socket. It must not be judged by the new, lower taint.
#[derive(Clone)]
pub struct Pass {
    session: Arc<Session>,
    pid: u32,
    resets: u64,
}

impl Pass {
    pub fn new(session: Arc<Session>, pid: u32) -> Self {
        Self { resets: session.resets(), session, pid }
    }

    pub fn for_process(&self, pid: u32) -> Self {
        Self { pid, ..self.clone() }
    }

    /// For a caller outside any run, which a reset does not kill.
    pub fn renewed(&self) -> Self {
        Self::new(self.session.clone(), self.pid)
    }

    pub(super) fn policy(&self) -> Arc<Policy> {
        self.session.policy()
    }

    pub(super) fn taint(&self) -> Label {
        self.session.subject().taint
    }

    /// Call this after reading the data, so that the taint includes whatever it was read from.
    pub(super) fn cross(&self, flow: Flow, outlet: &Outlet) -> Result<(), Refusal> {
        self.judge(outlet.operation, |subject| subject.cross(flow, outlet))
    }

    /// As [`Self::cross`], for a gate with a rule of its own.
    pub(super) fn judge(
        &self,
        operation: &str,
        rule: impl Fn(Subject) -> Verdict,
    ) -> Result<(), Refusal> {
        // The first check keeps a late answer from tainting a session that has been reset. The second
        // catches a reset during the decision, which may then have used the lowered taint.
        self.check()?;
        self.session.judge(Caller { pid: self.pid, operation }, rule).map_err(Refusal::Decided)?;
        self.check()
    }

    /// Whether [`Self::judge`] would allow it at once, with no raise.
    pub(super) fn allows(&self, rule: impl Fn(Subject) -> Verdict) -> bool {
        self.session.allows(rule) && self.is_valid()
    }

    /// As [`Session::record`].
    pub fn record(&self, contact: Contact, traffic: Traffic) {
        self.session.record(contact, traffic);
    }

    pub(super) fn is_valid(&self) -> bool {
        self.session.resets() == self.resets
    }

    fn check(&self) -> Result<(), Refusal> {
        if self.is_valid() { Ok(()) } else { Err(Refusal::BeforeReset) }
    }
}
