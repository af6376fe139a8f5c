//! The contents of placeholders that are made from the owner's files.

mod agent_index;
mod git;

use std::path::{Path, PathBuf};

use crate::decide::monitor::are_owners_links;
use crate::decide::policy::Policy;
use crate::load::config::real_place;

pub use agent_index::agent_index;
pub use git::{git_config, git_exclude};

/// The real path of the owner's file at `path`, unless the session may have chosen where that leads.
pub fn owners_file(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let place = real_place(path);
    are_owners_links(policy, &place.links).then_some(place.path)
}
