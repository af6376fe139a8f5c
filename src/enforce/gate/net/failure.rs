//! Why a client gets no answer from the host that it asked for.

use std::io;

use http::StatusCode;

use super::{MAX_CONNECTIONS, Target};
use crate::enforce::gate::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The rules of the host's kind refused one request, and chose the status.
    #[error("{1}")]
    Forbidden(StatusCode, Refusal),
    #[error("taintfs cannot read this request: {0}")]
    Malformed(io::Error),
    #[error("taintfs takes at most {} MiB in one request to this host", .0 >> 20)]
    TooLarge(usize),
    #[error("taintfs waited too long for the rest of this request")]
    TooSlow,
    #[error("taintfs: {0}")]
    NoKey(String),
    #[error("taintfs cannot reach {0}: {1}")]
    Unreachable(Target, io::Error),
    #[error(
        "taintfs allows a session {MAX_CONNECTIONS} open connections: close some and try again"
    )]
    TooManyConnections,
    #[error("taintfs holds too many large requests of this session: try again")]
    Busy,
    /// A connection that was kept from an earlier request has ended. The client's own is closed with no
    /// answer, so that it tries again as it would without a proxy.
    #[error("the host closed an idle connection")]
    Stale,
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Forbidden(status, _) => *status,
            Self::Refused(_) | Self::NoKey(_) => StatusCode::FORBIDDEN,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Unreachable(..) | Self::Stale => StatusCode::BAD_GATEWAY,
            Self::TooManyConnections | Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}
