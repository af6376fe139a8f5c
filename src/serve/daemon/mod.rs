//! A session's server: one process that owns the session, its FUSE connections, its gates and its
//! control socket, and that exits when nothing uses it.

mod activity;
mod caller;
mod confined;
mod gates;
mod git;
mod listen;
mod mcp_servers;
mod membership;
mod mount_table;
mod mounts;
mod owner;
mod runs;
mod server;
mod start;
mod thread;
pub mod warden;

pub use start::{prepare_process, serve};
