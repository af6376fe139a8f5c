//! Telling a run's file watchers of changes that were made outside it.
//!
//! The kernel sends fsnotify events only for calls made through the mount. So a
//! [helper process](crate::os::fsnotify) repeats each outside change there, if something watches its
//! place and the monitor allows. The helper's requests change no file, raise no taint and are not logged.

mod answers;
mod backlog;
mod script;
mod worker;

pub use backlog::Backlog;
pub use script::Replay;
