//! Which of a connection's threads listens to the kernel, and how.
//!
//! Waking a thread on another CPU costs more than most requests do. So only as many threads listen as
//! the [`Pace`] calls for, and it may have them poll for a moment after each reply. The others are parked.
//! One of those is the watchdog, which steps in when the listeners are blocked, kept from a CPU or too few.

use std::cell::RefCell;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::{sched_getaffinity, sched_yield};

use super::pace::{Pace, Tick};

/// Threads beyond the listeners. Under many callers some are preempted in the middle of a request, and
/// with fewer spares the last free one would often have to start a thread for its request.
const SPARE_THREADS: usize = 3;
const MAX_THREADS: usize = 16;
/// How often the watchdog looks while there are requests.
const TICK: Duration = Duration::from_millis(1);

pub struct Pool {
    device: OwnedFd,
    loadavg: Option<File>,
    cpus: usize,
    /// Threads of the pool that are serving.
    working: AtomicUsize,
    /// Those of them that have no result yet, and so may hang.
    handling: AtomicUsize,
    /// Threads that poll the device or listen to it.
    waiting: AtomicUsize,
    polling: AtomicUsize,
    /// What the pace called for at the last tick.
    listeners: AtomicUsize,
    poll_micros: AtomicU64,
    last_caller: AtomicU32,
    changes_of_caller: AtomicU32,
    /// The waiting threads that are on their way to the device, or blocked on it.
    listening: AtomicUsize,
    turns: AtomicU64,
    /// The watchdog sleeps until the next request.
    watchdog_asleep: AtomicBool,
    parked: Mutex<Parked>,
    wake_watchdog: Condvar,
    wake_parked: Condvar,
}

struct Parked {
    pace: Pace,
    has_watchdog: bool,
    closed: bool,
}

/// Marks a thread that has had a turn. When it ends the connection has, so the others must wake.
struct Member(Arc<Pool>);

impl Drop for Member {
    fn drop(&mut self) {
        self.0.parked.lock().closed = true;
        self.0.wake_watchdog.notify_all();
        self.0.wake_parked.notify_all();
    }
}

thread_local!(static MEMBER: RefCell<Option<Member>> = const { RefCell::new(None) });

/// The serving of one request. Dropping it decides what the thread does next, and may block.
pub struct Turn<'a> {
    pool: &'a Pool,
    /// Every other thread of the pool is in the middle of a request.
    pub is_last: bool,
    has_result: bool,
}

impl Turn<'_> {
    /// Call it before the reply, which often hands this CPU to the caller for a while.
    pub fn note_result(&mut self) {
        if !std::mem::replace(&mut self.has_result, true) {
            self.pool.handling.fetch_sub(1, Relaxed);
        }
    }
}

impl Pool {
    pub fn new(device: OwnedFd) -> Arc<Self> {
        let cpus = sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize);
        let pace = Pace::new(cpus);
        Arc::new(Self {
            device,
            loadavg: File::open("/proc/loadavg").ok(),
            cpus,
            working: AtomicUsize::new(0),
            handling: AtomicUsize::new(0),
            polling: AtomicUsize::new(0),
            waiting: AtomicUsize::new(0),
            listeners: pace.listeners().into(),
            poll_micros: pace.poll_micros().into(),
            last_caller: AtomicU32::new(0),
            changes_of_caller: AtomicU32::new(0),
            listening: AtomicUsize::new(0),
            turns: AtomicU64::new(0),
            watchdog_asleep: AtomicBool::new(false),
            parked: Mutex::new(Parked { pace, has_watchdog: false, closed: false }),
            wake_watchdog: Condvar::new(),
            wake_parked: Condvar::new(),
        })
    }

    pub fn size(&self) -> usize {
        MAX_THREADS.min(self.cpus + 1 + SPARE_THREADS)
    }

    /// `caller` is 0 for a request that nobody waits for.
    pub fn turn(self: &Arc<Self>, caller: u32) -> Turn<'_> {
        if caller != 0 && self.last_caller.swap(caller, Relaxed) != caller {
            self.changes_of_caller.fetch_add(1, Relaxed);
        }
        MEMBER.with_borrow_mut(|member| match member {
            Some(_) => {
                self.listening.fetch_sub(1, SeqCst);
                self.waiting.fetch_sub(1, SeqCst);
            }
            None => *member = Some(Member(Arc::clone(self))),
        });
        self.working.fetch_add(1, Relaxed);
        let is_last = self.handling.fetch_add(1, Relaxed) + 1 >= self.size();
        self.turns.fetch_add(1, SeqCst);
        if self.watchdog_asleep.load(SeqCst) {
            let _parked = self.parked.lock();
            self.watchdog_asleep.store(false, SeqCst);
            self.wake_watchdog.notify_one();
        }
        Turn { pool: self, is_last, has_result: false }
    }

    fn has_request(&self) -> bool {
        poll(&mut [PollFd::new(&self.device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    /// Polls until there is a request or the time is up, and then counts this thread as listening.
    ///
    /// Only one thread at a time may see a request. A second would block on the device, and the kernel
    /// would then have to wake it for the next.
    fn poll_then_listen(&self) {
        let (start, limit) =
            (Instant::now(), Duration::from_micros(self.poll_micros.load(Relaxed)));
        self.polling.fetch_add(1, Relaxed);
        loop {
            let is_first = self.listening.fetch_add(1, SeqCst) == 0;
            if start.elapsed() >= limit || (is_first && self.has_request()) {
                break;
            }
            self.listening.fetch_sub(1, SeqCst);
            // The caller may be waiting for this very CPU.
            sched_yield();
        }
        self.polling.fetch_sub(1, Relaxed);
    }

    /// How many threads of the whole machine are running or ready to.
    fn runnable(&self) -> Option<usize> {
        let mut text = [0; 128];
        let length = self.loadavg.as_ref()?.read_at(&mut text, 0).ok()?;
        str::from_utf8(text.get(..length)?).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }

    fn update_pace(&self, pace: &mut Pace, requests: u64, queued: bool) {
        let ours = 1 + self.working.load(Relaxed) + self.polling.load(Relaxed);
        pace.note(Tick {
            changes_of_caller: self.changes_of_caller.swap(0, Relaxed),
            requests,
            queued,
            others: self.runnable().map_or(usize::MAX, |all| all.saturating_sub(ours)),
        });
        self.listeners.store(pace.listeners().min(self.size() - SPARE_THREADS), Relaxed);
        self.poll_micros.store(pace.poll_micros(), Relaxed);
    }

    /// Returns when this thread is needed.
    fn park(&self) {
        let mut parked = self.parked.lock();
        while parked.has_watchdog && !parked.closed {
            self.wake_parked.wait(&mut parked);
        }
        parked.has_watchdog = true;
        while !parked.closed {
            let before = self.turns.load(SeqCst);
            self.wake_watchdog.wait_for(&mut parked, TICK);
            let (requests, waiting) = (self.turns.load(SeqCst) - before, self.waiting.load(SeqCst));
            // A thread that polls can be kept waiting for a CPU, so it does not count here.
            let (stalled, listening) = (requests == 0, self.listening.load(SeqCst));
            self.update_pace(&mut parked.pace, requests, waiting == 0 && self.has_request());
            let too_few = waiting + self.working.load(Relaxed) < self.listeners.load(Relaxed);
            if parked.closed || (stalled && listening == 0) || (too_few && !stalled) {
                break;
            }
            if stalled {
                self.watchdog_asleep.store(true, SeqCst);
                if self.turns.load(SeqCst) == before {
                    self.wake_watchdog.wait(&mut parked);
                }
                self.watchdog_asleep.store(false, Relaxed);
            }
        }
        parked.has_watchdog = false;
        self.wake_parked.notify_one();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.note_result();
        let pool = self.pool;
        let working = pool.working.fetch_sub(1, Relaxed) - 1;
        let wanted = pool.listeners.load(Relaxed).saturating_sub(working).max(1);
        let has_room = |now| (now < wanted).then_some(now + 1);
        if pool.waiting.fetch_update(SeqCst, SeqCst, has_room).is_ok() {
            pool.poll_then_listen();
        } else {
            pool.park();
            pool.waiting.fetch_add(1, SeqCst);
            pool.listening.fetch_add(1, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_that_only_has_to_reply_does_not_make_another_the_last() {
        let (device, _kernel) = UnixStream::pair().unwrap();
        let pool = Pool::new(device.into());
        // Dropping one would park this thread.
        let turn = || std::mem::ManuallyDrop::new(pool.turn(0));
        let mut others: Vec<_> = (1..pool.size()).map(|_| turn()).collect();
        assert!(others.iter().all(|turn| !turn.is_last));
        others[0].note_result();
        assert_eq!([turn().is_last, turn().is_last], [false, true]);
    }

    #[test]
    fn the_watchdog_hears_of_the_end_wherever_in_its_tick_that_falls() {
        for round in 0..40 {
            let (device, _kernel) = UnixStream::pair().unwrap();
            let pool = Pool::new(device.into());
            let (ended, end) = mpsc::channel();
            let listener = thread::spawn(move || {
                drop(pool.turn(0));
                thread::spawn(move || {
                    drop(pool.turn(0));
                    ended.send(()).unwrap();
                });
                thread::sleep(Duration::from_micros(round * 50));
            });
            listener.join().unwrap();
            end.recv_timeout(Duration::from_secs(20)).unwrap();
        }
    }
}
