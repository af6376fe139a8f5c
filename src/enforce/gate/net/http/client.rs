//! Sending requests to hosts for one connection of a run.
//!
//! Connections to hosts are kept for that one alone, and end with it.

use std::io;
use std::time::Duration;

use http::header::{self, HeaderValue};

use http::{Request, Response, Uri, Version};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::redact::redact;
use super::server::{Body, MAX_HEADERS, describe, strip_hop_by_hop};
use crate::decide::monitor::gate::host::may_be_echoed;
use crate::decide::monitor::gate::request::Origin;
use crate::decide::policy::HostKind;
use crate::enforce::activity::{Peer, Traffic};
use crate::enforce::gate::net::Target;
use crate::enforce::gate::net::check::HostCheck;
use crate::enforce::gate::net::failure::Failure;
use crate::enforce::gate::net::invalid;
use crate::enforce::gate::net::network::{Network, Protocol, Remote};
use crate::enforce::gate::net::runtime::within;
use crate::enforce::gate::net::upstream::UpstreamProxy;
use crate::enforce::session::Flow;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// A registry, and the host that it redirects downloads to.
const MAX_IDLE: usize = 2;

pub struct Client<'n> {
    pub network: &'n Network,
    idle: Mutex<Vec<Link>>,
}

struct Link {
    /// The host and kind that its bytes are judged as, and where it leads.
    key: (Target, HostKind, Origin),
    sender: SendRequest<Body>,
    proxy: Option<UpstreamProxy>,
}

impl<'n> Client<'n> {
    pub fn new(network: &'n Network) -> Self {
        Self { network, idle: Mutex::default() }
    }

    /// Sends a request, whose URI has a path, to `origin`. That is the checked host, or where it has
    /// redirected to.
    pub async fn send(
        &self,
        check: &HostCheck,
        origin: &Origin,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let key = (check.target.clone(), check.kind, origin.clone());
        let (mut link, is_reused) = match self.take_idle(&key).await {
            Some(link) => {
                check.cross("connect", Flow::Call)?;
                check.at(&origin.target).record(Peer::Host, "", Traffic::CALL);
                (link, true)
            }
            None => (self.connect(check, key).await?, false),
        };
        address(&mut request, origin, link.proxy.as_ref()).map_err(Failure::Malformed)?;
        let mut response = match link.sender.send_request(request).await {
            Ok(response) => response,
            Err(error) => {
                check.cross("send", Flow::Send)?;
                let unreachable = Failure::Unreachable(origin.target.clone(), describe(&error));
                return Err(if is_reused { Failure::Stale } else { unreachable });
            }
        };
        // A proxy's error page may quote the request, with the login that was added to it.
        let secrets = link
            .proxy
            .as_ref()
            .filter(|_| response.status().as_u16() >= 400)
            .map(UpstreamProxy::secrets);
        let mut idle = self.idle.lock();
        idle.insert(0, link);
        idle.truncate(MAX_IDLE);
        if response.headers().contains_key(header::TRANSFER_ENCODING) {
            response.headers_mut().remove(header::CONTENT_LENGTH);
        }
        strip_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(redact(response.map(BodyExt::boxed), &secrets.unwrap_or_default()))
    }

    async fn take_idle(&self, key: &(Target, HostKind, Origin)) -> Option<Link> {
        let mut link = self.idle.lock().extract_if(.., |link| link.key == *key).next()?;
        link.sender.ready().await.ok().map(|()| link)
    }

    async fn connect(
        &self,
        check: &HostCheck,
        key: (Target, HostKind, Origin),
    ) -> Result<Link, Failure> {
        let Origin { target, is_tls } = &key.2;
        let protocol = if *is_tls { Protocol::Tunnel } else { Protocol::PlainHttp };
        let Remote { socket, proxy } = self.network.open(check, target, protocol).await?;
        let sender = within(HANDSHAKE_TIMEOUT, async {
            if !is_tls {
                return start(socket).await;
            }
            let name = ServerName::try_from(target.host().to_owned()).map_err(invalid)?;
            start(TlsConnector::from(self.network.trust.client()?).connect(name, socket).await?)
                .await
        });
        let sender = sender.await.map_err(|error| Failure::Unreachable(target.clone(), error))?;
        Ok(Link { key, sender, proxy })
    }
}

async fn start(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http1::Builder::new()
        .preserve_header_case(true)
        .title_case_headers(true)
        .max_headers(MAX_HEADERS)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(|error| describe(&error))?;
    tokio::spawn(connection);
    Ok(sender)
}

/// The path and query. Unlike `Uri::path_and_query`, it starts with `/` even for `http://host?query`.
pub fn origin_form(uri: &Uri) -> String {
    uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()))
}

/// Names the host in the request, whatever the client wrote.
fn address(
    request: &mut Request<Body>,
    origin: &Origin,
    proxy: Option<&UpstreamProxy>,
) -> io::Result<()> {
    let (host, path) = (origin.authority(), origin_form(request.uri()));
    let uri = if proxy.is_some() { format!("http://{host}{path}") } else { path };
    *request.uri_mut() = uri.parse::<Uri>().map_err(invalid)?;
    *request.version_mut() = Version::HTTP_11;
    request.headers_mut().insert(header::HOST, HeaderValue::try_from(host).map_err(invalid)?);
    if let Some(login) = proxy.and_then(UpstreamProxy::authorization) {
        if may_be_echoed(
            request.method().as_str(),
            request.headers().keys().map(|name| name.as_str()),
        ) {
            return Err(invalid("TRACE and Max-Forwards are not passed to the host's proxy"));
        }
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, login);
    }
    Ok(())
}
