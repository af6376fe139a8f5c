//! Finds `name=value` and `name: value` anywhere in a text, whatever its syntax: dotenv and INI
//! files, JSON, YAML, options, connection strings and the queries of URLs.

use std::ops::Range;

/// Longer names and values are cut here, which keeps the search linear.
const MAX_NAME: usize = 128;
const MAX_VALUE: usize = 512;

/// Each name, and where its value is, without quotes.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    memchr::memchr2_iter(b'=', b':', text).filter_map(|at| {
        let before = &text[at.saturating_sub(MAX_NAME)..at];
        let after = &text[at + 1..text.len().min(at + 1 + MAX_VALUE)];
        let is_quoted = before.last().is_some_and(is_quote);
        // Any other colon separates the entries of a list, such as `PATH`.
        if text[at] == b':' && !is_quoted && !after.starts_with(b" ") {
            return None;
        }
        let is_spaced = text[at] == b':' || before.last().is_some_and(is_blank);
        let gap =
            if is_spaced { after.iter().take_while(|byte| is_blank(byte)).count() } else { 0 };
        let name = last_name(before);
        let value = first_value(&after[gap..]);
        let start = at + 1 + gap;
        (!name.is_empty() && !value.is_empty())
            .then(|| (name, start + value.start..start + value.end))
    })
}

fn last_name(text: &[u8]) -> &[u8] {
    let gap = text.iter().rev().take_while(|byte| is_blank(byte) || is_quote(byte)).count();
    let mut parts = text[..text.len() - gap]
        .rsplit(|byte| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte));
    parts.next().unwrap_or_default()
}

fn first_value(text: &[u8]) -> Range<usize> {
    let until = |start: usize, ends: &[u8]| {
        start..start + text[start..].iter().take_while(|byte| !ends.contains(byte)).count()
    };
    match *text {
        [quote @ (b'"' | b'\''), ..] => until(1, &[quote, b'\r', b'\n']),
        [b'\\', quote @ b'"', ..] => until(2, &[quote, b'\\', b'\r', b'\n']),
        [b'=' | b'~' | b'(' | b'[' | b'{', ..] => 0..0,
        _ => until(0, b" \t\r\n;&\"'"),
    }
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_quote(byte: &u8) -> bool {
    matches!(byte, b'"' | b'\'')
}
