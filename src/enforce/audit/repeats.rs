//! Coalescing a refusal that keeps repeating into a few records with counts.

use std::collections::VecDeque;

use jiff::SignedDuration;

use super::{Event, Kind};

/// How many different refusals are tracked at once.
const MAX_TRACKED: usize = 16;
/// How often a refusal is written in full before it is only counted.
const MAX_UNCOUNTED: u64 = 8;
/// A repeating refusal is still written this often.
const MAX_WRITE_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

struct RepeatedRefusal {
    last: Event,
    seen: u64,
    unwritten: u64,
    written_at: jiff::Timestamp,
}

impl RepeatedRefusal {
    fn remainder(self) -> Option<(Event, u64)> {
        (self.unwritten > 0).then_some((self.last, self.unwritten))
    }
}

/// The most recent refusal comes first.
#[derive(Default)]
pub(super) struct Repeats(VecDeque<RepeatedRefusal>);

impl Repeats {
    /// What to write now, in order, each with the number of events that it stands for.
    pub(super) fn admit(&mut self, event: Event) -> Vec<(Event, u64)> {
        if event.kind != Kind::Refusal {
            let mut due = self.drain();
            due.push((event, 1));
            return due;
        }
        let known = self.0.iter().position(|repeated| is_same_refusal(&repeated.last, &event));
        let (seen, mut unwritten, mut written_at) = match known.and_then(|at| self.0.remove(at)) {
            Some(repeated) => (repeated.seen + 1, repeated.unwritten + 1, repeated.written_at),
            None => (1, 1, event.time),
        };
        let mut due = Vec::new();
        if self.0.len() == MAX_TRACKED {
            due.extend(self.0.pop_back().and_then(RepeatedRefusal::remainder));
        }
        let overdue = event.time.duration_since(written_at).abs() >= MAX_WRITE_INTERVAL;
        if seen <= MAX_UNCOUNTED || seen.is_power_of_two() || overdue {
            due.push((event.clone(), unwritten));
            (unwritten, written_at) = (0, event.time);
        }
        self.0.push_front(RepeatedRefusal { last: event, seen, unwritten, written_at });
        due
    }

    pub(super) fn drain(&mut self) -> Vec<(Event, u64)> {
        self.0.drain(..).rev().filter_map(RepeatedRefusal::remainder).collect()
    }
}

fn is_same_refusal(one: &Event, other: &Event) -> bool {
    one.path == other.path
        && one.operation == other.operation
        && one.process == other.process
        && (one.reason, one.label, one.taint) == (other.reason, other.label, other.taint)
}
