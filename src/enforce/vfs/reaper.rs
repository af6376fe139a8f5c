//! Closing removed files aside. That frees their inodes, which takes longer than the rest of removing
//! them, and may wait for the disk.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::store::File;

/// A larger file is closed at once, since its space may be needed.
const SMALL: u64 = 64 << 10;
/// Files gather for this long, so that each one does not wake a thread.
const PAUSE: Duration = Duration::from_millis(2);

pub struct Reaper {
    capacity: usize,
    /// `Some` while a thread is at work.
    waiting: Arc<Mutex<Option<Vec<Arc<File>>>>>,
}

impl Reaper {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, waiting: Arc::default() }
    }

    pub fn close(&self, file: Arc<File>) {
        if file.opened().size > SMALL {
            return;
        }
        let mut waiting = self.waiting.lock();
        if waiting.is_none() {
            let shared = Arc::clone(&self.waiting);
            let started = thread::Builder::new().name("reaper".into()).spawn(move || reap(&shared));
            *waiting = started.is_ok().then(Vec::new);
        }
        if let Some(waiting) = waiting.as_mut().filter(|waiting| waiting.len() < self.capacity) {
            waiting.push(file);
        }
    }

    /// Closes those that are waiting, here and now.
    pub fn hurry(&self) {
        let _files = self.waiting.lock().as_mut().map(std::mem::take);
    }
}

fn reap(waiting: &Mutex<Option<Vec<Arc<File>>>>) {
    loop {
        let mut files = waiting.lock();
        if let Some(file) = files.as_mut().and_then(Vec::pop) {
            drop(files);
            drop(file);
            continue;
        }
        drop(files);
        thread::sleep(PAUSE);
        if waiting.lock().take_if(|files| files.is_empty()).is_some() {
            return;
        }
    }
}
