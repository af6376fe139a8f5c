//! Which of a connection's threads listens to the kernel, and how.
//!
//! Waking a thread on another CPU costs more than most requests do. So one thread listens, and polls
//! for a moment after each answer while a CPU is spare. The others rest. One of them keeps
//! watch, and steps in when the listener is held up or falls behind.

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
use rustix::thread::sched_getaffinity;

const MIN_THREADS: usize = 4;
const MAX_THREADS: usize = 16;
/// How often the watch looks while there are requests.
const TICK: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_micros(25);
/// For how many ticks a sight of a busy machine stops the polling.
const BUSY_TICKS: u32 = 8;
/// After more ticks than this with a queue, another thread helps.
const BEHIND_TICKS: u32 = 1;

pub struct Pool {
    device: OwnedFd,
    loadavg: Option<File>,
    cpus: usize,
    /// Threads of the pool that are serving or polling.
    working: AtomicUsize,
    /// Ticks until polling may start again.
    busy: AtomicU32,
    /// Threads that are on their way to the device, or blocked on it.
    listening: AtomicUsize,
    turns: AtomicU64,
    /// The watch sleeps until the next request.
    dozing: AtomicBool,
    rest: Mutex<Rest>,
    alarm: Condvar,
    relief: Condvar,
}

#[derive(Default)]
struct Rest {
    watched: bool,
    closed: bool,
}

/// Marks a thread that has had a turn. When it ends the connection has, so the others must wake.
struct Member(Arc<Pool>);

impl Drop for Member {
    fn drop(&mut self) {
        self.0.rest.lock().closed = true;
        self.0.alarm.notify_all();
        self.0.relief.notify_all();
    }
}

thread_local!(static MEMBER: RefCell<Option<Member>> = const { RefCell::new(None) });

/// The serving of one request. Dropping it decides what the thread does next, and may block.
pub struct Turn<'a>(&'a Pool);

impl Pool {
    pub fn new(device: OwnedFd) -> Arc<Self> {
        Arc::new(Self {
            device,
            loadavg: File::open("/proc/loadavg").ok(),
            cpus: sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize),
            working: AtomicUsize::new(0),
            busy: AtomicU32::new(0),
            listening: AtomicUsize::new(0),
            turns: AtomicU64::new(0),
            dozing: AtomicBool::new(false),
            rest: Mutex::default(),
            alarm: Condvar::new(),
            relief: Condvar::new(),
        })
    }

    pub fn size(&self) -> usize {
        self.cpus.clamp(MIN_THREADS, MAX_THREADS)
    }

    pub fn turn(self: &Arc<Self>) -> Turn<'_> {
        MEMBER.with_borrow_mut(|member| match member {
            Some(_) => drop(self.listening.fetch_sub(1, SeqCst)),
            None => *member = Some(Member(Arc::clone(self))),
        });
        self.working.fetch_add(1, Relaxed);
        self.turns.fetch_add(1, SeqCst);
        if self.dozing.load(SeqCst) {
            let _rest = self.rest.lock();
            self.dozing.store(false, SeqCst);
            self.alarm.notify_one();
        }
        Turn(self)
    }

    fn has_request(&self) -> bool {
        poll(&mut [PollFd::new(&self.device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    fn linger(&self) {
        if self.cpus > 1 && self.busy.load(Relaxed) == 0 {
            let start = Instant::now();
            while !self.has_request() && start.elapsed() < POLL {}
        }
    }

    /// How many threads of the whole machine are running or ready to.
    fn runnable(&self) -> Option<usize> {
        let mut text = [0; 128];
        let length = self.loadavg.as_ref()?.read_at(&mut text, 0).ok()?;
        str::from_utf8(text.get(..length)?).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }

    fn note_load(&self) {
        let ours = 1 + self.working.load(Relaxed);
        let is_busy = self.runnable().is_none_or(|all| all.saturating_sub(ours) >= self.cpus);
        let busy = if is_busy { BUSY_TICKS } else { self.busy.load(Relaxed).saturating_sub(1) };
        self.busy.store(busy, Relaxed);
    }

    /// Returns when this thread is needed.
    fn rest(&self) {
        let mut rest = self.rest.lock();
        while rest.watched && !rest.closed {
            self.relief.wait(&mut rest);
        }
        rest.watched = true;
        let mut behind = 0;
        while !rest.closed {
            let before = self.turns.load(SeqCst);
            self.alarm.wait_for(&mut rest, TICK);
            self.note_load();
            let (stalled, unheard) =
                (self.turns.load(SeqCst) == before, self.listening.load(SeqCst) == 0);
            behind = if unheard && self.has_request() { behind + 1 } else { 0 };
            if unheard && (stalled || behind > BEHIND_TICKS) {
                break;
            }
            if stalled {
                self.dozing.store(true, SeqCst);
                if self.turns.load(SeqCst) == before {
                    self.alarm.wait(&mut rest);
                }
                self.dozing.store(false, Relaxed);
            }
        }
        rest.watched = false;
        self.relief.notify_one();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let pool = self.0;
        let listens = pool.listening.compare_exchange(0, 1, SeqCst, SeqCst).is_ok();
        if listens {
            pool.linger();
        }
        pool.working.fetch_sub(1, Relaxed);
        if !listens {
            pool.rest();
            pool.listening.fetch_add(1, SeqCst);
        }
    }
}
