//! Connecting onwards: straight to an address, or through the proxy that the host itself uses.

use std::io::{self, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;
use std::{env, fmt};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use super::head::{self, invalid};
use super::{PROXY_PORT, Target, socks};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for each address but the last. It is short in case IPv6 is configured but leads nowhere.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(3);

/// The proxy variables of the owner's environment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Upstream {
    http: Option<String>,
    https: Option<String>,
    no_proxy: String,
}

impl fmt::Debug for Upstream {
    /// The URLs may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").finish_non_exhaustive()
    }
}

impl Upstream {
    pub fn from_env() -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_uppercase()];
            spellings.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty())
        };
        Self {
            http: variable("http_proxy").or_else(|| variable("all_proxy")),
            https: variable("https_proxy").or_else(|| variable("all_proxy")),
            no_proxy: variable("no_proxy").unwrap_or_default(),
        }
    }

    /// The proxy that the host would use for this target, if any.
    pub(super) fn proxy_for(
        &self,
        target: &Target,
        plain_http: bool,
    ) -> io::Result<Option<UpstreamProxy>> {
        let url = if plain_http { &self.http } else { &self.https };
        let direct = target.is_loopback()
            || self.no_proxy.split([',', ' ']).any(|entry| exempts(entry, target));
        url.as_deref().filter(|_| !direct).map(UpstreamProxy::parse).transpose()
    }
}

/// Whether an entry of `no_proxy` covers the target: `*`, a domain, `HOST:PORT` or a network.
fn exempts(entry: &str, target: &Target) -> bool {
    if let (Some((network, bits)), Some(address)) = (entry.split_once('/'), target.literal()) {
        let prefix = |address: IpAddr, bits: u32| match address {
            IpAddr::V4(address) => (4, u128::from(address.to_bits()) >> 32u32.saturating_sub(bits)),
            IpAddr::V6(address) => {
                (6, address.to_bits().checked_shr(128u32.saturating_sub(bits)).unwrap_or(0))
            }
        };
        return matches!((network.parse(), bits.parse()),
            (Ok(network), Ok(bits)) if prefix(network, bits) == prefix(address, bits));
    }
    let domain = entry.trim_start_matches(['*', '.']).to_ascii_lowercase();
    let covers = |name: &str| {
        name.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    entry == "*" || covers(target.host()) || covers(&target.to_string())
}

/// The proxy that the owner's environment names.
pub(super) struct UpstreamProxy {
    host: String,
    port: u16,
    pub is_socks: bool,
    login: Option<[Vec<u8>; 2]>,
}

impl UpstreamProxy {
    fn parse(url: &str) -> io::Result<Self> {
        let unusable = || invalid("the host's proxy must be an http:// or socks5:// URL");
        let uri: Uri = url.parse().map_err(|_| unusable())?;
        let (is_socks, usual_port) = match uri.scheme_str() {
            None | Some("http") => (false, 80),
            Some("socks5" | "socks5h") => (true, 1080),
            Some(_) => return Err(unusable()),
        };
        let authority = uri.authority().ok_or_else(unusable)?;
        let login = authority.as_str().rsplit_once('@').map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            [user, password].map(|part| percent_decode_str(part).collect())
        });
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(Self { host, port: authority.port_u16().unwrap_or(usual_port), is_socks, login })
    }

    /// What each HTTP request to this proxy must carry.
    pub fn headers(&self) -> String {
        let encoded = self.login.as_ref().map(|login| BASE64_STANDARD.encode(login.join(&b':')));
        encoded.map(|login| format!("Proxy-Authorization: Basic {login}\r\n")).unwrap_or_default()
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let addresses = (self.host.as_str(), self.port).to_socket_addrs();
        addresses.and_then(|addresses| connect_to_any(addresses.as_slice())).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot reach the proxy {}: {error}", self.host))
        })
    }

    pub fn tunnel(&self, target: &Target) -> io::Result<TcpStream> {
        let stream = self.connect()?;
        stream.set_read_timeout(Some(2 * CONNECT_TIMEOUT))?;
        if self.is_socks {
            socks::request(&stream, target, self.login.as_ref())?;
        } else {
            let headers = self.headers();
            let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n");
            (&stream).write_all(request.as_bytes())?;
            // A byte at a time, since the host's first bytes may follow at once.
            let head = head::read(&mut BufReader::with_capacity(1, &stream))?;
            if head::status(&head)? / 100 != 2 {
                let line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
                return Err(io::Error::other(format!("the proxy said {}", line.escape_ascii())));
            }
        }
        stream.set_read_timeout(None)?;
        Ok(stream)
    }
}

/// Connects to the first of the addresses that answers.
pub(super) fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let Some((last, others)) = addresses.split_last() else {
        return Err(io::Error::other("the name has no address"));
    };
    let early = others
        .iter()
        .find_map(|address| TcpStream::connect_timeout(address, FALLBACK_TIMEOUT).ok());
    let stream = early.map_or_else(|| TcpStream::connect_timeout(last, CONNECT_TIMEOUT), Ok)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// From inside a run, a connection through that run's proxy.
pub fn tunnel_from_inside(target: &Target) -> io::Result<TcpStream> {
    let host = Ipv4Addr::LOCALHOST.to_string();
    UpstreamProxy { host, port: PROXY_PORT, is_socks: false, login: None }.tunnel(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_ports_and_networks() {
        let covers = |entry, host| exempts(entry, &Target::new(host, 443).unwrap());
        for entry in ["*", "corp.example", ".corp.example", "*.CORP.example", "a.corp.example:443"]
        {
            assert!(covers(entry, "a.corp.example"), "{entry}");
        }
        for entry in ["", "orp.example", "a.corp.example:80", "10.0.0.0/8"] {
            assert!(!covers(entry, "a.corp.example"), "{entry}");
        }
        assert!(covers("10.0.0.0/8", "10.1.2.3") && !covers("10.0.0.0/8", "11.1.2.3"));
        assert!(covers("fd00::/8", "fd12::1") && !covers("::/0", "10.1.2.3"));
    }
}
