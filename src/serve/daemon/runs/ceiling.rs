//! Keeping a run's ceiling in force until the last process that it started has gone.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::enforce::gate::git::Loan;
use crate::enforce::sandbox::Descendants;
use crate::os::ipc::Link;
use crate::serve::daemon::membership::Member;

/// The ceilings of a session's runs.
#[derive(Default)]
pub(super) struct Ceilings(Mutex<Vec<Weak<Ceiling>>>);

/// One run's ceiling, with the rest of its terms and its identity for git. Dropping it lifts it.
pub(super) struct Ceiling {
    terms: Mutex<Option<(Member, Arc<Loan>)>>,
    descendants: Descendants,
    /// The connection to `run`, which relays output for as long as that is open.
    caller: OwnedFd,
}

impl Ceilings {
    pub fn hold(
        &self,
        terms: (Member, Arc<Loan>),
        descendants: Descendants,
        caller: &Link,
    ) -> io::Result<Arc<Ceiling>> {
        let caller = caller.as_fd().try_clone_to_owned()?;
        let ceiling = Arc::new(Ceiling { terms: Mutex::new(Some(terms)), descendants, caller });
        let mut all = self.0.lock();
        all.retain(|known| known.strong_count() > 0);
        all.push(Arc::downgrade(&ceiling));
        Ok(ceiling)
    }

    /// Lifts those whose runs are over. Each run's thread does so too, but a new run must not have
    /// to race it.
    pub fn lift_ended(&self) {
        let all: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().filter(|ceiling| ceiling.has_no_caller()).for_each(|ended| ended.lift_if_gone());
    }
}

impl Ceiling {
    /// Call it only once `run` has stopped relaying.
    pub fn lift_if_gone(&self) {
        if self.descendants.are_gone() {
            *self.terms.lock() = None;
        }
    }

    /// As above, and it waits for the processes.
    pub fn lift_when_gone(&self) {
        self.descendants.wait();
        *self.terms.lock() = None;
    }

    fn has_no_caller(&self) -> bool {
        let mut watched = [PollFd::new(&self.caller, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|hung_up| hung_up > 0)
    }
}
