//! The inotify events that the session's own changes to names will cause. The kernel knows of those
//! changes already, so their events invalidate nothing.

use std::ffi::OsStr;
use std::hash::BuildHasher;

use foldhash::HashMap;
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Appeared,
    Vanished,
}

#[derive(Default)]
pub struct OwnEvents {
    /// Counts by hash: those expected in the present round of events, then those of the last round.
    rounds: Mutex<[HashMap<u64, u32>; 2]>,
    hasher: foldhash::quality::RandomState,
}

impl OwnEvents {
    pub fn expect(&self, parent: u64, name: &OsStr, event: Event) {
        *self.rounds.lock()[0].entry(self.hasher.hash_one((parent, name, event))).or_default() += 1;
    }

    /// Says whether the event was expected. It then no longer is.
    pub fn take(&self, parent: u64, name: &OsStr, event: Event) -> bool {
        let key = self.hasher.hash_one((parent, name, event));
        let mut rounds = self.rounds.lock();
        let count = rounds
            .iter_mut()
            .rev()
            .find_map(|round| round.get_mut(&key).filter(|count| **count > 0));
        count.map(|count| *count -= 1).is_some()
    }

    /// An expectation that is never met must not swallow a later event from outside.
    pub(super) fn end_round(&self) {
        let mut rounds = self.rounds.lock();
        rounds.swap(0, 1);
        rounds[0].clear();
    }

    pub(super) fn clear(&self) {
        *self.rounds.lock() = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expectation_matches_one_event_within_two_rounds() {
        for (rounds, event, expected) in [
            (0, Event::Appeared, true),
            (1, Event::Appeared, true),
            (2, Event::Appeared, false),
            (0, Event::Vanished, false),
        ] {
            let (own, name) = (OwnEvents::default(), OsStr::new("a"));
            own.expect(1, name, Event::Appeared);
            (0..rounds).for_each(|_| own.end_round());
            assert_eq!([own.take(1, name, event), own.take(1, name, event)], [expected, false]);
        }
    }
}
