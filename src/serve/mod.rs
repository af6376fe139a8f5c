//! A session's server, and the protocol by which commands reach it.

pub mod classify;
pub mod control;
pub mod daemon;
pub mod project;
