//! The mounts that this server is serving.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::serve::control::Mounted;

/// A copy of a mount in another namespace can keep its connection alive for any length of time.
const END_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct MountTable {
    live: Mutex<Vec<Mounted>>,
    ended: Condvar,
}

impl MountTable {
    pub fn list(&self) -> Vec<Mounted> {
        self.live.lock().clone()
    }

    /// Whether the mount's connection has ended, or does so soon.
    pub fn await_end(&self, id: &str) -> bool {
        let is_live = |live: &mut Vec<Mounted>| live.iter().any(|mount| mount.id == id);
        !self.ended.wait_while_for(&mut self.live.lock(), is_live, END_TIMEOUT).timed_out()
    }

    pub fn add(&self, mount: Mounted) {
        self.live.lock().push(mount);
    }

    pub fn remove(&self, id: &str) {
        self.live.lock().retain(|mount| mount.id != id);
        self.ended.notify_all();
    }
}
