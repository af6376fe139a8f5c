//! Splits JSON with comments, or TOML, into tokens. It accepts any text, such as a half-written file.

use std::ops::Range;

use memchr::memmem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `{` or `[`
    Open,
    Close,
    /// `:` or `=`
    Assign,
    Comma,
    Dot,
    Word,
    String,
    Comment,
}

pub(super) struct Token {
    pub kind: Kind,
    pub at: Range<usize>,
    /// The same without a string's quotes.
    pub inner: Range<usize>,
}

pub(super) fn tokens(text: &[u8], is_json: bool) -> impl Iterator<Item = Token> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = done + text[done..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let rest = &text[start..];
        let line = || memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
        let (kind, length) = match rest {
            [b'"' | b'\'', ..] => {
                let (inner, length) = string(rest);
                done = start + length;
                let inner = start + inner.start..start + inner.end;
                return Some(Token { kind: Kind::String, at: start..done, inner });
            }
            [b'{' | b'[', ..] => (Kind::Open, 1),
            [b'}' | b']', ..] => (Kind::Close, 1),
            [b':' | b'=', ..] => (Kind::Assign, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'.', ..] => (Kind::Dot, 1),
            [b'#', ..] => (Kind::Comment, line()),
            [b'/', b'/', ..] if is_json => (Kind::Comment, line()),
            [b'/', b'*', inside @ ..] if is_json => {
                (Kind::Comment, memmem::find(inside, b"*/").map_or(rest.len(), |at| at + 4))
            }
            _ => {
                let is_inside = |it: &&u8| it.is_ascii_alphanumeric() || b"-_".contains(it);
                (Kind::Word, rest.iter().take_while(is_inside).count().max(1))
            }
        };
        done = start + length;
        Some(Token { kind, at: start..done, inner: start..done })
    })
}

/// The contents and the length of the string that starts `text`. Without a closing quote it ends with
/// its line, or with the text if it has three quotes.
fn string(text: &[u8]) -> (Range<usize>, usize) {
    let is_long = text.starts_with(b"\"\"\"") || text.starts_with(b"'''");
    let quote = &text[..if is_long { 3 } else { 1 }];
    let mut end = quote.len();
    while let Some(&byte) = text.get(end).filter(|byte| is_long || **byte != b'\n') {
        if text[end..].starts_with(quote) {
            return (quote.len()..end, end + quote.len());
        }
        let is_escape = byte == b'\\' && quote[0] == b'"';
        end = text.len().min(end + 1 + usize::from(is_escape));
    }
    (quote.len()..end, end)
}
