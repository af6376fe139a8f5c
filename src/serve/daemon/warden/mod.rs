//! The warden: a small process that cleans up after a server that dies.
//!
//! A thread inside a FUSE notification waits, uninterruptibly, for locks that unanswered requests hold.
//! If its server is killed then, it keeps the device open, so the kernel never fails those requests and
//! every caller hangs. The warden holds a copy of each device and fails them itself. Then it looks after
//! each dead mount's [`MountHandover`].

mod device;
mod handover;
mod order;
mod process;
mod supervisor;

pub(super) use handover::{MountHandover, MountInfo};
pub use process::run;
pub(super) use supervisor::{Registration, Warden};
