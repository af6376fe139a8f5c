//! Admitting a mount or a run to a session.

use std::path::PathBuf;
use std::sync::Arc;

use super::core::Session;
use super::error::Error;
use super::record::{Caller, event_about};
use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::Cause;
use crate::enforce::audit::Kind;
use crate::os::text::printable;

/// What a mount or run brings to its session.
#[derive(Clone, Debug)]
pub struct Terms {
    pub pid: u32,
    pub operation: &'static str,
    /// The mount point or the program, for the record.
    pub what: PathBuf,
    pub start: Label,
    pub ceiling: Ceiling,
    pub workdir: Option<PathBuf>,
}

/// Keeps the terms' ceiling and working directory in force until it is dropped.
#[must_use]
pub struct Admission {
    session: Arc<Session>,
    terms: Terms,
}

impl Session {
    /// Records the start and raises the taint to `terms.start`. A session that is, or would be,
    /// above its ceiling is refused.
    pub fn admit(self: &Arc<Self>, terms: Terms) -> Result<Admission, Error> {
        let _changing = self.changing.lock();
        let caller = Caller { pid: terms.pid, operation: terms.operation };
        let object = printable(&terms.what);
        let start = Cause { object, label: terms.start, rule: "--start".to_owned() };
        {
            // Holding this keeps out a raise that was judged under the old ceiling.
            let _storing = self.storing.lock();
            let taint = self.live.get(|live| live.stored.taint).join(terms.start);
            let ceiling = self.subject().ceiling.meet(terms.ceiling);
            if !ceiling.allows(taint) {
                return Err(Error::AboveCeiling { name: self.name().to_owned(), taint, ceiling });
            }
            self.live.update(|live| {
                live.ceilings.push(terms.ceiling);
                live.workdirs.extend(terms.workdir.clone());
            });
        }
        let admission = Admission { session: Arc::clone(self), terms };
        let subject = self.subject();
        let unruled = Cause { rule: String::new(), ..start.clone() };
        self.log.append(event_about(unruled, Kind::Start, caller, subject))?;
        if !start.label.flows_to(subject.taint) {
            self.raise(caller, start)?;
        }
        Ok(admission)
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.session.history().forget_created();
        self.session.live.update(|live| {
            remove_one(&mut live.ceilings, &self.terms.ceiling);
            if let Some(workdir) = &self.terms.workdir {
                remove_one(&mut live.workdirs, workdir);
            }
        });
        self.session.notify(|attachment| attachment.left());
    }
}

fn remove_one<T: PartialEq>(items: &mut Vec<T>, item: &T) {
    if let Some(index) = items.iter().position(|known| known == item) {
        items.swap_remove(index);
    }
}
