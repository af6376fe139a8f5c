//! What a connection remembers between requests. Nothing here asks the monitor or talks to the kernel,
//! and the time is always an argument, so each rule has a test that needs no mount.

mod dir_cache;
mod handle;
mod maybe_open;
mod nodes;
mod page_cache;
mod path_locks;
mod removed;
mod retries;

pub use dir_cache::{CachedDir, DirCache};
pub use handle::{Handle, Handles};
pub use maybe_open::MaybeOpen;
pub use nodes::{Dentry, Nodes, era};
pub use page_cache::{Access, Stale, is_opening};
pub use path_locks::{PathGuard, PathLocks, Scope};
pub use removed::RemovedFiles;
pub use retries::{DirectoryReply, RETRY_TIMEOUT, Retries};
