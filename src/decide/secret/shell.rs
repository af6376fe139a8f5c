//! Splits one line of sh, bash, zsh, csh or fish into commands and words.
//!
//! Each line is read afresh, so a construct that is not understood, such as a here-document, cannot
//! hide the lines after it. A line goes on past its end inside quotes or after a backslash.

use std::ops::Range;

/// How far one line may reach. A private key in quotes is a few KiB.
const MAX_LINE: usize = 32 << 10;

/// Words that may stand before a command.
const KEYWORDS: &[&str] = &[
    "if",
    "then",
    "else",
    "elif",
    "while",
    "until",
    "do",
    "!",
    "and",
    "or",
    "not",
    "begin",
    "builtin",
    "command",
    "exec",
    "eval",
    "launchctl",
    "tmux",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// sh and its kin. csh is close enough.
    Sh,
    Fish,
}

impl Syntax {
    pub fn of(path: &std::path::Path) -> Self {
        if path.extension().is_some_and(|end| end == "fish") { Self::Fish } else { Self::Sh }
    }
}

#[derive(Debug, Default)]
pub struct Word {
    pub at: Range<usize>,
    /// Without its quotes and backslashes.
    pub text: Vec<u8>,
    /// Where in `text` the shell would put a variable's value or a command's output.
    pub expansions: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Line {
    /// Each without the keywords before it, and not empty.
    pub commands: Vec<Vec<Word>>,
    /// From the `#` to the end of the line.
    pub comment: Option<Range<usize>>,
}

/// Where each line of the text starts.
pub fn line_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let first = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    std::iter::once(first).chain(memchr::memchr_iter(b'\n', text).map(|end| end + 1))
}

/// Reads the line that starts at `start`.
pub fn line(text: &[u8], start: usize, syntax: Syntax) -> Line {
    let mut lexer = Lexer { text: &text[..text.len().min(start + MAX_LINE)], at: start, syntax };
    let (mut line, mut command) = (Line::default(), Vec::new());
    loop {
        let mut ends_command = true;
        match lexer.rest() {
            [] | [b'\n', ..] => break,
            [b'#', rest @ ..] => {
                let length = rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count();
                line.comment = Some(lexer.at..lexer.at + 1 + length);
                break;
            }
            [b' ' | b'\t' | b'\r', ..] => (lexer.at, ends_command) = (lexer.at + 1, false),
            [b'\\', b'\n', ..] => (lexer.at, ends_command) = (lexer.at + 2, false),
            [b'\\', b'\r', b'\n', ..] => (lexer.at, ends_command) = (lexer.at + 3, false),
            [b';' | b'&' | b'|' | b')', ..] => lexer.at += 1,
            [b'(', ..] if syntax == Syntax::Sh => lexer.at += 1,
            _ => {
                let word = lexer.word();
                let is_keyword = KEYWORDS.iter().any(|keyword| word.text == keyword.as_bytes());
                ends_command = matches!(&text[word.at.clone()], b"{" | b"}");
                if !(ends_command || (is_keyword && command.is_empty())) {
                    command.push(word);
                }
            }
        }
        if ends_command && !command.is_empty() {
            line.commands.push(std::mem::take(&mut command));
        }
    }
    line.commands.extend((!command.is_empty()).then_some(command));
    line
}

struct Lexer<'t> {
    text: &'t [u8],
    at: usize,
    syntax: Syntax,
}

impl<'t> Lexer<'t> {
    fn rest(&self) -> &'t [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// A quote or bracket that never closes ends the word before it, and the line.
    fn word(&mut self) -> Word {
        let mut word = Word { at: self.at..self.at, ..Word::default() };
        // What closes each open quote and bracket. A `$` stands for the quote of `$'...'`.
        let mut open = Vec::new();
        let mut whole = 0;
        while self.step(&mut word, &mut open) {
            if open.is_empty() {
                (word.at.end, whole) = (self.at, word.text.len());
            }
        }
        word.text.truncate(whole);
        word
    }

    /// Takes the next character, or the next two that belong together. False at the word's end.
    fn step(&mut self, word: &mut Word, open: &mut Vec<u8>) -> bool {
        let (rest, inner, is_fish) =
            (self.rest(), open.last().copied(), self.syntax == Syntax::Fish);
        let (taken, kept): (usize, &[u8]) = match (inner, rest) {
            (_, []) | (None, [b' ' | b'\t' | b'\r' | b'\n' | b';' | b'&' | b'|' | b')', ..]) => {
                return false;
            }
            (Some(b'\''), [b'\\', b'\'' | b'\\', ..]) if is_fish => (2, &rest[1..2]),
            (Some(b'$'), [b'\\', _, ..]) => (2, &rest[..2]),
            (Some(b'\'' | b'$'), [b'\'', ..]) => {
                open.pop();
                (1, b"")
            }
            (Some(b'\'' | b'$'), _) => (1, &rest[..1]),
            (_, [b'\\', b'\n', ..]) => (2, b""),
            (_, [b'\\', b'\r', b'\n', ..]) => (3, b""),
            (_, [b'\\', _, ..]) => (2, &rest[1..2]),
            (Some(closer), [byte, ..]) if closer == *byte => {
                open.pop();
                (1, if closer == b'"' { b"" } else { &rest[..1] })
            }
            (_, [b'$', bracket @ (b'(' | b'{'), ..]) => {
                word.expansions.push(word.text.len());
                open.push(if *bracket == b'(' { b')' } else { b'}' });
                (2, &rest[..2])
            }
            (_, [b'$', b'\'', ..]) if inner != Some(b'"') && !is_fish => {
                open.push(b'$');
                (2, b"")
            }
            (_, [byte @ (b'$' | b'`'), ..]) if *byte == b'$' || !is_fish => {
                word.expansions.push(word.text.len());
                open.extend((*byte == b'`').then_some(b'`'));
                (1, &rest[..1])
            }
            (Some(b'"'), _) => (1, &rest[..1]),
            (_, [quote @ (b'"' | b'\''), ..]) => {
                open.push(*quote);
                (1, b"")
            }
            (_, [b'(', ..]) => {
                word.expansions.extend(is_fish.then_some(word.text.len()));
                open.push(b')');
                (1, &rest[..1])
            }
            _ => (1, &rest[..1]),
        };
        word.text.extend(kept);
        self.at += taken;
        true
    }
}

impl Word {
    /// The name and where the value starts, if the word is `NAME=...` or `NAME+=...`.
    pub fn assignment(&self) -> Option<(&[u8], usize)> {
        let equals = memchr::memchr(b'=', &self.text)?;
        let name = self.text[..equals].strip_suffix(b"+").unwrap_or(&self.text[..equals]);
        is_name(name).then_some((name, equals + 1))
    }
}

pub fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}
