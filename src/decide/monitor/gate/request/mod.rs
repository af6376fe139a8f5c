//! The rules for hosts that have a kind: each turns a parsed request into one to send, or a refusal.
//!
//! The gate has already checked that the host may receive the taint. These rules narrow what it gets.

mod origin;
pub mod provider;
pub mod read;
pub mod registry;

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};

pub use self::origin::{Origin, redirect};
use super::{Flow, Target};
use crate::decide::label::Label;
use crate::decide::policy::{Ecosystem, HostKind, ListedHost};

/// A whole request from a run.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    /// Its URI is a path and a query. It has no `Host`, framing or hop-by-hop header, and the gate has
    /// undone its `Content-Encoding`.
    pub request: &'a Request<Bytes>,
    /// It asked to change protocol, as to a WebSocket, which the gate never does.
    pub wants_upgrade: bool,
    pub target: &'a Target,
    pub host: &'a ListedHost,
    /// The session's taint after the last byte was read.
    pub taint: Label,
}

#[derive(Debug)]
pub enum Ruling {
    Send(Box<Outgoing>),
    /// The gate answers by itself. Nothing is sent, and nothing is recorded.
    Answer(Response<Bytes>),
    /// Nothing is sent. `rule` goes into the record, and into the answer that [`error`] shapes.
    Refuse {
        status: StatusCode,
        rule: String,
    },
}

#[derive(Debug)]
pub struct Outgoing {
    /// The gate adds `Host` and the framing.
    pub request: Request<Bytes>,
    /// The owner's credential to put in. The gate takes it out of the answer.
    pub credential: Option<provider::Credential>,
    /// `Call` if the answer has the host's level, and `Send` if it raises nothing.
    pub flow: Flow,
    /// The gate follows a redirect itself, with no credential for another host.
    pub follows_redirects: bool,
    /// The package that is downloaded, for the record.
    pub package: Option<String>,
    /// A URL that the gate gets first, with the same headers. It goes on only if that succeeds.
    pub only_if: Option<header::HeaderValue>,
}

impl Outgoing {
    pub fn new(request: Request<Bytes>) -> Self {
        Self {
            request,
            credential: None,
            flow: Flow::Send,
            follows_redirects: false,
            package: None,
            only_if: None,
        }
    }
}

impl Ruling {
    pub fn refuse(rule: impl Into<String>) -> Self {
        Self::Refuse { status: StatusCode::FORBIDDEN, rule: rule.into() }
    }
}

pub fn judge(asked: Asked) -> Ruling {
    match asked.host.kind {
        HostKind::Provider(api) => provider::judge(api, asked),
        HostKind::Registry(ecosystem) => registry::judge(ecosystem, asked),
        HostKind::Read => read::judge(asked),
        HostKind::Any => Ruling::refuse("the policy has changed this host's kind: connect again"),
    }
}

/// The largest body that the gate reads for a host of this kind, as sent and as decoded.
pub fn max_body(kind: HostKind) -> usize {
    match kind {
        HostKind::Provider(_) => 64 << 20,
        _ => 1 << 20,
    }
}

/// A failure as the clients of this kind of host expect it, so that they show its message.
pub fn error(kind: HostKind, status: StatusCode, message: &str) -> Response<Bytes> {
    let is_to_agent = matches!(kind, HostKind::Provider(_)) && status == StatusCode::FORBIDDEN;
    let status = if is_to_agent { provider::REFUSED } else { status };
    let (content_type, body) = match kind {
        HostKind::Provider(api) => ("application/json", provider::error(api, status, message)),
        HostKind::Registry(Ecosystem::Npm) => {
            ("application/json", serde_json::json!({"error": message}).to_string())
        }
        _ => ("text/plain; charset=utf-8", format!("{message}\n")),
    };
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
