//! Puts the tests of names, values and formats together.

use std::ops::Range;

use super::{name, pairs, token, value};

/// Whether a variable looks like a secret, by its name or by its value.
pub fn is_secret_variable(name: &[u8], value: &[u8]) -> bool {
    (name::is_secret(name) && !value::is_setting(value))
        || (value::is_random(value) && !name::is_descriptive(name))
        || (name::is_address(name) && value::starts_with_login(value))
        || spelled_out(value, |_, _| true).next().is_some()
}

/// Whether a shell, dotenv or other settings file shows a credential: a key, a token, a URL with
/// a password, or a value under a secret's name. Placeholders such as `changeme` do not count.
pub fn shows_credential(text: &[u8]) -> bool {
    spelled_out(text, |_, _| false).next().is_some()
        || pairs::find(text).any(|(name, at)| {
            !value::is_placeholder(&text[at.clone()]) && is_secret_variable(name, &text[at])
        })
}

/// Where a script spells out a credential. In code, `token = x` is a comparison and `key: x` a message.
pub(super) fn in_code(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    spelled_out(text, move |name, at| {
        let is_header = name.contains(&b'-') && !name.starts_with(b"-");
        let before = text[..at.start].iter().rev().find(|byte| !b"\"'\\".contains(byte));
        let is_code = name::is_bare_key(name) || at.len() < 4 || text[at.start] == b'$';
        (before == Some(&b'=') || is_header) && !is_code
    })
}

/// Where the text has a key, a token, a login, or a pair with a secret's name that `counts`.
/// The ranges may overlap, and are in no order.
fn spelled_out(
    text: &[u8],
    counts: impl Fn(&[u8], &Range<usize>) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let named = pairs::find(text).filter(move |(name, at)| {
        let value = &text[at.clone()];
        // `LS_COLORS` has pairs such as `*.key=01;31:`.
        let first = value.split(|byte| *byte == b':').next().unwrap_or_default();
        let is_colour = matches!(first, [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9']);
        counts(name, at) && !is_colour && name::is_secret(name) && !value::is_setting(value)
    });
    let found = named.map(|(_, at)| at).chain(token::logins(text));
    let found = found.filter(|at| !value::is_placeholder(&text[at.clone()]));
    token::find(text).map(|(_, at)| at).chain(found)
}
