//! The owner's commands.

pub mod allow;
pub mod cli;
pub mod doctor;
pub mod report;
pub mod review;
pub mod starter;
pub mod words;
