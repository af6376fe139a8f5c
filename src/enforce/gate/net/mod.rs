//! A run's only way to the network: a proxy that speaks HTTP, CONNECT and SOCKS5 on one port.
//!
//! The listening sockets are made inside the run's network namespace and served from outside it.
//! Every byte to or from a host passes a [`socket::Socket`] that asks the session first.

mod authority;
mod check;
mod connection;
mod environment;
mod failure;
mod forward;
mod http;
mod listener;
mod network;
mod proxy;
mod relay;
mod runtime;
mod socket;
mod socks;
mod trust;
mod unix;
mod upstream;

pub use environment::environment;
pub use forward::{Forward, Ports};
pub use proxy::Proxy;
pub use trust::Trust;
pub use upstream::{Upstream, tunnel_from_inside};

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub use crate::decide::monitor::gate::Target;
pub use crate::decide::monitor::gate::host::run_loopback_names;

/// Makes an unbound TCP socket in the run's network namespace: IPv6 for `true`, else IPv4.
pub type Sockets = Arc<dyn Fn(bool) -> io::Result<OwnedFd> + Send + Sync>;

/// On the run's loopback, above the kernel's range of ephemeral ports.
const PROXY_PORT: u16 = 61080;

/// How many connections one listener serves at a time.
const MAX_CONNECTIONS: usize = 512;

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}
