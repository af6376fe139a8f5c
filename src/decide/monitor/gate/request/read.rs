//! What a host of kind `read` may be sent: a URL to fetch, and nothing else.

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{Method, Request};

use super::{Asked, Outgoing, Ruling};

/// The headers that choose a form or a part of the page.
const HEADERS: [HeaderName; 8] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::IF_RANGE,
    header::RANGE,
    header::USER_AGENT,
];

pub fn judge(Asked { request, .. }: Asked) -> Ruling {
    if ![Method::GET, Method::HEAD].contains(request.method()) || !request.body().is_empty() {
        return Ruling::refuse("a host of kind `read` takes only GET and HEAD, with no body");
    }
    let mut sent = Request::new(Bytes::new());
    (*sent.method_mut(), *sent.uri_mut()) = (request.method().clone(), request.uri().clone());
    for name in HEADERS {
        if let Some(value) = request.headers().get(&name) {
            sent.headers_mut().insert(name, value.clone());
        }
    }
    Ruling::Send(Box::new(Outgoing::new(sent)))
}
