//! Taking the owner's credential out of an answer as it streams.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use memchr::memmem::Finder;

use super::server;

/// The bytes that end an event or a JSON value. Nothing before one is held back.
const BOUNDARIES: &[u8] = b"\n\"}]";

/// Replaces each secret with as many asterisks, so that `Content-Length` stays true.
pub fn redact(response: Response<server::Body>, secrets: &[String]) -> Response<server::Body> {
    if secrets.is_empty() {
        return response;
    }
    let redactor = Redactor::new(secrets);
    let (mut head, body) = response.into_parts();
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        redactor.mask(&mut bytes);
        *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
    }
    // These hold the host's own reason phrase and spelling of header names.
    head.extensions.clear();
    Response::from_parts(head, Redacted { body: Some(body), redactor }.boxed())
}

struct Redactor {
    secrets: Vec<Finder<'static>>,
    boundaries: Vec<u8>,
    /// The end of what has arrived, in which a secret may have begun.
    held: Vec<u8>,
}

impl Redactor {
    fn new(secrets: &[String]) -> Self {
        let is_unused = |byte: &u8| secrets.iter().all(|secret| !secret.as_bytes().contains(byte));
        let boundaries = BOUNDARIES.iter().copied().filter(is_unused).collect();
        let secrets =
            secrets.iter().filter(|it| !it.is_empty()).map(|it| Finder::new(it).into_owned());
        Self { secrets: secrets.collect(), boundaries, held: Vec::new() }
    }

    fn mask(&self, bytes: &mut [u8]) {
        let place = |secret: &Finder| {
            Vec::from_iter(secret.find_iter(bytes).map(|at| at..at + secret.needle().len()))
        };
        for range in Vec::from_iter(self.secrets.iter().flat_map(place)) {
            bytes[range].fill(b'*');
        }
    }

    /// How much is held back does not depend on whether it matches a secret's start. If it did, a
    /// session that has the host repeat its guesses could learn the secret a byte at a time.
    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend_from_slice(bytes);
        self.mask(&mut text);
        let longest =
            self.secrets.iter().map(|secret| secret.needle().len() - 1).max().unwrap_or(0);
        let tail =
            text.iter().rev().take(longest).take_while(|byte| !self.boundaries.contains(byte));
        self.held = text.split_off(text.len() - tail.count());
        text
    }
}

struct Redacted {
    /// `None` once it has ended.
    body: Option<server::Body>,
    redactor: Redactor,
}

impl Body for Redacted {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        while let Some(body) = &mut self.body {
            let text = match ready!(Pin::new(body).poll_frame(context)).transpose()? {
                // Trailers are dropped.
                Some(frame) => self.redactor.push(&frame.into_data().unwrap_or_default()),
                None => {
                    self.body = None;
                    std::mem::take(&mut self.redactor.held)
                }
            };
            if !text.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(text.into()))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_event_passes_whole_and_a_guess_is_held_like_any_text() {
        let pushed = |text: &str| Redactor::new(&["sk-secret".into()]).push(text.as_bytes()).len();
        assert_eq!(pushed("data: sk-sec\n\n"), 14);
        assert_eq!(pushed("a guess: sk-sec"), pushed("a guess: sk-xyz"));
    }

    proptest! {
        #[test]
        fn a_secret_is_masked_wherever_the_chunks_end(text in "(key1|k|e|y|1|\n|\\}){0,30}", size in 1usize..9) {
            let mut redactor = Redactor::new(&["key1".into()]);
            let mut passed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|it| redactor.push(it)).collect();
            passed.extend(redactor.held);
            prop_assert_eq!(String::from_utf8(passed).unwrap(), text.replace("key1", "****"));
        }
    }
}
