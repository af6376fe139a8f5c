//! Where a connection is meant to go.

use std::fmt;
use std::net::IpAddr;

/// A host in its canonical spelling, and a port. The text is safe in a header, a log and a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    host: String,
    port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the host is neither an ASCII name nor an address in its usual form")]
pub struct BadHost;

impl Target {
    pub fn new(host: &str, port: u16) -> Result<Self, BadHost> {
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(Self { host: address.to_canonical().to_string(), port });
        }
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let is_label = |label: &str| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            (1..=63).contains(&label.len()) && label.bytes().all(allowed)
        };
        // The resolver reads `127.1` and `0x7f000001` as addresses, which no rule would match.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_number = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        if name.len() > 253 || is_number || !name.split('.').all(is_label) {
            return Err(BadHost);
        }
        Ok(Self { host: name, port })
    }

    /// The host and port that a URL leads to.
    pub fn of_url(url: &str) -> Option<Self> {
        let url: http::Uri = url.parse().ok()?;
        let usual = if url.scheme_str() == Some("http") { 80 } else { 443 };
        Self::new(url.host()?, url.port_u16().unwrap_or(usual)).ok()
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The address that the host spells, if it is not a name.
    pub fn literal(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host.rsplit('.').next() == Some("localhost")
            || self.literal().is_some_and(|address| address.is_loopback())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        for (given, spelled) in [
            ("API.Example.", "api.example:443"),
            ("[::FFFF:7f00:1]", "127.0.0.1:443"),
            ("[2001:DB8:0::1]", "[2001:db8::1]:443"),
        ] {
            assert_eq!(Target::new(given, 443).unwrap().to_string(), spelled);
        }
    }

    #[test]
    fn hosts_that_a_resolver_or_proxy_could_read_differently_are_rejected() {
        let long = "a.".repeat(127) + "a";
        for host in [
            "",
            "127.1",
            "2130706433",
            "0x7f000001",
            "0177.0.0.1",
            "127.0.0.1.",
            "a..b",
            "a b",
            "a\r\nb",
            "a\0.b",
            "a@b",
            "a/b",
            "a%2eb",
            "fe80::1%lo",
            "bücher.example",
            "[a.b]",
            &long,
        ] {
            assert_eq!(Target::new(host, 80), Err(BadHost), "{host:?}");
        }
    }
}
