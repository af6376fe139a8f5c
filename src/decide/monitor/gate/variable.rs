//! What the server is told of each variable that a run could start with.

use serde::{Deserialize, Serialize};

/// One variable of the caller's, without its value.
#[derive(Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: std::ffi::OsString,
    pub looks_secret: bool,
    /// `--env` names it.
    pub is_requested: bool,
    /// For a provider's key, the host and port that the caller has put in the provider's place.
    pub endpoint: Option<(String, u16)>,
}
