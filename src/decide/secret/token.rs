//! Finds credentials by their format: private keys, well-known tokens, and passwords in URLs.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::value::repeats_one_byte;

/// What a token is, how it starts, and how many token characters must follow.
const TOKENS: &[(&str, &str, usize)] = &[
    ("an AWS access key", "AKIA", 16),
    ("an AWS access key", "ASIA", 16),
    ("a GitHub token", "ghp_", 36),
    ("a GitHub token", "gho_", 36),
    ("a GitHub token", "ghs_", 36),
    ("a GitHub token", "ghu_", 36),
    ("a GitHub token", "ghr_", 36),
    ("a GitHub token", "github_pat_", 60),
    ("a GitLab token", "glpat-", 20),
    ("an Anthropic key", "sk-ant-", 40),
    ("an OpenAI key", "sk-proj-", 40),
    ("an OpenAI key", "sk-svcacct-", 40),
    ("an OpenRouter key", "sk-or-v1-", 40),
    ("a Google API key", "AIzaSy", 33),
    ("a Google OAuth secret", "GOCSPX-", 28),
    ("a Google access token", "ya29.", 40),
    ("a Groq key", "gsk_", 48),
    ("a Slack token", "xoxb-", 24),
    ("a Slack token", "xoxp-", 24),
    ("a Slack token", "xapp-1-", 24),
    ("a Slack webhook", "hooks.slack.com/services/T", 8),
    ("a Stripe key", "sk_live_", 24),
    ("a Stripe key", "rk_live_", 24),
    ("a DigitalOcean token", "dop_v1_", 64),
    ("a Vault token", "hvs.", 24),
    ("a Tailscale key", "tskey-", 32),
    ("an npm token", "_authToken=", 16),
    ("a PyPI token", "pypi-AgE", 40),
    ("an age key", "AGE-SECRET-KEY-1", 58),
];

/// These prefixes also start identifiers, so what follows must be letters and digits, with a capital.
const SHORT_PREFIXES: &[(&str, &str, usize)] = &[
    ("an npm token", "npm_", 36),
    ("a Hugging Face token", "hf_", 34),
    ("an OpenAI key", "sk-", 48),
];

const KEY_HEADERS: [&str; 2] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];

/// A user name this long, with no password, is a token.
const MIN_TOKEN_AS_USER: usize = 24;

/// Each private key and token: what it is, and where its secret part is.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    static STARTS: LazyLock<Vec<Finder<'_>>> = LazyLock::new(|| {
        TOKENS.iter().chain(SHORT_PREFIXES).map(|(_, start, _)| Finder::new(start)).collect()
    });
    let formats = TOKENS.iter().chain(SHORT_PREFIXES).zip(&*STARTS).enumerate();
    let tokens = formats.flat_map(move |(index, (&(what, _, length), finder))| {
        let is_short = index >= TOKENS.len();
        let is_valid = move |body: &[u8]| {
            let is_mixed = body.iter().all(u8::is_ascii_alphanumeric)
                && body.iter().any(u8::is_ascii_uppercase);
            body.iter().all(is_token_byte) && !repeats_one_byte(body) && (is_mixed || !is_short)
        };
        let mut end = 0;
        finder.find_iter(text).filter_map(move |at| {
            let is_in_word = text[..at]
                .last()
                .is_some_and(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
                && !text[..at].ends_with(b"//");
            let start = at + finder.needle().len();
            if at < end || is_in_word || !is_valid(text.get(start..start + length)?) {
                return None;
            }
            let continues = |byte: &&u8| is_token_byte(byte) || b"./".contains(byte);
            end = start + text[start..].iter().take_while(continues).count();
            Some((what, start..end))
        })
    });
    private_keys(text).map(|at| ("a private key", at)).chain(tokens)
}

/// The passwords in `scheme://user:password@host`, and credentials in the style of HTTP's
/// `Authorization`: after `Bearer`, or as a JSON Web Token.
pub(super) fn logins(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let logins = memmem::find_iter(text, "://").filter_map(|at| {
        let start = at + 3;
        let length = text[start..].iter().take_while(|byte| !b"/ \t\r\n\"'".contains(byte)).count();
        let end = start + memchr::memrchr(b'@', &text[start..start + length])?;
        match memchr::memchr(b':', &text[start..end]) {
            Some(colon) if colon < MIN_TOKEN_AS_USER => Some(start + colon + 1..end),
            _ => (end - start >= MIN_TOKEN_AS_USER).then_some(start..end),
        }
    });
    let words = [("Bearer ", 7, 16), ("Basic ", 6, 16), ("eyJ", 0, 60)];
    let words = words.into_iter().flat_map(move |(prefix, skip, length)| {
        let mut end = 0;
        memmem::find_iter(text, prefix).filter_map(move |at| {
            if at < end {
                return None;
            }
            let start = at + skip;
            let continues = |byte: &&u8| is_token_byte(byte) || b"./+=".contains(byte);
            end = start + text[start..].iter().take_while(continues).count();
            (end - start >= length).then_some(start..end)
        })
    });
    logins.chain(words)
}

/// A header that ends its line, or its line within a JSON string, has a key after it.
fn private_keys(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    KEY_HEADERS.into_iter().flat_map(move |header| {
        memmem::find_iter(text, header).filter_map(move |at| {
            let start = at + header.len();
            let rest = &text[start..];
            if !matches!(rest, [b'\r' | b'\n', ..] | [b'\\', b'n', b'A'..=b'z', ..]) {
                return None;
            }
            let line = text[..at].rsplit(|byte| *byte == b'-').next().unwrap_or_default();
            let length = memmem::find(rest, b"-----").unwrap_or(rest.len());
            Some(start..if line.starts_with(b"END") { start } else { start + length })
        })
    })
}

fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}
