//! Where a session's server listens.

use crate::enforce::state::{Name, Store};

/// Where a run sees its session's restricted listener.
pub const INSIDE_RUN: &str = "/dev/.taintfs/control";

/// The abstract socket of a session's server. It stays reachable when a mount covers the state
/// directory, and is out of reach from a run's network namespace.
pub fn address(store: &Store, session: &Name) -> String {
    socket_name(rustix::process::geteuid().as_raw(), &store.id(), session.as_str())
}

pub(super) fn socket_name(uid: u32, store: &str, session: &str) -> String {
    format!("taintfs/{uid}/{store}/{session}")
}
