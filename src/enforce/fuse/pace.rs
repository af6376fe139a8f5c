//! How many threads should listen to a connection, and whether they may poll it.

/// Changes of caller in one tick that show callers working side by side.
const INTERLEAVED: u32 = 4;
/// How many ticks a sight of such callers, or of a queue, counts for.
const MEMORY: u32 = 8;

/// What happened in one tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tick {
    /// Requests that came from another thread than the one before.
    pub changes_of_caller: u32,
    /// A request was waiting at its end, with nobody listening.
    pub queued: bool,
    /// Threads of the whole machine, apart from the pool's, that were running or ready to.
    pub others: usize,
}

#[derive(Default)]
pub struct Pace {
    cpus: usize,
    /// Ticks for which more than one thread goes on listening.
    wide: u32,
    was_queued: bool,
    /// Up with each tick that had no CPU to spare, and down with each other.
    load: u32,
}

impl Pace {
    pub fn new(cpus: usize) -> Self {
        Self { cpus, ..Self::default() }
    }

    pub fn note(&mut self, tick: Tick) {
        let is_behind = tick.queued && self.was_queued;
        self.was_queued = tick.queued;
        self.wide = match tick.changes_of_caller >= INTERLEAVED || is_behind {
            true => MEMORY,
            false => self.wide.saturating_sub(1),
        };
        self.load = match tick.others >= self.cpus {
            true => MEMORY.min(self.load + 1),
            false => self.load.saturating_sub(1),
        };
    }

    /// A second listener only costs a single caller wake-ups.
    pub fn listeners(&self) -> usize {
        if self.wide > 0 { self.cpus + 1 } else { 1 }
    }

    /// With several callers the next request is seldom far off, and they need the CPUs.
    pub fn may_poll(&self) -> bool {
        self.cpus > 1 && self.wide == 0 && self.load < MEMORY / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALONE: Tick = Tick { changes_of_caller: 0, queued: false, others: 1 };

    fn after(ticks: &[&[Tick]]) -> (usize, bool) {
        let mut pace = Pace::new(4);
        ticks.concat().into_iter().for_each(|tick| pace.note(tick));
        (pace.listeners(), pace.may_poll())
    }

    #[test]
    fn more_threads_listen_while_callers_interleave_or_a_queue_lasts() {
        let (several, queued) =
            (Tick { changes_of_caller: 30, ..ALONE }, Tick { queued: true, ..ALONE });
        assert_eq!(after(&[&[ALONE, queued, ALONE, queued]]), (1, true));
        assert_eq!(after(&[&[queued; 2]]), (5, false));
        assert_eq!(after(&[&[several, ALONE]]), (5, false));
        assert_eq!(after(&[&[several], &[ALONE; 8]]), (1, true));
    }

    #[test]
    fn nobody_polls_while_every_cpu_is_wanted() {
        let busy = Tick { others: 4, ..ALONE };
        assert_eq!(after(&[&[busy, ALONE, busy]]), (1, true));
        assert_eq!(after(&[&[busy; 20], &[ALONE; 2]]), (1, false));
        assert_eq!(after(&[&[busy; 20], &[ALONE; 8]]), (1, true));
        assert!(!Pace::new(1).may_poll());
    }
}
