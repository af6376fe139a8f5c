//! Which entries are backups or drafts of one that holds credentials. No run sees them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Place;
use crate::decide::level::Level;
use crate::decide::policy::{Policy, Purpose, Zone, version_ending};

/// What editors add to the name of a backup or a swap file.
const EDITORS_ENDINGS: [&str; 8] = ["~", "#", ".bak", ".old", ".orig", ".save", ".swp", ".swo"];

/// Words that mark a copy or an archive wherever they are in an ending, as in `-backup-2025.tar.gz`.
const BACKUP_WORDS: [&str; 15] = [
    "bak", "bk", "bkp", "backup", "backups", "old", "orig", "original", "save", "saved", "copy",
    "prev", "tar", "tgz", "zip",
];

/// A script that is named after a store, such as `credentials-helper.sh`, is no version of it.
const SCRIPTS_ENDINGS: [&str; 5] = [".sh", ".bash", ".zsh", ".fish", ".py"];

pub(super) fn is_hidden_version(policy: &Policy, place: Place) -> bool {
    is_version_of_key_file(policy, place.path) || is_version_of_credentials(policy, place)
}

/// Whether a listing of `dir` may have such a file.
pub(super) fn may_hold_hidden_version(policy: &Policy, dir: &Path) -> bool {
    let environment = policy.environment();
    let key_files = environment.key_files.iter().map(|(file, _)| file);
    let stores = environment.credential_files.iter().chain(&environment.credential_dirs);
    key_files.chain(stores).any(|file| file.parent() == Some(dir))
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

/// The same for a credential store or a package manager's settings, whatever those hold now. All that is
/// below such a backup counts too, or it would show in a directory that the session makes in its place.
pub(super) fn is_version_of_credentials(policy: &Policy, place: Place) -> bool {
    let environment = policy.environment();
    let (files, dirs) = (&environment.credential_files, &environment.credential_dirs);
    let is_version = |store: &Path, store_is_dir: bool| {
        let rest = version_ending(place.path, store)?;
        let (ending, below) = rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
        let entry =
            Path::new(OsStr::from_bytes(place.path.as_os_str().as_bytes().strip_suffix(below)?));
        let ends_with = |list: &[&str]| list.iter().any(|it| ending.ends_with(it.as_bytes()));
        let class = policy.classify(entry);
        let is_named_so = match class.zone {
            _ if ends_with(&EDITORS_ENDINGS) => true,
            // Such as a repository of dotfiles
            Zone::Ordinary => false,
            _ if ends_with(&SCRIPTS_ENDINGS) => false,
            // `~/.aws-sam` and `~/.kube_aliases` are no copies, but `~/.netrc.work` is one.
            _ if store_is_dir || place.is_dir || !below.is_empty() => is_backup_ending(ending),
            _ => true,
        };
        Some(
            is_named_so
                && class.level < Level::Restricted
                && !files.iter().any(|file| file == entry)
                && !policy.has_stated_rule(entry)
                && !environment.is_start_up_file(entry, None),
        )
    };
    files.iter().any(|file| is_version(file, false) == Some(true))
        || dirs.iter().any(|dir| is_version(dir, true) == Some(true))
}

/// Whether it has a word for a backup, or no word at all, as a date or a number has none.
fn is_backup_ending(ending: &[u8]) -> bool {
    let words = || ending.split(|it| !it.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words().next().is_none()
        || words()
            .any(|word| BACKUP_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes())))
}
