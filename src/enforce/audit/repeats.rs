//! Folding a refusal that keeps repeating into a few counted records.

use std::collections::VecDeque;

use jiff::SignedDuration;

use super::{Event, Kind};

/// How many different refusals are followed at once.
const FOLLOWED: usize = 16;
/// How often a refusal is written in full before it is only counted.
const IN_FULL: u64 = 8;
/// A repeating refusal is still written this often.
const INTERVAL: SignedDuration = SignedDuration::from_secs(5);

struct Streak {
    last: Event,
    seen: u64,
    unwritten: u64,
    written_at: jiff::Timestamp,
}

impl Streak {
    fn remainder(self) -> Option<(Event, u64)> {
        (self.unwritten > 0).then_some((self.last, self.unwritten))
    }
}

/// The most recent streak comes first.
#[derive(Default)]
pub(super) struct Repeats(VecDeque<Streak>);

impl Repeats {
    /// What to write now, in order, each with the number of events that it stands for.
    pub(super) fn admit(&mut self, event: Event) -> Vec<(Event, u64)> {
        if event.kind != Kind::Refusal {
            let mut due = self.drain();
            due.push((event, 1));
            return due;
        }
        let known = self.0.iter().position(|streak| alike(&streak.last, &event));
        let (seen, mut unwritten, mut written_at) = match known.and_then(|at| self.0.remove(at)) {
            Some(streak) => (streak.seen + 1, streak.unwritten + 1, streak.written_at),
            None => (1, 1, event.time),
        };
        let mut due = Vec::new();
        if self.0.len() == FOLLOWED {
            due.extend(self.0.pop_back().and_then(Streak::remainder));
        }
        let overdue = event.time.duration_since(written_at).abs() >= INTERVAL;
        if seen <= IN_FULL || seen.is_power_of_two() || overdue {
            due.push((event.clone(), unwritten));
            (unwritten, written_at) = (0, event.time);
        }
        self.0.push_front(Streak { last: event, seen, unwritten, written_at });
        due
    }

    pub(super) fn drain(&mut self) -> Vec<(Event, u64)> {
        self.0.drain(..).rev().filter_map(Streak::remainder).collect()
    }
}

fn alike(one: &Event, other: &Event) -> bool {
    one.path == other.path
        && one.operation == other.operation
        && one.process == other.process
        && (one.reason, one.level, one.taint) == (other.reason, other.level, other.taint)
}
