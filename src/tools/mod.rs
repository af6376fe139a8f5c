//! The owner's commands.

pub mod allow;
pub mod cli;
pub mod doctor;
pub mod review;
pub mod starter;
