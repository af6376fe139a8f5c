//! The owner's commands.

pub mod cli;
pub mod doctor;
pub mod review;
pub mod starter;
