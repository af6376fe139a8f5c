//! A session carries out the monitor's verdicts: it stores and records a raise, flushes what the
//! raise would strand, and only then gives a permit.

mod admission;
mod attachment;
mod change;
mod core;
mod error;
mod permit;
mod placeholders;
mod rcu;
mod record;
pub mod retention;
mod review;
#[cfg(test)]
mod tests;

pub use admission::{Admission, Terms};
pub use attachment::Attachment;
pub use change::{held_changes, reset_stopped};
pub use error::Error;
pub use permit::{Action, Halt, Permit};
pub use record::{Caller, Refused};

pub use self::core::Session;
pub use crate::decide::monitor::{Flow, Outlet, Subject};
