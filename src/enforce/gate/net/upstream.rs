//! Connecting onwards: straight to an address, or through the proxy that the host itself uses.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;
use std::{env, fmt, io};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, lookup_host};

use super::runtime::within;
use super::socket::Socket;

use super::{PROXY_PORT, Target, invalid, socks};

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

    /// The `Proxy-Authorization` of each HTTP request to this proxy.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let login = BASE64_STANDARD.encode(self.login.as_ref()?.join(&b':'));
        HeaderValue::try_from(format!("Basic {login}")).ok()
    }

    /// The login as a page may show it: as it was sent, and in a URL.
    pub fn secrets(&self) -> Vec<String> {
        let sent = self.login.iter().map(|login| BASE64_STANDARD_NO_PAD.encode(login.join(&b':')));
        sent.flat_map(|sent| [utf8_percent_encode(&sent, NON_ALPHANUMERIC).to_string(), sent])
            .collect()
    }

    pub async fn connect(&self) -> io::Result<std::net::TcpStream> {
        let connect = async {
            let addresses = Vec::from_iter(lookup_host((self.host.as_str(), self.port)).await?);
            connect_to_any(&addresses).await
        };
        connect.await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot reach the proxy {}: {error}", self.host))
        })
    }

    /// Turns a connection to this proxy into one to `target`.
    pub async fn tunnel(&self, socket: &Socket, target: &Target) -> io::Result<()> {
        within(2 * CONNECT_TIMEOUT, async {
            match self.is_socks {
                true => socks::request(&mut socket.clone(), target, self.login.as_ref()).await,
                false => self.request_tunnel(socket, target).await,
            }
        })
        .await
    }

    async fn request_tunnel(&self, socket: &Socket, target: &Target) -> io::Result<()> {
        let request = Request::connect(target.to_string()).header(header::HOST, target.to_string());
        let mut request = request.body(Empty::<Bytes>::new()).map_err(invalid)?;
        request
            .headers_mut()
            .extend(self.authorization().map(|it| (header::PROXY_AUTHORIZATION, it)));
        let mut builder = http1::Builder::new();
        let handshake = builder.title_case_headers(true).handshake(TokioIo::new(socket.clone()));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            let reason = response.extensions().get().map_or(&[][..], ReasonPhrase::as_bytes);
            let status = response.status().as_u16();
            return Err(io::Error::other(format!(
                "the proxy said {status} {}",
                reason.escape_ascii()
            )));
        }
        let upgraded = hyper::upgrade::on(response).await.map_err(io::Error::other)?;
        let parts = upgraded.downcast::<TokioIo<Socket>>().map_err(|_| invalid("no tunnel"))?;
        socket.put_back(parts.read_buf);
        Ok(())
    }
}

/// Connects to the first of the addresses that answers.
pub(super) async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<std::net::TcpStream> {
    let Some((last, others)) = addresses.split_last() else {
        return Err(io::Error::other("the name has no address"));
    };
    for address in others {
        if let Ok(stream) = within(FALLBACK_TIMEOUT, TcpStream::connect(address)).await {
            return stream.into_std();
        }
    }
    within(CONNECT_TIMEOUT, TcpStream::connect(last)).await?.into_std()
}

/// From inside a run, a blocking connection through that run's proxy, and what the host has already sent.
pub fn tunnel_from_inside(target: &Target) -> io::Result<(OwnedFd, Bytes)> {
    let host = Ipv4Addr::LOCALHOST.to_string();
    let proxy = UpstreamProxy { host, port: PROXY_PORT, is_socks: false, login: None };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let socket = Socket::new(proxy.connect().await?, None)?;
        proxy.tunnel(&socket, target).await?;
        rustix::io::ioctl_fionbio(&socket, false)?;
        Ok((socket.as_fd().try_clone_to_owned()?, socket.take_unread()))
    })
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
