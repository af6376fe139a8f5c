//! A run's only way to the network: a proxy that speaks HTTP, CONNECT and SOCKS5 on one port.
//!
//! The listening sockets are made inside the run's network namespace and served from outside it.

mod connection;
mod environment;
mod forward;
mod head;
mod http;
mod listener;
mod proxy;
mod route;
mod socks;
mod upstream;

pub use environment::environment;
pub use forward::{Forward, Ports};
pub use proxy::Proxy;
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

/// The buffer for one direction of a connection. The monitor is asked each time it is emptied.
const BUFFER: usize = 512 << 10;
