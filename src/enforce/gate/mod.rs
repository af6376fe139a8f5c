//! The ways out of a session other than files: MCP servers, channels and the network.
//!
//! A gate runs in the session's server, and its rules are in [`crate::decide::monitor::gate`]. It
//! reads the data first, then asks the session through a [`Pass`], and only then sends the data on.

pub mod channel;
pub mod git;
mod helper;
pub mod keys;
pub mod mcp;
pub mod net;
mod pass;
mod secrets;

pub use pass::{Pass, Refusal};

use std::sync::Arc;
use std::{io, thread};

/// Starts a thread that nothing waits for. Unlike `thread::spawn`, it cannot panic.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

#[allow(deprecated, reason = "for lack of post-quantum key exchange, which needs aws-lc")]
fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
