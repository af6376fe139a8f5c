//! The command's streams.
//!
//! It never gets the caller's descriptors. Through `/proc/self/fd` it could reopen a file or a pipe in
//! the other direction, or walk out of a directory; it could change a file's mode, or connect a socket
//! elsewhere in the host's network; and a process left behind would keep them all. So each stream is
//! the run's own terminal, its own `/dev/null`, or a pipe. A thread here relays the pipe, or for a
//! regular file one in the server does, which judges every read and write.

mod connect;
mod files;
mod input;
mod output;
mod relays;

pub use connect::{Connector, Descriptors, RelayFile};
pub use files::{FileRelays, FileStream, FilesReport};
pub use relays::Leftovers;
