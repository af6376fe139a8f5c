//! How many threads should listen to a connection, and whether they may poll it.

/// Changes of caller in one tick that show callers working side by side.
const INTERLEAVED: u32 = 4;
/// How many ticks a sight of such callers, or of a queue, counts for.
const MEMORY: u32 = 8;
/// Requests in one tick that show callers which do little else.
const DENSE: u64 = 20;
/// How long a thread polls after a reply to a lone caller.
const POLL_ALONE: u64 = 25;
/// The same among several, where the time includes the turn of a caller on the same CPU.
const POLL_AMONG_MANY: u64 = 100;

/// What happened in one tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tick {
    pub requests: u64,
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
    /// Up with each tick that was full of requests and had a CPU for each caller, and down with each other.
    density: u32,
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
        self.density = match tick.requests >= DENSE && tick.others <= self.cpus {
            true => MEMORY.min(self.density + 1),
            false => self.density.saturating_sub(2),
        };
        self.load = match tick.others >= self.cpus {
            true => MEMORY.min(self.load + 1),
            false => self.load.saturating_sub(1),
        };
    }

    /// A second listener only costs a single caller wake-ups, and so does one that finds no CPU to poll on.
    pub fn listeners(&self) -> usize {
        if self.wide == 0 { 1 } else { self.cpus + usize::from(self.poll_micros() == 0) }
    }

    /// Polling spares the next request a wake-up. It must take no CPU from work that makes no requests.
    pub fn poll_micros(&self) -> u64 {
        match self.wide {
            _ if self.cpus == 1 => 0,
            0 if self.load < MEMORY / 2 => POLL_ALONE,
            1.. if self.density >= MEMORY / 2 => POLL_AMONG_MANY,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALONE: Tick = Tick { requests: 0, changes_of_caller: 0, queued: false, others: 1 };

    fn after(ticks: &[&[Tick]]) -> (usize, bool) {
        let mut pace = Pace::new(4);
        ticks.concat().into_iter().for_each(|tick| pace.note(tick));
        (pace.listeners(), pace.poll_micros() > 0)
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
        assert_eq!(Pace::new(1).poll_micros(), 0);
    }

    #[test]
    fn a_thread_for_each_cpu_polls_while_several_callers_do_little_but_make_requests() {
        let search = Tick { requests: 60, changes_of_caller: 30, queued: false, others: 4 };
        let (build, crowd) = (Tick { requests: 10, ..search }, Tick { others: 5, ..search });
        assert_eq!(after(&[&[search; 4]]), (4, true));
        assert_eq!(after(&[&[search; 20], &[build]]), (4, true));
        assert_eq!(after(&[&[search; 20], &[build; 3]]), (5, false));
        assert_eq!(after(&[&[search; 20], &[crowd; 3]]), (5, false));
    }
}
