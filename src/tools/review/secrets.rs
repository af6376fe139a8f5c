//! Likely keys and credentials, by name and by content. A finding never quotes the content.

use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::scan::{self, Entry};
use super::{Finding, Kind, shown};
use crate::decide::level::Level;
use crate::decide::policy::{Policy, Zone, wildcard_match};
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

const SAMPLE_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist", ".defaults"];

/// What a token is, how it starts, and how many token characters must follow.
const TOKENS: &[(&str, &str, usize)] = &[
    ("an AWS access key", "AKIA", 16),
    ("a GitHub token", "ghp_", 36),
    ("a GitHub token", "gho_", 36),
    ("a GitHub token", "github_pat_", 60),
    ("a GitLab token", "glpat-", 20),
    ("an Anthropic key", "sk-ant-", 40),
    ("an OpenAI key", "sk-proj-", 40),
    ("a Slack token", "xoxb-", 24),
    ("a Slack token", "xoxp-", 24),
    ("a Stripe key", "sk_live_", 24),
    ("an npm token", "_authToken=", 16),
    ("a PyPI token", "pypi-AgE", 40),
    ("an age key", "AGE-SECRET-KEY-1", 58),
];

const KEY_HEADERS: [&str; 2] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];

/// Caches and agents' state are passed over: they hold other people's files and the agent's own login.
pub(super) fn review(policy: &Policy, entry: &Entry<'_>) -> Option<Finding> {
    let Entry { path, class, metadata, handle } = entry;
    let is_exposed = class.level < Level::Restricted && class.zone != Zone::Private;
    if !is_exposed || !metadata.is_file() || metadata.len() == 0 || is_copied_in(path) {
        return None;
    }
    let what = match by_name(path).map_or_else(
        || scan::read(handle, HEAD).map(|head| by_content(&head)),
        |what| Ok(Some(what)),
    ) {
        Ok(what) => what?,
        Err(error) => return Some(Finding::new(Kind::Unread, shown(policy, path), error)),
    };
    Some(exposed(policy, path, what))
}

/// The usual stores, whatever they hold.
pub(super) fn review_stores(policy: &Policy) -> impl Iterator<Item = Finding> {
    defaults::CREDENTIAL_STORES.iter().filter_map(|key| {
        let path =
            config::real_path(&policy.home().join(key.strip_prefix("~/")?), |_| true).ok()?;
        let is_exposed =
            policy.classify(&path).level < Level::Restricted && real::open(&path).is_ok();
        is_exposed.then(|| exposed(policy, &path, "a credential store"))
    })
}

pub fn holds_credential(path: &Path) -> bool {
    super::read(path, HEAD).is_ok_and(|head| by_content(&head).is_some())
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
    if SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes())) {
        return None;
    }
    let matches = |pattern: &&str| wildcard_match(pattern.as_bytes(), name);
    NAMES.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|&(what, _)| what)
}

fn by_content(text: &[u8]) -> Option<&'static str> {
    static HEADERS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| KEY_HEADERS.map(Finder::new));
    static STARTS: LazyLock<Vec<Finder<'_>>> =
        LazyLock::new(|| TOKENS.iter().map(|(_, start, _)| Finder::new(start)).collect());
    let is_token_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);

    // Programs hold such strings only in order to parse them.
    if text.starts_with(b"\x7fELF") {
        return None;
    }
    // A header that ends its line, or its line within a JSON string, has a key after it.
    let has_key = |header: &Finder<'_>| {
        let ends_line =
            |rest: &[u8]| matches!(rest, [b'\r' | b'\n', ..] | [b'\\', b'n', b'A'..=b'z', ..]);
        header.find_iter(text).any(|at| ends_line(&text[at + header.needle().len()..]))
    };
    if HEADERS.iter().any(has_key) {
        return Some("a private key");
    }
    let found = TOKENS.iter().zip(&*STARTS).find(|&(&(_, start, length), finder)| {
        finder.find_iter(text).any(|at| {
            let starts_word = !text[..at]
                .last()
                .is_some_and(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte));
            let body = text.get(at + start.len()..at + start.len() + length).unwrap_or_default();
            // A placeholder repeats one character.
            starts_word
                && body.iter().all(is_token_byte)
                && body.iter().any(|byte| Some(byte) != body.last())
        })
    });
    found.map(|(&(what, ..), _)| what)
}
