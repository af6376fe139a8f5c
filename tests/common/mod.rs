//! What every test of the `taintfs` binary shares. A test crate takes it in with
//! `#[path = "../common/mod.rs"] mod common;`.
//!
//! ```ignore
//! let ws = Workspace::new();
//! let m = ws.mount("agent");
//! m.raise(Level::Confidential);
//! assert_refused(fs::write(m.path("public/file"), "x"));
//! assert_eq!(ws.read("public/file"), contents(Level::Public));
//! ```

#![allow(dead_code, unused_imports, reason = "each test crate uses a part")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod checks;
mod cleanup;
mod mapping;
mod mount;
mod privilege;
mod process;
mod terminal;
mod workspace;

pub use checks::{
    Snapshot, assert_disconnected, assert_errno, assert_refused, eventually, is_root, names,
    scaled, size, snapshot, within,
};
pub use cleanup::{is_alive, kill, mounts_below};
pub use mapping::Mapping;
pub use mount::Mount;
pub use privilege::{Disk, this_test, with_right_to_mount};
pub use process::{Background, Outcome, Run, binary};
pub use rustix::io::Errno;
pub use taintfs::decide::label::Label;
pub use taintfs::decide::level::Level;
pub use terminal::{Owner, PROMPT};
pub use workspace::{Workspace, contents, dir, file};
