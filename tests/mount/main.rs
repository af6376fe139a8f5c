//! The rules, on real mounts. Each refusal is judged by the real directory and paired with the allowed case.

#[path = "../common/mod.rs"]
mod common;

mod compartments;
mod guarded;
mod held;
mod interleavings;
mod laundering;
mod links;
mod nameless;
mod races;
mod reads;
mod semantics;
mod sessions;
mod spelling;
mod stepping;
mod writes;
