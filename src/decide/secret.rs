//! The one test for "looks like a secret", for variables, start-up files, git's history and `check`.
//!
//! Every function takes bytes, and time that grows linearly with their number.

mod name;
mod pairs;
#[cfg(test)]
mod tests;
mod token;
mod value;

/// Whether a variable looks like a secret, by its name or by its value.
pub fn is_secret_variable(name: &[u8], value: &[u8]) -> bool {
    (name::is_secret(name) && !value::is_setting(value))
        || (value::is_random(value) && !name::is_descriptive(name))
        || (name::is_address(name) && value::starts_with_login(value))
        || credentials(value).next().is_some()
}

/// What kind of private key or well-known token the text holds, such as "a GitHub token".
///
/// This is the test for a file of any kind: it goes by formats that nothing else has.
pub fn key_or_token(text: &[u8]) -> Option<&'static str> {
    // Programs hold such strings only in order to parse them.
    if text.starts_with(b"\x7fELF") {
        return None;
    }
    token::find(text).next().map(|(what, _)| what)
}

/// Whether a shell, dotenv or other settings file shows a credential: a key, a token, a URL with
/// a password, or a value under a secret's name. Placeholders such as `changeme` do not count.
pub fn shows_credential(text: &[u8]) -> bool {
    credentials(text).next().is_some()
        || pairs::find(text).any(|(name, at)| {
            !value::is_placeholder(&text[at.clone()]) && is_secret_variable(name, &text[at])
        })
}

/// Where the text spells out a credential. The ranges may overlap, and are in no order.
fn credentials(text: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let named = pairs::find(text).filter(|(name, at)| {
        let value = &text[at.clone()];
        // `LS_COLORS` has pairs such as `*.key=01;31:`.
        let first = value.split(|byte| *byte == b':').next().unwrap_or_default();
        let is_colour = matches!(first, [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9']);
        name::is_secret(name) && !is_colour && !value::is_setting(value)
    });
    let spelled_out = named.map(|(_, at)| at).chain(token::logins(text));
    let spelled_out = spelled_out.filter(|at| !value::is_placeholder(&text[at.clone()]));
    token::find(text).map(|(_, at)| at).chain(spelled_out)
}
