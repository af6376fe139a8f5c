//! Reading the head of an HTTP/1 message, and no further.

use std::io::{self, BufRead, Read};

pub const MAX_HEADERS: usize = 256;
const MAX_HEAD: u64 = 64 << 10;

pub fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// Adds one line to `text`, and gives its length without the line end.
pub fn read_line(input: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<usize> {
    let start = text.len();
    input.take(MAX_HEAD.saturating_sub(start as u64)).read_until(b'\n', text)?;
    match &text[start..] {
        [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] => Ok(line.len()),
        _ if text.len() as u64 >= MAX_HEAD => Err(invalid("the HTTP head is over 64 KiB")),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Everything up to and including the first empty line.
pub fn read(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while read_line(input, &mut head)? > 0 {}
    Ok(head)
}

/// The status code in the head of a response.
pub fn status(head: &[u8]) -> io::Result<u16> {
    let code = head.split(u8::is_ascii_whitespace).nth(1).filter(|_| head.starts_with(b"HTTP/"));
    code.and_then(|code| str::from_utf8(code).ok()?.parse().ok())
        .ok_or_else(|| invalid("the answer is not HTTP"))
}
