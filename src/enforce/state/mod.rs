//! The state directory: each session's taint, private files and audit log.

mod directory;
mod error;
mod moves;
mod name;
mod namespace_lock;
mod offers;
mod project;
pub mod remove;
mod session_dir;
mod store;
pub mod upper;
mod usage;

pub use error::Error;
pub use moves::{Moved, Moves, Sighting, moves_so_far};
pub use name::{BadName, Name, random_id};
pub use namespace_lock::{Disk, NamespaceGuard, NamespaceLocks};
pub use offers::Offers;
pub use project::{ProjectRecord, ProjectSession};
pub use session_dir::{Lock, Marker, SessionDir, Stored};
pub use store::{RETIRED_KEPT, Store};
