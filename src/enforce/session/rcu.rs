//! Read-copy-update: readers keep a version of a value for as long as they like, and block nobody.
//!
//! A reader-writer lock cannot do this job. If it favours readers, a stream of overlapping requests
//! starves a raise. If it favours writers, a request that waits for another request deadlocks with the
//! writer that is queued between the two.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex, RwLock};

pub(super) struct Rcu<T> {
    /// Locked only to copy or replace the pointer.
    current: RwLock<Arc<Version<T>>>,
    /// The replaced versions that readers may still hold.
    replaced: Mutex<Vec<Weak<Version<T>>>>,
    dropped: Arc<Signal>,
}

pub(super) struct Version<T> {
    value: T,
    dropped: Arc<Signal>,
}

#[derive(Default)]
struct Signal {
    lock: Mutex<()>,
    condition: Condvar,
}

impl<T: Clone> Rcu<T> {
    pub fn new(value: T) -> Self {
        let dropped = Arc::<Signal>::default();
        let current = RwLock::new(Arc::new(Version { value, dropped: Arc::clone(&dropped) }));
        Self { current, replaced: Mutex::default(), dropped }
    }

    /// The current version. [`Self::synchronize`] waits until the result is dropped.
    pub fn read(&self) -> Arc<Version<T>> {
        Arc::clone(&self.current.read())
    }

    /// Copies a part of the current version. `part` must not block or use this value again.
    pub fn get<R>(&self, part: impl FnOnce(&T) -> R) -> R {
        part(&self.current.read().value)
    }

    /// Publishes a changed copy. `change` must not block or use this value again.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut current = self.current.write();
        let mut value = current.value.clone();
        let result = change(&mut value);
        let next = Arc::new(Version { value, dropped: Arc::clone(&self.dropped) });
        let previous = std::mem::replace(&mut *current, next);
        let mut replaced = self.replaced.lock();
        replaced.retain(|version| version.strong_count() > 0);
        replaced.push(Arc::downgrade(&previous));
        // Freeing a large policy takes time, so the locks are released first.
        drop((replaced, current));
        result
    }

    /// Waits for the readers that started before the last update, and for no later one.
    pub fn synchronize(&self) {
        let earlier = self.replaced.lock().clone();
        let in_use = |_: &mut ()| earlier.iter().any(|version| version.strong_count() > 0);
        self.dropped.condition.wait_while(&mut self.dropped.lock.lock(), in_use);
    }
}

impl<T> Deref for Version<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Version<T> {
    fn drop(&mut self) {
        let _between_check_and_wait = self.dropped.lock.lock();
        self.dropped.condition.notify_all();
    }
}
