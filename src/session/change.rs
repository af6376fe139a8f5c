//! The three changes to what a session may do: a raise, a reset and a new policy.

use std::io;
use std::sync::Arc;

use super::record::{event, event_about};
use super::{Caller, Error, Refused, Session};
use crate::audit::{Kind, Log};
use crate::level::Level;
use crate::monitor::{Ground, Reason, Subject};
use crate::policy::Policy;
use crate::state::{SessionDir, Stored};

impl Session {
    /// Raises the taint to the ground's level, unless a reset or a lower ceiling gets in first.
    /// Either way the caller asks for its decision again.
    ///
    /// This waits for writes that other threads must serve.
    pub fn raise(&self, caller: Caller, ground: Ground) -> Result<(), Refused> {
        let level = ground.level;
        if let Err(error) = self.store_raise(caller, &ground) {
            log::error!("cannot store the taint of session {}: {error}", self.name());
            return Err(self.refuse(caller, self.subject(), Reason::Unrecorded, ground));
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

    fn store_raise(&self, caller: Caller, ground: &Ground) -> io::Result<()> {
        let mut stored = self.stored.lock();
        let subject = self.subject();
        if ground.level <= stored.taint || ground.level > subject.ceiling {
            return Ok(());
        }
        let cause = event_about(ground.clone(), Kind::Raise, caller, subject);
        let raised = Stored { taint: ground.level, cause: Some(cause.clone()) };
        self.dir.store(&raised)?;
        self.log.append(cause)?;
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
            live.residue = std::mem::replace(&mut live.taint, Level::Public);
            let removed = live.residue;
            live.resets.push(removed);
        }
        self.refusals.lock().1 = None;
        self.tell(|attachment| attachment.lowered());
        self.live.write().residue = Level::Public;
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
