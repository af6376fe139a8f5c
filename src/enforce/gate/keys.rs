//! The owner's credentials for hosts. They stay in the session's server, and no run can read them.

use http::HeaderMap;

use crate::decide::monitor::gate::request::provider::Credential;
use crate::decide::policy::ListedHost;
use crate::decide::policy::Policy;

#[derive(Default)]
pub struct Keys {}

impl Keys {
    /// Puts the credential into a request's headers, and returns the secrets that the answer must not
    /// hold. The error is for the session to read. This may block.
    pub fn insert(
        &self,
        _: &Policy,
        _: &ListedHost,
        _: &Credential,
        _: &mut HeaderMap,
    ) -> Result<Vec<String>, String> {
        Err("taintfs has no key for this host".to_owned())
    }
}
