//! The tasks that are due later.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::queue::Task;

#[derive(Default)]
pub struct Timers(BTreeMap<Instant, HashSet<Task>>);

impl Timers {
    pub fn add(&mut self, due: Instant, task: Task) {
        self.0.entry(due).or_default().insert(task);
    }

    /// How long the thread may sleep. `None` is for ever.
    pub fn timeout(&self, now: Instant) -> Option<Duration> {
        self.0.first_key_value().map(|(due, _)| due.saturating_duration_since(now))
    }

    pub fn take_due(&mut self, now: Instant) -> HashSet<Task> {
        let mut due = HashSet::default();
        while let Some(first) = self.0.first_entry().filter(|first| *first.key() <= now) {
            due.extend(first.remove());
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_due_at_each_time_that_it_was_set_for() {
        let (mut timers, start) = (Timers::default(), Instant::now());
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        [40, 10, 12].into_iter().for_each(|due| timers.add(at(due), Task::TrimMemory));
        for (now, due, timeout) in
            [(0, 0, Some(10)), (15, 1, Some(25)), (39, 0, Some(1)), (40, 1, None)]
        {
            assert_eq!(timers.take_due(at(now)).len(), due);
            assert_eq!(timers.timeout(at(now)), timeout.map(Duration::from_millis));
        }
    }
}
