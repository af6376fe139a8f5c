//! Asking for a decision. Only this file can make a [`Permit`].

use std::ops::Deref;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use super::core::{Live, Session};
use super::rcu::Version;
use super::record::{Caller, Refused};
use crate::decide::label::Label;
use crate::decide::monitor::{Cause, Flow, Monitor, Objection, Outlet, Question, Subject, Verdict};
use crate::enforce::activity::Touch;

/// Something to be done to files, which knows what it must ask the monitor.
pub trait Action {
    fn verdict(&self, monitor: &Monitor) -> Verdict;

    /// For an action through a descriptor, the [`Permit::epoch`] in which that was opened.
    fn epoch(&self) -> Option<usize> {
        None
    }
}

/// Permission to carry out the action that it holds. A raise, reset or reload that begins while it
/// lives waits for it. Its holder may call any method of the session but those three.
#[must_use]
pub struct Permit<'s, A> {
    action: A,
    live: Arc<Version<Live>>,
    confined: bool,
    session: &'s Session,
}

impl<A> Permit<'_, A> {
    /// How many resets the session has been through.
    pub fn epoch(&self) -> usize {
        self.live.resets.len()
    }

    /// Notes that the action has created this file.
    pub fn note_created(&self, path: &Path, file: impl AsFd) {
        self.live.history.note_created(path, file);
    }

    /// Adds a file to the session's activity record.
    pub fn record(&self, touch: Touch) {
        self.session.activity.file(self.live.taint, touch);
    }

    /// A value that changes with each raise, reset and reload.
    pub fn conditions(&self) -> impl std::hash::Hash + use<A> {
        (self.live.taint, self.epoch(), self.live.reloads)
    }

    /// The monitor as it stood for the verdict.
    pub fn monitor(&self) -> Monitor<'_> {
        self.live.monitor(self.confined, None)
    }
}

impl<A> Deref for Permit<'_, A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.action
    }
}

/// Why no permit was given.
#[derive(Debug)]
pub enum Halt {
    /// Call [`Session::raise`], holding no permit or lock, then ask again.
    Raise(Cause),
    /// Have [`Session::history`] read these, holding no permit or lock, then ask again.
    Unread(Vec<Question>),
    Refused(Refused),
}

impl Live {
    fn monitor(&self, confined: bool, epoch: Option<usize>) -> Monitor<'_> {
        let missed = epoch.and_then(|epoch| self.resets.get(epoch..)).unwrap_or_default();
        Monitor {
            policy: &self.policy,
            subject: self.subject(),
            pre_reset_taint: missed.iter().copied().fold(self.pre_reset_taint, Label::join),
            run: confined.then_some(&self.workdirs),
            layout: &*self.layout,
            history: &*self.history,
        }
    }
}

impl Session {
    /// Judges an action that came through a run's view if `confined`, else through a mount.
    pub fn permit<A: Action>(
        &self,
        caller: Caller,
        confined: bool,
        action: A,
    ) -> Result<Permit<'_, A>, Halt> {
        let live = self.live.read();
        let mut monitor = live.monitor(confined, action.epoch());
        let mut verdict = action.verdict(&monitor);
        if verdict.is_ok() && !live.rising_to.flows_to(live.taint) {
            // The raise will not wait for this permit, so the action must be allowed after it too.
            monitor.subject.taint = live.taint.join(live.rising_to);
            verdict = action.verdict(&monitor);
        }
        let subject = monitor.subject;
        match verdict {
            Ok(()) => Ok(Permit { action, live, confined, session: self }),
            Err(Objection::Raise(cause)) => Err(Halt::Raise(cause)),
            Err(Objection::Unread(questions)) => Err(Halt::Unread(questions)),
            Err(Objection::Deny(reason, cause)) => {
                drop(live);
                Err(Halt::Refused(self.refuse(caller, subject, reason, cause)))
            }
        }
    }

    /// Asks the monitor a question whose answer permits nothing and is not recorded.
    pub fn consult<T>(&self, confined: bool, question: impl FnOnce(&Monitor) -> T) -> T {
        question(&self.live.read().monitor(confined, None))
    }

    /// Whether [`Self::judge`] would allow it at once, with no raise.
    pub fn allows(&self, rule: impl Fn(Subject) -> Verdict) -> bool {
        self.verdict(rule).1.is_ok()
    }

    /// What is allowed must be allowed after a raise that is under way, too.
    fn verdict(&self, rule: impl Fn(Subject) -> Verdict) -> (Subject, Verdict) {
        let (now, rising_to) = self.live.get(|live| (live.subject(), live.rising_to));
        let next = Subject { taint: now.taint.join(rising_to), ..now };
        match rule(now) {
            Ok(()) if next.taint != now.taint => (next, rule(next)),
            verdict => (now, verdict),
        }
    }

    /// Judges data at a gate. Call it with the bytes in hand, before they are passed on.
    pub fn cross(&self, pid: u32, flow: Flow, outlet: &Outlet) -> Result<(), Refused> {
        self.judge(Caller { pid, operation: outlet.operation }, |subject| {
            subject.cross(flow, outlet)
        })
    }

    /// As [`Self::cross`], for a gate with a rule of its own.
    pub fn judge(&self, caller: Caller, rule: impl Fn(Subject) -> Verdict) -> Result<(), Refused> {
        loop {
            let (subject, verdict) = self.verdict(&rule);
            match verdict {
                Ok(()) => return Ok(()),
                Err(Objection::Raise(cause)) => self.raise(caller, cause)?,
                Err(Objection::Unread(questions)) => {
                    self.history().read(&self.policy(), &questions)
                }
                Err(Objection::Deny(reason, cause)) => {
                    return Err(self.refuse(caller, subject, reason, cause));
                }
            }
        }
    }
}
