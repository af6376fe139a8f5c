//! A session's activity record: what it was allowed to read, change and send. `docs/audit.md` has the format.
//!
//! A request appends an [`entry`] to the [`journal`], which takes no system call and survives a kill. A
//! thread adds each journal up into a [`tally`] and [`seal`]s that as one line of a hash chain. When the
//! chain has grown, one line replaces all the others, within a [`bound`].

mod bound;
mod contact;
mod entry;
mod journal;
mod reader;
mod recorder;
mod seal;
mod spans;
mod tally;
#[cfg(test)]
mod tests;

pub use bound::bulk_directory;
pub use contact::{Contact, Peer, Traffic};
pub use entry::{How, Kind, Time, Touch, now};
pub use reader::{Activity, Batch};
pub use recorder::Recorder;
pub use spans::Spans;
pub use tally::{Counts, Group, Key, Tally};
