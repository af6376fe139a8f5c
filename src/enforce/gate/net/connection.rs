//! An accepted connection, and how it is ended to make room for another.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::socket::{Socket, WeakSocket};

pub struct Connection {
    pub client: Socket,
    /// It is only to be told that the listener has no room.
    pub is_over_limit: bool,
    /// The other end, while some of what the client sent may still be on its way there.
    pub uploading_to: Mutex<WeakSocket>,
    evicted: Notify,
}

impl Connection {
    pub fn new(client: Socket, is_over_limit: bool) -> Self {
        Self { client, is_over_limit, uploading_to: Mutex::default(), evicted: Notify::new() }
    }

    /// A complete upload still goes out. An incomplete one is reset, so that it cannot look whole.
    pub fn evict(&self) {
        if let Some(remote) = self.uploading_to.lock().upgrade() {
            remote.abort();
        }
        self.client.abort();
        self.evicted.notify_one();
    }

    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }
}
