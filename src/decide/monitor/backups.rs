//! Which entries are backups or drafts of one that holds credentials.
//!
//! A run does not see them. Where they cannot be hidden, the loader gives them their store's level.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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

/// The letters in the extensions of compressed files.
const COMPRESSED: [&str; 4] = ["gz", "xz", "bz", "zst"];

/// A script that is named after a store, such as `credentials-helper.sh`, is no version of it.
const SCRIPTS_ENDINGS: [&str; 5] = [".sh", ".bash", ".zsh", ".fish", ".py"];

pub(super) fn is_hidden_version(policy: &Policy, place: Place) -> bool {
    is_version_of_key_file(policy, place.path) || is_version_of_credentials(policy, place)
}

/// Whether a listing of `dir` may have such a file.
pub(super) fn may_hold_hidden_version(policy: &Policy, dir: &Path) -> bool {
    let environment = policy.environment();
    let key_files = environment.key_files.iter().map(|(file, _)| file.as_path());
    key_files.chain(stores(policy).map(|store| store.path)).any(|file| file.parent() == Some(dir))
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
    stores(policy).any(|store| is_backup_of(policy, place, store))
}

/// The credential stores and package managers' settings.
pub fn stores(policy: &Policy) -> impl Iterator<Item = Place<'_>> {
    let environment = policy.environment();
    let dirs = environment.credential_dirs.iter().map(|dir| Place::dir(dir));
    environment.credential_files.iter().map(|file| Place::real(file)).chain(dirs)
}

/// Whether this is, or lies in, a backup of the store that nothing else protects.
pub fn is_backup_of(policy: &Policy, place: Place, store: Place) -> bool {
    let Some(rest) = version_ending(place.path, store.path) else { return false };
    let (ending, below) = rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
    let path = place.path.as_os_str().as_bytes();
    let entry = Path::new(OsStr::from_bytes(path.strip_suffix(below).unwrap_or(path)));
    let ends_with = |list: &[&str]| list.iter().any(|it| ending.ends_with(it.as_bytes()));
    let (class, environment) = (policy.classify(entry), policy.environment());
    let is_named_so = match class.zone {
        _ if ends_with(&EDITORS_ENDINGS) => true,
        // In a repository of dotfiles, `ssh-copy-id` and `netrc.md` are no copies.
        Zone::Ordinary => {
            words(ending).all(|word| is_in(&BACKUP_WORDS, word) || is_in(&COMPRESSED, word))
        }
        _ if ends_with(&SCRIPTS_ENDINGS) => false,
        // `~/.aws-sam` and `~/.kube_aliases` are no copies, but `~/.netrc.work` is one.
        _ if store.is_dir || place.is_dir || !below.is_empty() => is_backup_ending(ending),
        _ => true,
    };
    is_named_so
        && class.level < Level::Restricted
        && !environment.credential_files.iter().any(|file| file == entry)
        && !policy.has_stated_rule(entry)
        && !environment.is_start_up_file(entry, None)
}

/// The paths at which editors would keep backups of a file.
pub fn editors_backups(file: &Path) -> [PathBuf; EDITORS_ENDINGS.len()] {
    let name = file.file_name().unwrap_or_default().as_bytes();
    EDITORS_ENDINGS.map(|ending| {
        let prefix = match ending {
            "#" => "#",
            ".swp" | ".swo" if !name.starts_with(b".") => ".",
            _ => "",
        };
        let name = [prefix.as_bytes(), name, ending.as_bytes()].concat();
        file.with_file_name(OsStr::from_bytes(&name))
    })
}

/// Whether even a run with no project can hide the backups of a store at this path. Among ordinary
/// files hiding will not do, since the run could really overwrite what it does not see.
pub fn can_hide_beside(policy: &Policy, store: &Path) -> bool {
    let [backup, ..] = editors_backups(store);
    policy.classify(&backup).zone != Zone::Ordinary
        && store.parent().is_some_and(|dir| policy.classify(dir).is_or_leads_to_private())
}

/// Whether it has a word for a backup, or no word at all, as a date or a number has none.
fn is_backup_ending(ending: &[u8]) -> bool {
    words(ending).next().is_none() || words(ending).any(|word| is_in(&BACKUP_WORDS, word))
}

fn words(ending: &[u8]) -> impl Iterator<Item = &[u8]> {
    ending.split(|it| !it.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

fn is_in(list: &[&str], word: &[u8]) -> bool {
    list.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}
