//! File names as text. An agent chooses them, so they never reach a terminal or a log raw.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// One printable line that stands for exactly one byte string.
///
/// A backslash, control characters and invisible formatting characters are written as Rust escapes,
/// and bytes that are not UTF-8 as `\xNN`.
pub fn printable(name: impl AsRef<OsStr>) -> String {
    let is_plain = |text: &&str| text.bytes().all(|byte| matches!(byte, b' '..=b'[' | b']'..=b'~'));
    if let Some(plain) = name.as_ref().to_str().filter(is_plain) {
        return plain.to_owned();
    }
    let mut text = String::new();
    for chunk in name.as_ref().as_bytes().utf8_chunks() {
        for part in chunk.valid().split_inclusive(['"', '\'']) {
            let unquoted = part.trim_end_matches(['"', '\'']);
            text.extend(unquoted.escape_debug());
            text.push_str(&part[unquoted.len()..]);
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_unchanged() {
        assert_eq!(printable("/a/Müller's \"契約\".txt"), "/a/Müller's \"契約\".txt");
    }

    #[test]
    fn anything_a_terminal_would_act_on_is_escaped() {
        let name = OsStr::from_bytes(b"a\n\t\x1b[2J\xff\\\xe2\x80\xae");
        assert_eq!(printable(name), r"a\n\t\u{1b}[2J\xff\\\u{202e}");
    }
}
