//! The files that the session has removed, until the kernel forgets them.
//!
//! A descriptor of each serves the requests that were already on their way. Closing it frees the inode,
//! which takes longer than the rest of the removal and may wait for the disk, so another thread does that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::enforce::vfs::store::File;

const MAX_FILES: usize = 32;
/// A larger file is closed at once, since its space may be needed.
const SMALL: u64 = 64 << 10;
/// Files gather for this long, so that each one does not wake a thread.
const BATCH_INTERVAL: Duration = Duration::from_millis(2);

/// The files that are still to be closed. It is `Some` while a thread is at work.
type Closing = Mutex<Option<Vec<Arc<File>>>>;

pub struct RemovedFiles {
    files: Mutex<VecDeque<(u64, Arc<File>)>>,
    closing: Arc<Closing>,
    max_closing: usize,
}

impl RemovedFiles {
    pub fn new(max_closing: usize) -> Self {
        Self { files: Mutex::default(), closing: Arc::default(), max_closing }
    }

    pub fn insert(&self, node: u64, file: File) {
        let mut files = self.files.lock();
        files.push_back((node, Arc::new(file)));
        let _closed_after_the_unlock = (files.len() > MAX_FILES).then(|| files.pop_front());
        drop(files);
    }

    pub fn get(&self, node: u64) -> Option<Arc<File>> {
        self.files
            .lock()
            .iter()
            .find(|(removed, _)| *removed == node)
            .map(|(_, file)| Arc::clone(file))
    }

    pub fn forget(&self, node: u64) {
        let mut files = self.files.lock();
        let file =
            files.iter().position(|(removed, _)| *removed == node).and_then(|at| files.remove(at));
        drop(files);
        let Some((_, file)) = file.filter(|(_, file)| file.opened().size <= SMALL) else { return };
        let mut closing = self.closing.lock();
        if closing.is_none() {
            let shared = Arc::clone(&self.closing);
            let started =
                thread::Builder::new().name("closer".into()).spawn(move || close_all(&shared));
            *closing = started.is_ok().then(Vec::new);
        }
        if let Some(closing) = closing.as_mut().filter(|closing| closing.len() < self.max_closing) {
            closing.push(file);
        }
    }

    /// Closes them all, on this thread.
    pub fn clear(&self) {
        let _files = std::mem::take(&mut *self.files.lock());
        let _closing = self.closing.lock().as_mut().map(std::mem::take);
    }
}

fn close_all(closing: &Closing) {
    loop {
        let next = closing.lock().as_mut().and_then(Vec::pop);
        if next.is_none() {
            thread::sleep(BATCH_INTERVAL);
            if closing.lock().take_if(|files| files.is_empty()).is_some() {
                return;
            }
        }
    }
}
