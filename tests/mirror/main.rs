//! Ordinary tools cannot tell the mirror from the real directory.

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod place;

mod appends;
mod coherence;
mod databases;
mod files;
mod locks;
mod names;
mod tools;
mod trees;
