//! What commands ask of a session's server, and how they reach it.

mod address;
mod client;
mod git;
mod launch;
mod protocol;
mod report;
mod run;

pub use address::{INSIDE_RUN, address};
pub use client::{Client, Error};
pub use git::{Git, GitAsk};
pub use launch::claim;
pub use protocol::{Greeting, Mcp, Mount, Origin, PROTOCOL, Post, Request, reply};
pub use report::{Mounted, Status, Why, cure_of};
pub use run::{Admitted, Run, RunSummary, Withheld};
