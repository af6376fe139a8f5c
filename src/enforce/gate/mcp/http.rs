//! A server given by `url`: streamable HTTP, or else the older HTTP with server-sent events.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::link::{Event, Events, Link, Queue, backed_up};
use super::message::{MAX_MESSAGE, TOO_LARGE, read_line};
use crate::enforce::gate::net::Target;
use crate::enforce::gate::spawn;

const PATIENCE: Duration = Duration::from_secs(30);
/// A blocked read cannot be interrupted, so no exchange for one request outlasts this.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
const MAX_EXCHANGES: usize = 1024;
const EVENT_STREAM: &str = "text/event-stream";

pub struct Http {
    remote: Arc<Remote>,
    queue: Queue,
}

struct Remote {
    agent: Agent,
    url: Uri,
    events: Events,
    session: OnceLock<String>,
    version: OnceLock<String>,
    /// Where to post, if the server speaks the older transport.
    endpoint: OnceLock<Uri>,
    closed: AtomicBool,
}

impl Http {
    pub fn start(url: &str, events: Events) -> io::Result<Self> {
        let url: Uri = url.parse().map_err(|_| io::Error::other("its `url` is not a URL"))?;
        let remote = Arc::new(Remote {
            agent: agent(&url),
            url,
            events,
            session: OnceLock::new(),
            version: OnceLock::new(),
            endpoint: OnceLock::new(),
            closed: AtomicBool::new(false),
        });
        let shared = remote.clone();
        let queue = Queue::start(move |line, request| shared.dispatch(line, request))?;
        Ok(Self { remote, queue })
    }
}

fn agent(url: &Uri) -> Agent {
    let roots = match url.scheme_str() {
        Some("https") => rustls_native_certs::load_native_certs().certs,
        _ => Vec::new(),
    };
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    #[allow(deprecated, reason = "for lack of post-quantum key exchange, which needs aws-lc")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&roots));
    let is_local = Target::new(url.host().unwrap_or_default(), 0).is_ok_and(|it| it.is_loopback());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        // The level belongs to this URL, not to wherever it points.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("taintfs/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(PATIENCE));
    config.build().new_agent()
}

impl Link for Http {
    fn send(&self, line: Vec<u8>, request: Option<u64>) -> io::Result<()> {
        self.queue.push(line, request)
    }

    fn agreed(&self, version: &str) {
        self.remote.version.get_or_init(|| version.to_owned());
        if self.remote.endpoint.get().is_none() {
            // For what the server says unasked. It is free to offer no such stream.
            let remote = self.remote.clone();
            let listen = move || drop(remote.subscribe().and_then(|stream| remote.read(stream)));
            spawn("gate-mcp-events", listen).ok();
        }
    }

    fn close(&self) {
        let remote = &self.remote;
        if !remote.closed.swap(true, Ordering::Relaxed) && remote.session.get().is_some() {
            let request = remote.in_session(remote.agent.delete(&remote.url));
            request.config().timeout_global(Some(Duration::from_secs(2))).build().call().ok();
        }
    }
}

impl Remote {
    /// Requests run side by side. Other messages go in order, ahead of what follows them.
    fn dispatch(self: &Arc<Self>, line: Vec<u8>, request: Option<u64>) {
        let Some(id) = request else {
            if let Err(error) = self.post(&line, PATIENCE) {
                log::debug!("a notification was not delivered: {error}");
            }
            return;
        };
        let remote = self.clone();
        let lost =
            move |remote: &Self, why: io::Error| (remote.events)(Event::Lost(id, why.to_string()));
        let started = if Arc::strong_count(self) > MAX_EXCHANGES {
            Err(backed_up())
        } else {
            spawn("gate-mcp-call", move || {
                remote.call(&line).unwrap_or_else(|why| lost(&remote, why))
            })
        };
        started.unwrap_or_else(|why| lost(self, why));
    }

    /// `Ok` when the answer will come by another stream. An error after the answer is ignored.
    fn call(self: &Arc<Self>, line: &[u8]) -> io::Result<()> {
        let response = self.post(line, LONGEST_CALL)?;
        let is_handshake = self.version.get().is_none() && self.endpoint.get().is_none();
        match response.status().as_u16() {
            200..=299 if self.endpoint.get().is_some() => Ok(()),
            202 => Ok(()),
            200..=299 => {
                let session = response.headers().get("mcp-session-id");
                if let Some(session) = session.and_then(|session| session.to_str().ok()) {
                    self.session.get_or_init(|| session.to_owned());
                }
                self.read(response)?;
                Err(io::Error::other("it ended its response without an answer"))
            }
            status @ (400 | 404 | 405) if is_handshake => {
                self.use_older_transport().map_err(|_| http_error(status))?;
                self.call(line)
            }
            404 if self.session.get().is_some() => {
                (self.events)(Event::Ended("it ended the session".into()));
                Ok(())
            }
            status => Err(http_error(status)),
        }
    }

    fn use_older_transport(self: &Arc<Self>) -> io::Result<()> {
        let mut stream = BufReader::new(self.subscribe()?.into_body().into_reader());
        let announced =
            String::from_utf8(next_event(&mut stream, &self.closed)?.unwrap_or_default());
        let endpoint = announced.ok().and_then(|text| same_origin(&self.url, text.trim()));
        let endpoint = endpoint.ok_or_else(|| io::Error::other("no usable endpoint"))?;
        self.endpoint.get_or_init(|| endpoint);
        let remote = self.clone();
        spawn("gate-mcp-events", move || {
            let why = remote.read_events(stream).err().map(|error| error.to_string());
            (remote.events)(Event::Ended(why.unwrap_or("it closed its event stream".into())));
        })
    }

    fn post(&self, line: &[u8], limit: Duration) -> io::Result<Response<Body>> {
        if self.closed.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let request = self.in_session(self.agent.post(self.endpoint.get().unwrap_or(&self.url)));
        let request = request.content_type("application/json");
        let request = request.header("Accept", format!("application/json, {EVENT_STREAM}"));
        request.config().timeout_global(Some(limit)).build().send(line).map_err(unreachable)
    }

    fn subscribe(&self) -> io::Result<Response<Body>> {
        let request = self.in_session(self.agent.get(&self.url)).header("Accept", EVENT_STREAM);
        let response = request.call().map_err(unreachable)?;
        match response.body().mime_type() {
            Some(EVENT_STREAM) => Ok(response),
            _ => Err(http_error(response.status().as_u16())),
        }
    }

    fn in_session<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let headers = [("Mcp-Session-Id", &self.session), ("MCP-Protocol-Version", &self.version)];
        let known = headers.into_iter().filter_map(|(name, value)| Some((name, value.get()?)));
        known.fold(request, |request, (name, value)| request.header(name, value))
    }

    fn read(&self, response: Response<Body>) -> io::Result<()> {
        let is_stream = response.body().mime_type() == Some(EVENT_STREAM);
        let body = response.into_body().into_reader();
        if is_stream {
            return self.read_events(BufReader::new(body));
        }
        let mut message = Vec::new();
        if body.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut message)? > MAX_MESSAGE {
            return Err(io::Error::other(TOO_LARGE));
        }
        (self.events)(Event::Message(message));
        Ok(())
    }

    fn read_events(&self, mut stream: impl BufRead) -> io::Result<()> {
        while let Some(data) = next_event(&mut stream, &self.closed)? {
            (self.events)(Event::Message(data));
        }
        Ok(())
    }
}

/// The data of the next server-sent event, which may be empty.
fn next_event(stream: &mut impl BufRead, closed: &AtomicBool) -> io::Result<Option<Vec<u8>>> {
    let mut data = Vec::new();
    while !closed.load(Ordering::Relaxed)
        && let Some(line) = read_line(stream, &mut Vec::new())?
    {
        match line.strip_prefix(b"data:") {
            Some(more) if data.len() + more.len() > MAX_MESSAGE => {
                return Err(io::Error::other(TOO_LARGE));
            }
            Some(more) => data.extend(more),
            None if line.trim_ascii().is_empty() && !data.is_empty() => return Ok(Some(data)),
            None => {}
        }
    }
    Ok(None)
}

/// Resolves `reference` against `base`, unless it leads to another server.
fn same_origin(base: &Uri, reference: &str) -> Option<Uri> {
    let origin = format!("{}://{}", base.scheme()?, base.authority()?);
    let resolved: Uri = match reference.as_bytes().first()? {
        b'/' => format!("{origin}{reference}"),
        b'?' => format!("{origin}{}{reference}", base.path()),
        _ if reference.contains("://") => reference.to_owned(),
        _ => format!("{origin}{}/{reference}", base.path().rsplit_once('/')?.0),
    }
    .parse()
    .ok()?;
    (resolved.scheme() == base.scheme() && resolved.authority() == base.authority())
        .then_some(resolved)
}

fn http_error(status: u16) -> io::Error {
    io::Error::other(format!("it answered with HTTP status {status}"))
}

/// Other errors may quote the URL, which can hold a key, or what the server sent.
fn unreachable(error: ureq::Error) -> io::Error {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Rustls, Timeout, Tls};
    io::Error::other(match error {
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | Tls(_) | Rustls(_) => {
            format!("it cannot be reached ({error})")
        }
        _ => "it cannot be reached by HTTP at its `url`".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_announced_endpoint_must_be_on_the_same_server() {
        let base = "https://a.example/mcp/sse".parse().unwrap();
        let resolved = |reference| same_origin(&base, reference).map(|uri| uri.to_string());
        assert_eq!(resolved("/m?s=1").unwrap(), "https://a.example/m?s=1");
        assert_eq!(resolved("m").unwrap(), "https://a.example/mcp/m");
        assert_eq!(resolved("https://b.example/m"), None);
        assert_eq!(resolved("http://a.example/m"), None);
    }
}
