//! The gate's HTTP, on hyper. Whatever goes to a host is written afresh from what was parsed.

mod body;
mod client;
mod front;
mod inspect;
mod redact;
mod server;

pub use front::{Destination, serve_proxy};
pub use server::{head_timeout, report};
