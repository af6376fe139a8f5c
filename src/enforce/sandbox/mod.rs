//! Confinement: a process tree whose every way out is governed.
//!
//! ```text
//! server ── holder ──┬─ init      the session's namespaces: [`Enclosure`], `init`, `tree`
//! run ───── leader ──┼─ command   one run in them: [`run`], `leader`, `stages`
//!                    └ the PID namespace begins here
//! ```
//!
//! Of taintfs's own processes only init is inside the PID namespace. The command shares no descriptor
//! with its caller: `streams` and `terminal` relay them.

mod cgroups;
mod cores;
mod enclosure;
mod environment;
mod error;
mod filter;
mod ids;
mod init;
mod job;
mod leader;
mod obstacles;
mod places;
mod stages;
mod streams;
mod terminal;
mod tree;
mod wire;

pub use cores::check_core_dumps;
pub use enclosure::{Enclosure, Entrance};
pub use error::Error;
pub use ids::Ids;
pub use init::enclose;
pub use job::{Ended, Status, run};
pub use obstacles::{check_apparmor, check_namespaces};
pub use places::{Places, plan_places};
pub use stages::Invocation;
pub use streams::Leftovers;
