//! The three changes to what a session may do: a raise, a reset and a new policy.

use std::io;
use std::sync::Arc;

use super::core::{Live, Session};
use super::error::Error;
use super::record::{Caller, Refused, event, event_about};
use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::{Cause, Reason, Subject};
use crate::decide::policy::Policy;
use crate::enforce::audit::{Kind, Log};
use crate::enforce::changes::{Layers, Listing, Scope, scan};
use crate::enforce::state::{SessionDir, Stored};

impl Session {
    /// Joins the cause's label to the taint, unless a reset or a lower ceiling gets in first.
    /// Either way the caller asks for its decision again.
    ///
    /// This waits for writes that other threads must serve.
    pub fn raise(&self, caller: Caller, cause: Cause) -> Result<(), Refused> {
        let (label, resets) = (cause.label, self.resets());
        if let Err(error) = self.store_raise(caller, &cause) {
            log::error!("cannot store the taint of session {}: {error}", self.name());
            return Err(self.refuse(caller, self.subject(), Reason::Unrecorded, cause));
        }
        // Bytes in shared mappings were accepted at the old taint and must be judged at it.
        let taint = self.subject().taint.join(label);
        self.notify(|attachment| attachment.flush(Some(taint)));
        let is_due = |live: &Live| {
            live.resets.len() as u64 == resets
                && !label.flows_to(live.taint)
                && label.flows_to(live.stored.taint)
        };
        // Only the first of several requests for one label publishes a version, so that the others do
        // not wait for the requests that began in between.
        if self.live.get(|live| is_due(live) && !label.flows_to(live.rising_to)) {
            self.live.update(|live| {
                if is_due(live) {
                    live.rising_to = live.rising_to.join(label);
                }
            });
        }
        if !self.live.get(is_due) {
            return Ok(());
        }
        self.live.synchronize();
        self.notify(|attachment| attachment.rising());
        self.live.update(|live| {
            if is_due(live) {
                live.taint = live.taint.join(label);
            }
        });
        Ok(())
    }

    fn store_raise(&self, caller: Caller, cause: &Cause) -> io::Result<()> {
        let is_stored = || self.live.get(|live| cause.label.flows_to(live.stored.taint));
        if is_stored() {
            return Ok(());
        }
        let _storing = self.storing.lock();
        let subject = self.subject();
        if is_stored() || !subject.ceiling.allows(cause.label) {
            return Ok(());
        }
        let taint = self.live.get(|live| live.stored.taint).join(cause.label);
        let event =
            event_about(Cause { label: taint, ..cause.clone() }, Kind::Raise, caller, subject);
        let raised = Stored { taint, cause: Some(event.clone()) };
        self.dir.store(&raised)?;
        self.log.append(event)?;
        self.live.update(|live| live.stored = raised);
        Ok(())
    }

    /// Ends the session's confined processes, deletes its private files and makes it PUBLIC.
    /// Returns the held changes that it deleted.
    pub fn reset(&self, pid: u32) -> Result<Listing, Error> {
        let _changing = self.changing.lock();
        self.notify(|attachment| attachment.resetting());
        // A request of a process that has just ended may still be writing a private file.
        self.await_requests();
        let held = held_changes(&self.dir).unwrap_or_default();
        {
            let _storing = self.storing.lock();
            let cleared = clear(&self.dir, &self.log, pid, self.subject())?;
            // From here a read raises again, while writes stay at the old taint until the kernel
            // holds nothing that was released under it.
            self.live.update(|live| {
                live.pre_reset_taint = std::mem::replace(&mut live.taint, Label::PUBLIC);
                live.resets.push(live.pre_reset_taint);
                (live.stored, live.rising_to) = (cleared, Label::PUBLIC);
            });
        }
        self.live.synchronize();
        self.refusals.lock().1 = None;
        self.notify(|attachment| attachment.lowered());
        self.live.update(|live| live.pre_reset_taint = Label::PUBLIC);
        Ok(held)
    }

    /// Puts a policy in force, for cached data and open descriptors too.
    pub fn reload(&self, policy: Policy, pid: u32) -> Result<(), Error> {
        let _changing = self.changing.lock();
        if *self.policy() == policy {
            return Ok(());
        }
        let caller = Caller { pid, operation: "reload" };
        self.log.append(event(Kind::Reload, caller, self.subject()))?;
        self.notify(|attachment| attachment.flush(None));
        self.live.update(|live| (live.policy, live.reloads) = (Arc::new(policy), live.reloads + 1));
        self.live.synchronize();
        self.notify(|attachment| attachment.reloaded());
        Ok(())
    }

    /// Waits for the permits that exist now.
    pub(super) fn await_requests(&self) {
        self.live.update(|_| ());
        self.live.synchronize();
    }
}

/// Resets a session that has no server. Its state need not be readable.
pub fn reset_stopped(dir: &SessionDir, log: &Log, pid: u32) -> Result<Listing, Error> {
    let held = held_changes(dir).unwrap_or_default();
    let taint = dir.load().map_or(Label::TOP.level.into(), |stored| stored.taint);
    clear(dir, log, pid, Subject { taint, ceiling: Ceiling::NONE })?;
    Ok(held)
}

/// A reset is how a damaged session is repaired, so an error here does not stop one.
pub fn held_changes(dir: &SessionDir) -> io::Result<Listing> {
    Ok(Listing::of(&scan(&Layers::open(dir)?, Scope::held(&["/".into()]))?))
}

/// The private files go first: a crash must not leave them behind a PUBLIC taint.
fn clear(dir: &SessionDir, log: &Log, pid: u32, subject: Subject) -> io::Result<Stored> {
    dir.wipe()?;
    log.append(event(Kind::Reset, Caller { pid, operation: "reset" }, subject))?;
    let cleared = Stored { taint: Label::PUBLIC, cause: None };
    dir.store(&cleared)?;
    Ok(cleared)
}
