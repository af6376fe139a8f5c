//! Serving HTTP/1 to a run.

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::decide::monitor::gate::request;
use crate::decide::policy::HostKind;
use crate::enforce::gate::net::connection::Connection;
use crate::enforce::gate::net::failure::Failure;
use crate::enforce::gate::net::runtime::within;

pub type Body = BoxBody<Bytes, hyper::Error>;

pub const MAX_HEAD: usize = 64 << 10;
pub const MAX_HEADERS: usize = 256;
/// It also ends a connection that is idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a refusal waits for the client's request. In some protocols the server sends first.
const REFUSAL_DELAY: Duration = Duration::from_secs(2);
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LINGER_BYTES: u64 = 256 << 20;

/// Headers that concern one connection, beside those that `Connection` names.
const HOP_BY_HOP: [&str; 10] = [
    "alt-svc",
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let named = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    let named = Vec::from_iter(named.flat_map(|name| HeaderName::from_bytes(name.trim_ascii())));
    for name in named.into_iter().chain(HOP_BY_HOP.map(HeaderName::from_static)) {
        headers.remove(name);
    }
}

pub fn head_timeout(connection: &Connection) -> Duration {
    if connection.is_over_limit { REFUSAL_DELAY } else { HEAD_TIMEOUT }
}

pub fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

/// The answer that tells a client of a host of this kind what went wrong.
pub fn explain(kind: HostKind, failure: &Failure) -> Response<Body> {
    let (status, message) = (failure.status(), failure.to_string());
    let mut response = request::error(kind, status, &message).map(whole);
    // Many clients drop the body of an error, but show its first line.
    let summary = message.replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
    let reason = format!("{} ({summary})", status.canonical_reason().unwrap_or_default());
    if let Ok(reason) = ReasonPhrase::try_from(reason) {
        response.extensions_mut().insert(reason);
    }
    response
}

/// Answers each request on `stream`, which leads to the connection's client. After a successful
/// CONNECT it returns, and leaves what the client has sent since in the client's socket.
pub async fn serve<F>(
    connection: &Connection,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    kind: HostKind,
    answer: impl Fn(Request<Incoming>) -> F + Copy,
    is_tunnel: impl FnOnce() -> bool,
) -> io::Result<()>
where
    F: Future<Output = Result<Response<Body>, Failure>> + Send,
{
    let service = service_fn(|request| {
        let answer = answer(request);
        Box::pin(async move {
            let mut response = match answer.await {
                Ok(response) => response,
                Err(Failure::Stale) => return Err(Failure::Stale),
                Err(failure) => explain(kind, &failure),
            };
            if connection.is_over_limit {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response)
        })
    });
    let mut served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(head_timeout(connection))
        .max_header_size(MAX_HEAD)
        .max_headers(MAX_HEADERS)
        // A client that hangs up on a model must stop it, and one that has only finished sending a
        // plain request must get its answer. TCP does not tell the two apart.
        .half_close(kind == HostKind::Any)
        .preserve_header_case(true)
        .title_case_headers(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    let ended = std::future::poll_fn(|context| served.poll_without_shutdown(context)).await;
    let parts = served.into_parts();
    match ended {
        Ok(()) if is_tunnel() => connection.client.put_back(parts.read_buf),
        // An answer that broke off must not look whole.
        Err(error) if error.is_user() => {
            connection.client.abort();
            return Err(describe(&error));
        }
        _ => linger(connection, parts.io.into_inner()).await?,
    }
    Ok(())
}

/// Closing with a request unread would reset the connection, and lose the answer.
async fn linger(connection: &Connection, mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut rest = connection.client.clone().take(MAX_LINGER_BYTES);
    within(LINGER_TIMEOUT, async {
        stream.shutdown().await?;
        tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map(drop)
    })
    .await
}

/// Tells a client that may not speak HTTP why it got no connection.
pub async fn report(connection: &Connection, failure: &Failure) -> io::Result<()> {
    // HTTP clients take an answer that comes before their request for a broken connection.
    within(REFUSAL_DELAY, connection.client.peek()).await.ok();
    let body = format!("{failure}\n");
    let (status, length) = (failure.status(), body.len());
    let text =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
    let mut client = connection.client.clone();
    client.write_all(text.as_bytes()).await?;
    linger(connection, client).await
}

/// hyper's own message leaves out the cause.
pub fn describe(error: &hyper::Error) -> io::Error {
    io::Error::other(
        error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
    )
}
