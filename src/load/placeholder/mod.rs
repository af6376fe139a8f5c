//! The contents of placeholders that are made from the owner's files.

mod agent_index;
mod git;

pub use agent_index::agent_index;
pub use git::{git_config, git_exclude};
