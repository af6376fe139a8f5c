//! taintfs keeps an agent from moving what it has read to a less protected place.
//!
//! [`level`], `policy` and `monitor` hold every rule. The other modules carry the verdicts out.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::todo,
        clippy::unreachable
    )
)]

pub mod audit;
pub mod classify;
pub mod cli;
pub mod config;
pub mod control;
pub mod daemon;
pub mod doctor;
pub mod fuse;
pub mod gate;
pub mod ipc;
pub mod level;
pub mod monitor;
pub mod mounts;
pub mod policy;
pub mod real;
pub mod review;
pub mod sandbox;
pub mod session;
pub mod starter;
pub mod state;
pub mod sys;
pub mod text;
pub mod vfs;
