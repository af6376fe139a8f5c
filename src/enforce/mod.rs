//! Carrying out the monitor's verdicts: sessions, their state, the filesystem, the sandbox and the gates.

pub mod activity;
pub mod audit;
pub mod changes;
pub mod fuse;
pub mod gate;
pub mod sandbox;
pub mod session;
pub mod state;
pub mod vfs;
