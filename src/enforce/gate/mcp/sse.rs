//! Reading server-sent events, and remembering how to resume them.

use std::io::{self, BufRead};
use std::time::Duration;

use super::message::{MAX_MESSAGE, TOO_LARGE, read_line};

/// One stream of events, which may arrive over several connections in turn.
#[derive(Default)]
pub struct EventStream {
    /// The id of the last complete event, for the `Last-Event-ID` header.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants the gate to wait before it connects again.
    pub retry: Option<Duration>,
}

impl EventStream {
    /// The data of the next event that has any. An event that the input ends in is discarded.
    pub fn next(&mut self, input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
        let (mut data, mut id) = (Vec::new(), self.last_id.clone());
        while let Some(line) = read_line(input, &mut Vec::new())?.filter(|it| it.ends_with(b"\n")) {
            let mut parts = line.splitn(2, |&byte| byte == b':').map(<[u8]>::trim_ascii);
            match (parts.next().unwrap_or_default(), parts.next()) {
                (b"data", Some(more)) if data.len() + more.len() > MAX_MESSAGE => {
                    return Err(io::Error::new(io::ErrorKind::FileTooLarge, TOO_LARGE));
                }
                (b"data", Some(more @ [_, ..])) => {
                    data.extend_from_slice(more);
                    data.push(b'\n');
                }
                (b"id", value) => id = value.filter(|it| !it.is_empty()).map(<[u8]>::to_vec),
                (b"retry", Some(value)) => {
                    let milliseconds = str::from_utf8(value).ok().and_then(|it| it.parse().ok());
                    self.retry = milliseconds.map(Duration::from_millis).or(self.retry);
                }
                (b"", None) => {
                    self.last_id.clone_from(&id);
                    if !data.is_empty() {
                        return Ok(Some(data));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complete_event_moves_the_point_of_resumption() {
        let text = "id: 1\ndata:\n\n: comment\nretry: 20\ndata: a\r\ndata:b\r\nid: 2\r\n\r\nid: 3\ndata: c\n";
        let (mut stream, mut input) = (EventStream::default(), text.as_bytes());
        assert_eq!(stream.next(&mut input).unwrap().unwrap(), b"a\nb\n");
        assert_eq!(stream.next(&mut input).unwrap(), None);
        assert_eq!(stream.last_id.unwrap(), b"2");
        assert_eq!(stream.retry, Some(Duration::from_millis(20)));
    }
}
