//! The ways out of a session other than files: MCP servers, channels and the network.
//!
//! A gate runs in the session's server and holds no rule of its own about levels. With the bytes
//! already in hand it asks the session, through a [`Pass`], and only then lets them go.

pub mod channel;
mod helper;
pub mod mcp;
pub mod net;
mod pass;
mod secrets;

pub use pass::{Pass, Refusal};

use std::{io, thread};

/// Starts a thread that nothing waits for. Unlike `thread::spawn`, it cannot panic.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
