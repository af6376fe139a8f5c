//! Crashes, bad disks and races leak nothing and lose nothing.

#[path = "../common/mod.rs"]
mod common;

mod crashes;
mod disks;
mod load;
mod mounts;
mod races;
