//! The proxy's HTTP side: CONNECT, and plain requests in absolute form.
//!
//! A plain request gets a connection of its own, and is written out afresh with its own framing.
//! Otherwise a second request, to another host, could ride behind it to the host's proxy.

use std::io::{self, BufRead, BufWriter, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use httparse::{EMPTY_HEADER, Header, Status};
use ureq::http::Uri;

use super::connection::Connection;
use super::head::{self, MAX_HEADERS, invalid};
use super::route::{Failure, Network, Protocol, Reader};
use super::{BUFFER, Target};
use crate::decide::monitor::gate::host::may_be_echoed;

/// Headers that concern one connection and are not passed on.
const HOP_BY_HOP: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"];

pub fn serve(network: &Network, connection: &Connection, mut input: Reader) -> Result<(), Failure> {
    let head = head::read(&mut input).map_err(Failure::Malformed)?;
    let request = Request::parse(&head).map_err(Failure::Malformed)?;
    if request.method == "CONNECT" {
        let route = network.open(connection, request.target, Protocol::Tunnel)?;
        if (&connection.client).write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").is_ok() {
            route.tunnel(input);
        }
        return Ok(());
    }
    let route = network.open(connection, request.target.clone(), Protocol::PlainHttp)?;
    let echoes = may_be_echoed(request.method, request.headers.iter().map(|header| header.name));
    if echoes && route.proxy_headers().is_some_and(|login| !login.is_empty()) {
        return Err(Failure::Malformed(invalid(
            "TRACE and Max-Forwards are not passed to the host's proxy",
        )));
    }
    let head = request.head(route.proxy_headers());
    let upload = |output: &mut dyn Write| {
        output.write_all(&head)?;
        match request.body {
            Body::Length(length) => copy_exactly(&mut input, output, length)?,
            Body::Chunked => copy_chunks(&mut input, output)?,
        }
        // Anything further is a request that the client must repeat on a new connection.
        io::copy(&mut input, &mut io::sink()).map(drop)
    };
    route.relay(upload, copy_response);
    Ok(())
}

/// Tells the client why it got no connection.
pub fn report(mut client: &TcpStream, failure: &Failure) -> io::Result<()> {
    let status = match failure {
        Failure::Refused(_) => "403 Forbidden",
        Failure::Malformed(_) => "400 Bad Request",
        Failure::Unreachable(..) => "502 Bad Gateway",
        Failure::TooManyConnections => "503 Service Unavailable",
    };
    // Most clients drop the body of an answer to CONNECT, but some show its first line.
    let summary = failure.to_string().replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
    let body = format!("{failure}\n");
    let response = format!(
        "HTTP/1.1 {status} ({summary})\r\nContent-Type: text/plain; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    client.write_all(response.as_bytes())?;
    // Closing with the request unread would reset the connection and lose the answer.
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(Duration::from_secs(5)))?;
    io::copy(&mut client.take(64 << 20), &mut io::sink()).map(drop)
}

#[derive(Clone, Copy)]
enum Body {
    Length(u64),
    Chunked,
}

struct Request<'h> {
    method: &'h str,
    target: Target,
    uri: Uri,
    version: u8,
    headers: Vec<Header<'h>>,
    body: Body,
}

impl<'h> Request<'h> {
    fn parse(head: &'h [u8]) -> io::Result<Self> {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head).map_err(invalid)?;
        let (Some(method), Some(uri), Some(version)) = (parsed.method, parsed.path, parsed.version)
        else {
            return Err(invalid("the request line is incomplete"));
        };
        let uri: Uri = uri.parse().map_err(invalid)?;
        let port = match (method, uri.scheme_str()) {
            ("CONNECT", None) => uri.port_u16(),
            (_, Some("http")) => uri.port_u16().or(Some(80)),
            _ => None,
        };
        let (Some(host), Some(port)) = (uri.host(), port) else {
            return Err(invalid("this is a proxy: ask for an http:// URL, or CONNECT HOST:PORT"));
        };
        let target = Target::new(host, port).map_err(invalid)?;
        let headers = parsed.headers.to_vec();
        Ok(Self { method, target, uri, version, body: framing(&headers)?, headers })
    }

    /// The head to send on: to the host itself, or with `proxy_headers` to the host's proxy.
    fn head(&self, proxy_headers: Option<&str>) -> Vec<u8> {
        let Self { method, uri, version, .. } = self;
        let authority = self.target.to_string();
        let host = authority.strip_suffix(":80").unwrap_or(&authority);
        let origin = proxy_headers.map(|_| format!("http://{host}")).unwrap_or_default();
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let (path, extra) = (uri.path(), proxy_headers.unwrap_or_default());
        let start =
            format!("{method} {origin}{path}{query} HTTP/1.{version}\r\nHost: {host}\r\n{extra}");
        closing_head(start.as_bytes(), self.headers.iter().filter(|header| !is(header, "host")))
    }
}

fn is(header: &Header, name: &str) -> bool {
    header.name.eq_ignore_ascii_case(name)
}

/// Accepts only framing that every recipient reads the same way.
fn framing(headers: &[Header]) -> io::Result<Body> {
    let frames = |header: &&Header| is(header, "content-length") || is(header, "transfer-encoding");
    let body = match headers.iter().filter(frames).collect::<Vec<_>>()[..] {
        [] => Some(Body::Length(0)),
        [only] if is(only, "transfer-encoding") => {
            only.value.eq_ignore_ascii_case(b"chunked").then_some(Body::Chunked)
        }
        [only] if only.value.iter().all(u8::is_ascii_digit) => {
            String::from_utf8_lossy(only.value).parse().ok().map(Body::Length)
        }
        _ => None,
    };
    body.ok_or_else(|| invalid("give one Content-Length, or Transfer-Encoding: chunked"))
}

/// A head that ends its connection.
fn closing_head<'h>(start: &[u8], headers: impl Iterator<Item = &'h Header<'h>>) -> Vec<u8> {
    let mut head = start.to_vec();
    for header in headers.filter(|header| !HOP_BY_HOP.iter().any(|name| is(header, name))) {
        head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    head.extend(b"Connection: close\r\n\r\n");
    head
}

fn copy_exactly(input: &mut impl BufRead, output: &mut dyn Write, length: u64) -> io::Result<()> {
    let mut rest = input.take(length);
    while rest.limit() > 0 {
        let bytes = rest.fill_buf()?;
        let count = bytes.len();
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        output.write_all(bytes)?;
        rest.consume(count);
    }
    Ok(())
}

/// Copies a chunked body, less its extensions and trailers.
fn copy_chunks(input: &mut impl BufRead, output: &mut dyn Write) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER, output);
    loop {
        let mut line = Vec::new();
        head::read_line(input, &mut line)?;
        let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(invalid("bad chunk size"));
        };
        write!(output, "{size:x}\r\n")?;
        copy_exactly(input, &mut output, size)?;
        head::read(input)?;
        output.write_all(b"\r\n")?;
        output.flush()?;
        if size == 0 {
            return Ok(());
        }
    }
}

/// Copies a response, telling the client not to use the connection again.
fn copy_response(input: &mut Reader, output: &mut dyn Write) -> io::Result<()> {
    let mut head = head::read(input)?;
    while head::status(&head)? < 200 {
        output.write_all(&head)?;
        head = head::read(input)?;
    }
    let start = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    match httparse::parse_headers(&head[start.len()..], &mut headers) {
        Ok(Status::Complete((_, headers))) => {
            output.write_all(&closing_head(start, headers.iter()))?;
        }
        // The client may be more forgiving, and nothing depends on the answer's form.
        _ => output.write_all(&head)?,
    }
    io::copy(input, output).map(drop)
}
