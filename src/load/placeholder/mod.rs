//! The contents of placeholders that are made from the owner's files.

mod agent_index;
mod aider_config;
mod codex_config;
mod git;
mod key_file;

use std::path::{Path, PathBuf};

use crate::decide::monitor::are_owners_links;
use crate::decide::policy::Policy;
use crate::decide::policy::key_files::{KeyFile, MAX_SIZE};
use crate::load::config::real_place;
use crate::load::git::files;

pub use agent_index::agent_index;
pub use git::{git_config, git_exclude};
pub use key_file::{Contents as KeyFileContents, key_file};

/// The real path of the owner's file at `path`, unless the session may have chosen where that leads.
pub fn owners_file(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let place = real_place(path);
    are_owners_links(policy, &place.links).then_some(place.path)
}

/// The owner's version of an agent's file with a login or a key, as it is now.
pub fn read_key_file(policy: &Policy, file: &'static KeyFile) -> Option<KeyFileContents> {
    let (path, _) = policy.environment().key_files.iter().rfind(|(_, it)| *it == file)?;
    KeyFileContents::parse(file, &read_settings(&owners_file(policy, path)?)?)
}

/// The text of an agent's settings at a real path.
pub fn read_settings(path: &Path) -> Option<Vec<u8>> {
    files::read_judged(path, MAX_SIZE).ok()
}
