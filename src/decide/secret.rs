//! The one test for "looks like a secret", for variables, start-up files, settings, git's history and `check`.
//!
//! Every function takes bytes, and time that grows linearly with their number.

mod credentials;
mod mask;
mod name;
mod pairs;
mod settings;
pub mod shell;
mod tables;
#[cfg(test)]
mod tests;
mod token;
mod tokens;
mod value;

pub use credentials::{is_secret_variable, shows_credential};
pub use mask::{Listed, mask};
pub use settings::mask_fields;
pub use tables::withhold;

/// Whether `value` holds a copy of a secret. One that could be an ordinary word does not count, nor
/// does a part of a path: the password may be `postgres`, or the user's name.
pub fn holds_copy(value: &[u8], secret: &[u8]) -> bool {
    let is_word = secret.len() < 16 && secret.iter().all(u8::is_ascii_lowercase);
    secret.len() >= 6
        && !is_word
        && !value.starts_with(b"/")
        && memchr::memmem::find(value, secret).is_some()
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
