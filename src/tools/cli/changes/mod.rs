//! `taintfs diff`, `apply` and `discard`: the owner's review of what a session has changed.

pub mod decide;
pub mod diff;
mod draw;
mod fold;
mod render;
mod select;
