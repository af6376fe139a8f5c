//! Which of a connection's threads listens to the kernel, and how.
//!
//! Waking a thread on another CPU costs more than most requests do. So one thread listens, and polls
//! for a moment after each answer while requests are dense. The others rest. One of them keeps
//! watch, and steps in when the listener is held up or falls behind.

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MIN_THREADS: usize = 4;
const MAX_THREADS: usize = 16;
/// How often the watch looks while there are requests.
const TICK: Duration = Duration::from_millis(1);
const POLL: Duration = Duration::from_micros(100);

pub struct Pool {
    device: OwnedFd,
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
            listening: AtomicUsize::new(0),
            turns: AtomicU64::new(0),
            dozing: AtomicBool::new(false),
            rest: Mutex::default(),
            alarm: Condvar::new(),
            relief: Condvar::new(),
        })
    }

    pub fn size(&self) -> usize {
        std::thread::available_parallelism().map_or(0, usize::from).clamp(MIN_THREADS, MAX_THREADS)
    }

    pub fn turn(self: &Arc<Self>, _pid: u32) -> Turn<'_> {
        MEMBER.with_borrow_mut(|member| match member {
            Some(_) => drop(self.listening.fetch_sub(1, SeqCst)),
            None => *member = Some(Member(Arc::clone(self))),
        });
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
        let start = Instant::now();
        while !self.has_request() && start.elapsed() < POLL {
            std::thread::yield_now();
        }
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
            let (stalled, unheard) =
                (self.turns.load(SeqCst) == before, self.listening.load(SeqCst) == 0);
            behind = if unheard && self.has_request() { behind + 1 } else { 0 };
            if unheard && (stalled || behind > 8) {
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
        if pool.listening.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
            return pool.linger();
        }
        pool.rest();
        pool.listening.fetch_add(1, SeqCst);
    }
}
