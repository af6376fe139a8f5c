//! How a policy names hosts.

use std::net::IpAddr;

use super::wildcard_match;

/// A host name or address in which `*` stands for anything, perhaps with a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
    pub rule: String,
}

impl HostPattern {
    pub fn new(host: &str, port: Option<u16>, rule: String) -> Self {
        Self { host: canonical_host(host), port, rule }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// `host` is canonical. `*.x.example` also matches `x.example`, and `10.*` matches addresses
    /// alone, not `10.evil.example`.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        let is_numeric = |text: &str| text.bytes().all(|byte| b"0123456789.*".contains(&byte));
        let same_kind = self.host == "*" || is_numeric(&self.host) == is_numeric(host);
        let same_name = wildcard_match(self.host.as_bytes(), host.as_bytes())
            || self.host.strip_prefix("*.") == Some(host);
        same_kind && same_name && self.port.is_none_or(|own| own == port)
    }

    /// An exact name beats any wildcard, a longer pattern a shorter, and then one with a port wins.
    pub fn specificity(&self) -> impl Ord + use<> {
        (!self.host.contains('*'), self.host.len(), self.port.is_some())
    }
}

/// One spelling for each host: lower case, no final dot, and an address in its shortest form.
pub(super) fn canonical_host(host: &str) -> String {
    let host = host.trim_start_matches('[').trim_end_matches([']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

impl std::fmt::Display for HostPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}
