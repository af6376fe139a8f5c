//! Keeping the kernel's caches true to the real tree, the policy and the taint.
//!
//! An invalidation can wait for a request to be answered, since the kernel locks a directory or a page
//! during one. So a request sends only those that cannot wait for it, and queues the others for the
//! [`worker`] thread.

mod hooks;
mod inotify;
mod mount_table;
mod negative;
mod own_events;
mod queue;
mod timers;
mod worker;

pub use inotify::Watches;
pub use mount_table::MountTable;
pub use negative::NegativeDentries;
pub use own_events::{Event, OwnEvents};
pub use queue::{Queue, Task};
pub use worker::REPEAT_DELAY;
