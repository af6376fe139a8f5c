//! Which files are backups or drafts of one that holds credentials. No run sees them.

use std::path::Path;

use super::Place;
use crate::decide::level::Level;
use crate::decide::policy::{Policy, Purpose, Zone, version_ending};

/// What editors add to the name of a backup or a swap file.
const EDITORS_ENDINGS: [&str; 8] = ["~", "#", ".bak", ".old", ".orig", ".save", ".swp", ".swo"];

pub(super) fn is_hidden_version(policy: &Policy, place: Place) -> bool {
    is_version_of_key_file(policy, place.path) || is_version_of_credentials(policy, place)
}

/// Whether a listing of `dir` may have such a file.
pub(super) fn may_hold_hidden_version(policy: &Policy, dir: &Path) -> bool {
    let environment = policy.environment();
    let key_files = environment.key_files.iter().map(|(file, _)| file);
    key_files.chain(&environment.credential_files).any(|file| file.parent() == Some(dir))
}

/// Whether a run may have been shown this backup of an agent's settings without its secrets.
pub fn is_masked_version(policy: &Policy, path: &Path) -> bool {
    let environment = policy.environment();
    environment.key_file_like(path).is_some() && environment.key_file_at(path).is_none()
}

/// Whether this is a backup of a file with keys, or the draft that an agent is about to rename onto it.
fn is_version_of_key_file(policy: &Policy, path: &Path) -> bool {
    let is_version = |file: &Path| {
        version_ending(path, file).is_some() && policy.classify(file).purpose == Purpose::Keys
    };
    let environment = policy.environment();
    environment.key_files.iter().any(|(file, _)| is_version(file))
        && environment.key_file_at(path).is_none()
}

/// The same for a credential store or a package manager's settings, whatever those hold now. Among the
/// owner's ordinary files, as in a repository of dotfiles, only an editor's names count.
fn is_version_of_credentials(policy: &Policy, Place { path, is_dir, .. }: Place) -> bool {
    let files = &policy.environment().credential_files;
    let is_backup = |ending: &[u8]| {
        let class = policy.classify(path);
        let is_editors = EDITORS_ENDINGS.iter().any(|it| ending.ends_with(it.as_bytes()));
        !ending.contains(&b'/')
            && (is_editors || class.zone != Zone::Ordinary)
            && class.level < Level::Restricted
    };
    !is_dir
        && files.iter().filter_map(|file| version_ending(path, file)).any(is_backup)
        && !files.iter().any(|file| file == path)
        && !policy.has_stated_rule(path)
}
