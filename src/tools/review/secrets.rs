//! Likely keys and credentials, by name and by content. A finding never quotes the content.

use std::path::Path;

use super::scan::{self, Entry};
use super::{Finding, Kind, shown};
use crate::decide::level::Level;
use crate::decide::policy::{Policy, Zone, is_template, wildcard_match};
use crate::decide::secret;
use crate::load::config::{self, defaults};
use crate::os::real;

/// How much of each file is read.
const HEAD: u64 = 64 << 10;

/// Installed packages and toolchains, whose test keys are no secret.
const VENDORED: &[&str] = &[
    "node_modules",
    "site-packages",
    ".pyenv",
    ".nvm",
    ".rbenv",
    ".rvm",
    ".sdkman",
    ".asdf",
    "miniconda3",
    "anaconda3",
];

const NAMES: &[(&str, &[&str])] = &[
    ("an SSH private key", &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk", "*.ppk"]),
    ("a key store", &["*.p12", "*.pfx", "*.jks", "*.kdbx"]),
    ("an environment file", &[".env", ".env.*"]),
    ("a password file", &[".netrc", ".pgpass", ".git-credentials", ".pypirc", ".vault-token"]),
];

/// Caches and agents' state are passed over: they hold other people's files and the agent's own login.
pub(super) fn review(policy: &Policy, entry: &Entry<'_>) -> Option<Finding> {
    let Entry { path, class, metadata, handle } = entry;
    let is_exposed = class.level < Level::Restricted && class.zone != Zone::Private;
    if !is_exposed || !metadata.is_file() || metadata.len() == 0 || is_copied_in(path) {
        return None;
    }
    let content =
        |test: fn(&[u8]) -> Option<&'static str>| scan::read(handle, HEAD).map(|head| test(&head));
    let found = match by_name(path) {
        // The owner has made an exception for this very file, so its name says nothing.
        Some(_) if policy.has_stated_rule(path) => {
            content(|head| secret::shows_credential(head).then_some("a credential"))
        }
        Some(what) => Ok(Some(what)),
        None => content(secret::key_or_token),
    };
    let what = match found {
        Ok(what) => what?,
        Err(error) => return Some(Finding::new(Kind::Unread, shown(policy, path), error)),
    };
    Some(exposed(policy, path, what))
}

/// The usual stores, whatever they hold.
pub(super) fn review_stores(policy: &Policy) -> impl Iterator<Item = Finding> {
    defaults::credential_stores().filter_map(|key| {
        let path =
            config::real_path(&policy.home().join(key.strip_prefix("~/")?), |_| true).ok()?;
        let is_exposed =
            policy.classify(&path).level < Level::Restricted && real::open(&path).is_ok();
        is_exposed.then(|| exposed(policy, &path, "a credential store"))
    })
}

pub fn holds_credential(path: &Path) -> bool {
    super::read(path, HEAD).is_ok_and(|head| secret::key_or_token(&head).is_some())
}

fn exposed(policy: &Policy, path: &Path, what: &str) -> Finding {
    let detail = format!("{what}, under {}", policy.classify(path).rule);
    Finding::new(Kind::Credential, shown(policy, path), detail)
}

/// Vendored code, and git's compressed objects.
fn is_copied_in(path: &Path) -> bool {
    let mut steps = path.iter().zip(path.iter().skip(1));
    steps.any(|(dir, next)| {
        VENDORED.iter().any(|name| dir == *name) || (dir == ".git" && next == "objects")
    })
}

fn by_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.as_encoded_bytes();
    if is_template(name) {
        return None;
    }
    let matches = |pattern: &&str| wildcard_match(pattern.as_bytes(), name);
    NAMES.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|&(what, _)| what)
}
