//! Where a connection is meant to go, and which addresses that may turn out to be.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use crate::decide::policy::{HostPattern, Policy};

/// A host in its one spelling, and a port. The text is safe in a header, a log and a terminal.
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

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The address that the host spells, if it is not a name.
    pub(super) fn literal(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host.rsplit('.').next() == Some("localhost")
            || self.literal().is_some_and(|address| address.is_loopback())
    }

    /// The most inward kind of address that the policy lets this host have.
    ///
    /// Whoever controls one name under a wildcard could point it at this machine or at a cloud's
    /// metadata service, so a wildcard opens private networks only.
    pub(super) fn reach(&self, policy: &Policy) -> Scope {
        let exact = |pattern: &HostPattern| {
            pattern.host() == self.host && pattern.matches(&self.host, self.port)
        };
        if !policy.host(&self.host, self.port).named {
            Scope::Internet
        } else if self.literal().is_some()
            || self.is_loopback()
            || policy.gates().admitted().any(exact)
        {
            Scope::Local
        } else {
            Scope::Private
        }
    }

    /// Why this host may not be reached at `address`, which lies in `scope`.
    pub(super) fn objection(
        &self,
        policy: &Policy,
        address: IpAddr,
        scope: Scope,
    ) -> Option<String> {
        let text = address.to_canonical().to_string();
        let denied = policy.gates().denylist.iter().find(|entry| entry.matches(&text, self.port));
        let (by_name, by_address) =
            (policy.host(&self.host, self.port), policy.host(&text, self.port));
        if let Some(entry) = denied {
            Some(entry.rule.clone())
        } else if scope > self.reach(policy) {
            Some("a loopback, private or link-local address that the policy does not name".into())
        } else if !by_name.named && by_address.named && by_address.level > by_name.level {
            Some(format!("an unlisted name for {}", by_address.rule))
        } else {
            None
        }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Internet,
    Private,
    /// This machine or its link, where clouds keep their metadata services.
    Local,
}

impl Scope {
    pub(super) fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => match address.octets() {
                [0 | 127 | 224.., ..] | [169, 254, ..] => Self::Local,
                [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
                // Carrier-grade NAT, protocol assignments and benchmarking.
                [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => Self::Private,
                _ => Self::Internet,
            },
            IpAddr::V6(address) => match address.segments() {
                // NAT64 and 6to4 carry an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
                }
                [0x2000..=0x3fff, ..] => Self::Internet,
                [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
                _ => Self::Local,
            },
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

    #[test]
    fn addresses_fall_in_their_scopes() {
        let cases = [
            (Scope::Local, "127.9.9.9 0.0.0.0 169.254.0.7 224.0.0.1 255.255.255.255"),
            (Scope::Local, ":: ::1 fe80::1 ff02::1 ::ffff:127.0.0.1 ::7f00:1 64:ff9b::7f00:1"),
            (Scope::Private, "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1"),
            (Scope::Private, "fd00::1 ::ffff:10.0.0.1 2002:c0a8:101::1"),
            (Scope::Internet, "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107"),
        ];
        for (scope, addresses) in cases {
            for address in addresses.split(' ') {
                assert_eq!(Scope::of(address.parse().unwrap()), scope, "{address}");
            }
        }
    }
}
