//! The three changes to what a session may do: a raise, a reset and a new policy.

use std::io;
use std::sync::Arc;

use super::record::{event, event_about};
use super::{Caller, Error, Refused, Session};
use crate::decide::level::Level;
use crate::decide::monitor::{Cause, Reason, Subject};
use crate::decide::policy::Policy;
use crate::enforce::audit::{Kind, Log};
use crate::enforce::state::{SessionDir, Stored};

impl Session {
    /// Raises the taint to the cause's level, unless a reset or a lower ceiling gets in first.
    /// Either way the caller asks for its decision again.
    ///
    /// This waits for writes that other threads must serve.
    pub fn raise(&self, caller: Caller, cause: Cause) -> Result<(), Refused> {
        let level = cause.level;
        if let Err(error) = self.store_raise(caller, &cause) {
            log::error!("cannot store the taint of session {}: {error}", self.name());
            return Err(self.refuse(caller, self.subject(), Reason::Unrecorded, cause));
        }
        // Bytes in shared mappings were accepted at the old taint and must be judged at it.
        self.tell(|attachment| attachment.flush(Some(level)));
        {
            let stored = self.stored.lock();
            let mut live = self.live.write();
            if stored.taint < level || live.taint >= level {
                return Ok(());
            }
            live.taint = level;
        }
        self.tell(|attachment| attachment.raised(level));
        Ok(())
    }

    fn store_raise(&self, caller: Caller, cause: &Cause) -> io::Result<()> {
        let mut stored = self.stored.lock();
        let subject = self.subject();
        if cause.level <= stored.taint || cause.level > subject.ceiling {
            return Ok(());
        }
        let event = event_about(cause.clone(), Kind::Raise, caller, subject);
        let raised = Stored { taint: cause.level, cause: Some(event.clone()) };
        self.dir.store(&raised)?;
        self.log.append(event)?;
        *stored = raised;
        Ok(())
    }

    /// Ends the session's confined processes, deletes its private files and makes it PUBLIC.
    pub fn reset(&self, pid: u32) -> Result<(), Error> {
        let _changing = self.changing.lock();
        self.tell(|attachment| attachment.resetting());
        {
            let mut stored = self.stored.lock();
            *stored = clear(&self.dir, &self.log, pid, self.subject())?;
            // From here a read raises again, while writes stay at the old taint until the kernel
            // holds nothing that was released under it.
            let mut live = self.live.write();
            live.pre_reset_taint = std::mem::replace(&mut live.taint, Level::Public);
            let removed = live.pre_reset_taint;
            live.resets.push(removed);
        }
        self.refusals.lock().1 = None;
        self.tell(|attachment| attachment.lowered());
        self.live.write().pre_reset_taint = Level::Public;
        Ok(())
    }

    /// Puts a policy in force, for cached data and open descriptors too.
    pub fn reload(&self, policy: Policy, pid: u32) -> Result<(), Error> {
        let _changing = self.changing.lock();
        if *self.policy() == policy {
            return Ok(());
        }
        let caller = Caller { pid, operation: "reload" };
        self.log.append(event(Kind::Reload, caller, self.subject()))?;
        self.tell(|attachment| attachment.flush(None));
        self.live.write().policy = Arc::new(policy);
        self.tell(|attachment| attachment.reloaded());
        Ok(())
    }
}

/// Resets a session that has no server. Its state need not be readable.
pub fn reset_stopped(dir: &SessionDir, log: &Log, pid: u32) -> Result<(), Error> {
    let taint = dir.load().map_or(Level::Restricted, |stored| stored.taint);
    clear(dir, log, pid, Subject { taint, ceiling: Level::Restricted })?;
    Ok(())
}

/// The private files go first: a crash must not leave them behind a PUBLIC taint.
fn clear(dir: &SessionDir, log: &Log, pid: u32, subject: Subject) -> io::Result<Stored> {
    dir.wipe()?;
    log.append(event(Kind::Reset, Caller { pid, operation: "reset" }, subject))?;
    let cleared = Stored { taint: Level::Public, cause: None };
    dir.store(&cleared)?;
    Ok(cleared)
}
