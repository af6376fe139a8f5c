//! What a model provider may be sent.

use http::StatusCode;

use super::{Asked, Ruling};
use crate::decide::policy::Api;

/// Which of the owner's credentials a request gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    /// The one that the host's entry names in `key`, as a registry takes it.
    OfRegistry,
}

pub fn judge(_: Api, _: Asked) -> Ruling {
    Ruling::refuse("no route of this provider is known")
}

pub fn error(_: Api, _: StatusCode, message: &str) -> String {
    serde_json::json!({"type": "error", "error": {"message": message}}).to_string()
}
