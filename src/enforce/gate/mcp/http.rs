//! A server given by `url`: streamable HTTP, or else the older HTTP with server-sent events.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::link::{Event, Events, Link, Queue, queue_full};
use super::message::{MAX_MESSAGE, Message, TOO_LARGE};
use super::sse::EventStream;
use crate::enforce::gate::net::Target;
use crate::enforce::gate::spawn;

const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
/// A blocked read cannot be interrupted, so no exchange for one request outlasts this.
const CALL_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_EXCHANGES: usize = 1024;
/// The delay before a reconnection, if the server names none, and the least whatever it names.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_FAILED_RESUMPTIONS: u32 = 4;
const SESSION_ENDED: &str = "it ended the session";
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
    /// The requests that the server has neither answered nor been told to cancel. A cancellation
    /// that the monitor refused does not count, or the server could learn of it from what is resumed.
    unanswered: Mutex<HashSet<u64>>,
    closed: Mutex<bool>,
    closing: Condvar,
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
            unanswered: Mutex::default(),
            closed: Mutex::new(false),
            closing: Condvar::new(),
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

    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crate::enforce::gate::crypto())
        .root_certs(RootCerts::new_with_certs(&roots));
    let is_local = Target::new(url.host().unwrap_or_default(), 0).is_ok_and(|it| it.is_loopback());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        // The level belongs to this URL, not to wherever it points.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("taintfs/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(NETWORK_TIMEOUT));
    config.build().new_agent()
}

impl Link for Http {
    fn send(&self, line: Vec<u8>, request: Option<u64>) -> io::Result<()> {
        self.queue.push(line, request)
    }

    fn set_protocol_version(&self, version: &str) {
        self.remote.version.get_or_init(|| version.to_owned());
        if self.remote.endpoint.get().is_none() {
            let remote = self.remote.clone();
            spawn("gate-mcp-events", move || remote.listen()).ok();
        }
    }

    fn close(&self) {
        let remote = &self.remote;
        let was_closed = std::mem::replace(&mut *remote.closed.lock(), true);
        remote.closing.notify_all();
        if !was_closed && remote.session.get().is_some() {
            let request = remote.in_session(remote.agent.delete(&remote.url));
            request.config().timeout_global(Some(Duration::from_secs(2))).build().call().ok();
        }
    }
}

impl Remote {
    /// Requests run in parallel. Other messages go in order, ahead of what follows them.
    fn dispatch(self: &Arc<Self>, line: Vec<u8>, request: Option<u64>) {
        let Some(id) = request else {
            if let Some(id) = cancelled_request(&line) {
                self.unanswered.lock().remove(&id);
            }
            if let Err(error) = self.post(&line, NETWORK_TIMEOUT) {
                log::debug!("a notification was not delivered: {error}");
            }
            return;
        };
        let remote = self.clone();
        let lost =
            move |remote: &Self, why: io::Error| (remote.events)(Event::Lost(id, why.to_string()));
        let started = if Arc::strong_count(self) > MAX_EXCHANGES {
            Err(queue_full())
        } else {
            self.unanswered.lock().insert(id);
            spawn("gate-mcp-call", move || {
                remote.call(id, &line).unwrap_or_else(|why| lost(&remote, why));
                remote.unanswered.lock().remove(&id);
            })
        };
        started.unwrap_or_else(|why| lost(self, why));
    }

    /// `Ok` when the answer will come by another stream. An error after the answer is ignored.
    fn call(self: &Arc<Self>, id: u64, line: &[u8]) -> io::Result<()> {
        let response = self.post(line, CALL_TIMEOUT)?;
        let is_handshake = self.version.get().is_none() && self.endpoint.get().is_none();
        match response.status().as_u16() {
            200..=299 if self.endpoint.get().is_some() => Ok(()),
            202 => Ok(()),
            200..=299 => {
                let session = response.headers().get("mcp-session-id");
                if let Some(session) = session.and_then(|session| session.to_str().ok()) {
                    self.session.get_or_init(|| session.to_owned());
                }
                self.read_response(id, response)?;
                Err(io::Error::other("it ended its response without an answer"))
            }
            status @ (400 | 404 | 405) if is_handshake => {
                self.use_older_transport().map_err(|_| http_error(status))?;
                self.call(id, line)
            }
            404 if self.session.get().is_some() => {
                (self.events)(Event::Ended(SESSION_ENDED.into()));
                Ok(())
            }
            status => Err(http_error(status)),
        }
    }

    fn use_older_transport(self: &Arc<Self>) -> io::Result<()> {
        let mut stream = EventStream::default();
        let mut input = self.subscribe(&stream, None).map_err(|_| io::ErrorKind::Unsupported)?;
        let announced = String::from_utf8(stream.next(&mut input)?.unwrap_or_default());
        let endpoint = announced.ok().and_then(|text| same_origin(&self.url, text.trim()));
        let endpoint = endpoint.ok_or_else(|| io::Error::other("no usable endpoint"))?;
        self.endpoint.get_or_init(|| endpoint);
        let remote = self.clone();
        spawn("gate-mcp-events", move || {
            let why = remote
                .read_events(&mut stream, input, || true)
                .err()
                .map(|error| error.to_string());
            (remote.events)(Event::Ended(why.unwrap_or("it closed its event stream".into())));
        })
    }

    fn post(&self, line: &[u8], limit: Duration) -> io::Result<Response<Body>> {
        if self.is_closed() {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let request = self.in_session(self.agent.post(self.endpoint.get().unwrap_or(&self.url)));
        let request = request.content_type("application/json");
        let request = request.header("Accept", format!("application/json, {EVENT_STREAM}"));
        request.config().timeout_global(Some(limit)).build().send(line).map_err(unreachable)
    }

    /// Opens a stream with a GET request, after the last event of `stream` if it has had one.
    fn subscribe(
        &self,
        stream: &EventStream,
        limit: Option<Duration>,
    ) -> Result<impl BufRead + use<>, NoStream> {
        let mut request = self.in_session(self.agent.get(&self.url)).header("Accept", EVENT_STREAM);
        if let Some(id) = &stream.last_id {
            request = request.header("Last-Event-ID", id.as_slice());
        }
        let response = request.config().timeout_global(limit).build().call();
        let response = response.map_err(|error| NoStream::ForNow(unreachable(error)))?;
        match (response.status().as_u16(), response.body().mime_type()) {
            (200, Some(EVENT_STREAM)) => Ok(BufReader::new(response.into_body().into_reader())),
            // With 409, a server says that it has yet to notice the end of the last connection.
            (status @ (408 | 409 | 429 | 500 | 502..), _) => {
                Err(NoStream::ForNow(http_error(status)))
            }
            (status, _) => Err(NoStream::Refused(status)),
        }
    }

    /// Keeps a stream open for the messages that belong to no request, if the server offers one.
    fn listen(&self) {
        let (mut stream, mut failures, mut is_offered) = (EventStream::default(), 0, false);
        loop {
            match self.subscribe(&stream, None) {
                Ok(input) => {
                    (failures, is_offered) = (0, true);
                    if self
                        .read_events(&mut stream, input, || true)
                        .is_err_and(|it| is_too_large(&it))
                    {
                        // Resuming would bring the same event again.
                        stream.last_id = None;
                    }
                }
                Err(NoStream::ForNow(_)) => failures += 1,
                // The server may have forgotten that event, and still offer a new stream.
                Err(NoStream::Refused(_)) if stream.last_id.take().is_some() => {}
                Err(NoStream::Refused(404)) if is_offered && self.session.get().is_some() => {
                    return (self.events)(Event::Ended(SESSION_ENDED.into()));
                }
                Err(NoStream::Refused(_)) => return,
            }
            if !self.wait_to_reconnect(&stream, failures) {
                return;
            }
        }
    }

    /// Reads the events that answer request `id`, and resumes them if the connection ends first. The
    /// request itself is never sent twice.
    fn read_answer(&self, id: u64, input: impl BufRead) -> io::Result<()> {
        let (started, mut stream, mut failures) = (Instant::now(), EventStream::default(), 0);
        let is_open = || self.unanswered.lock().contains(&id);
        let mut ended = self.read_events(&mut stream, input, || true);
        while is_open()
            && stream.last_id.is_some()
            && failures < MAX_FAILED_RESUMPTIONS
            && !ended.as_ref().is_err_and(is_too_large)
            && self.wait_to_reconnect(&stream, failures)
            && let Some(limit) = CALL_TIMEOUT.checked_sub(started.elapsed())
        {
            (ended, failures) = match self.subscribe(&stream, Some(limit)) {
                // A server may keep a resumed stream open after the answer.
                Ok(input) => (self.read_events(&mut stream, input, is_open), 0),
                Err(NoStream::ForNow(error)) => (Err(error), failures + 1),
                Err(NoStream::Refused(status)) => return Err(http_error(status)),
            };
        }
        ended
    }

    /// Waits as long as the server asked, and longer after each failure. False if the link is closed.
    fn wait_to_reconnect(&self, stream: &EventStream, failures: u32) -> bool {
        let backoff = MIN_RETRY.saturating_mul(4u32.saturating_pow(failures)).min(MAX_BACKOFF);
        let delay = stream.retry.unwrap_or(DEFAULT_RETRY).max(backoff);
        let mut closed = self.closed.lock();
        self.closing.wait_while_for(&mut closed, |closed| !*closed, delay);
        !*closed
    }

    fn in_session<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let headers = [("Mcp-Session-Id", &self.session), ("MCP-Protocol-Version", &self.version)];
        let known = headers.into_iter().filter_map(|(name, value)| Some((name, value.get()?)));
        known.fold(request, |request, (name, value)| request.header(name, value))
    }

    fn read_response(&self, id: u64, response: Response<Body>) -> io::Result<()> {
        let is_stream = response.body().mime_type() == Some(EVENT_STREAM);
        let body = response.into_body().into_reader();
        if is_stream {
            return self.read_answer(id, BufReader::new(body));
        }
        let mut message = Vec::new();
        if body.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut message)? > MAX_MESSAGE {
            return Err(io::Error::other(TOO_LARGE));
        }
        (self.events)(Event::Message(message));
        Ok(())
    }

    fn read_events(
        &self,
        stream: &mut EventStream,
        mut input: impl BufRead,
        wants_more: impl Fn() -> bool,
    ) -> io::Result<()> {
        while !self.is_closed()
            && wants_more()
            && let Some(data) = stream.next(&mut input)?
        {
            if let Ok(Envelope { id: Some(id), method: None }) = serde_json::from_slice(&data) {
                self.unanswered.lock().remove(&id);
            }
            (self.events)(Event::Message(data));
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        *self.closed.lock()
    }
}

/// Why a GET request opened no stream.
enum NoStream {
    ForNow(io::Error),
    Refused(u16),
}

fn is_too_large(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::FileTooLarge
}

/// What the transport needs to know of a message.
#[derive(Deserialize)]
struct Envelope {
    id: Option<u64>,
    method: Option<IgnoredAny>,
}

/// The request that a notification cancels.
fn cancelled_request(line: &[u8]) -> Option<u64> {
    let message = Message::parse(line).ok()?;
    let is_cancellation = message.method.as_deref() == Some("notifications/cancelled");
    message.params::<Value>().filter(|_| is_cancellation)?["requestId"].as_u64()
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
