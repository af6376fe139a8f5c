//! Confinement: a process tree whose every way out is governed.
//!
//! ```text
//! server ── holder ───┬─ init                            the session: [`Sandbox`], `init`, `tree`
//! run ───── launcher ─┼─ reaper ── leader ── command     one run in it: [`run`], `stages`
//!                     └ the PID namespace begins here
//! ```
//!
//! No process of taintfs's inside the PID namespace is dumpable. The command shares no descriptor
//! with its caller: `streams` and `terminal` relay them.

mod accounts;
mod cgroups;
mod cores;
mod descendants;
mod environment;
mod error;
mod filter;
mod handle;
mod ids;
mod init;
mod job;
mod launcher;
mod leader;
mod namespaces;
mod obstacles;
mod places;
mod poll;
mod reaper;
mod stages;
mod streams;
mod terminal;
mod tree;
mod wire;

pub use accounts::Accounts;
pub use cores::check_core_dumps;
pub use descendants::Descendants;
pub use error::Error;
pub use handle::{Connection, Sandbox};
pub use ids::Ids;
pub use init::enclose;
pub use job::{Ended, Server, run};
pub use namespaces::Namespaces;
pub use obstacles::{check_apparmor, check_namespaces};
pub use places::{Places, plan_places};
pub use stages::Invocation;
pub use streams::{FileRelays, FileStream, FilesReport, Leftovers};
pub use tree::{GIT_PROGRAMS, HISTORY, PROVIDED, PROVIDED_BIN};
pub use wire::Status;
