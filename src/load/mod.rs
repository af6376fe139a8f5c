//! Reading what the rules depend on from disk: the policy file and git repositories.

pub mod agents;
pub mod config;
pub mod git;
pub mod history;
pub mod package_settings;
pub mod placeholder;
pub mod registries;
mod wildcard;
