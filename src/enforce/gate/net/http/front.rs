//! The proxy's HTTP side: CONNECT, and plain requests in absolute form.

use std::io;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;

use super::client::Client;
use super::inspect;
use super::server::{self, Body, head_timeout, strip_hop_by_hop, whole};
use crate::decide::monitor::gate::request::Origin;
use crate::decide::policy::HostKind;
use crate::enforce::gate::net::check::HostCheck;
use crate::enforce::gate::net::connection::Connection;
use crate::enforce::gate::net::failure::Failure;
use crate::enforce::gate::net::network::{Network, Protocol};
use crate::enforce::gate::net::relay::relay;
use crate::enforce::gate::net::runtime::within;
use crate::enforce::gate::net::socket::Socket;
use crate::enforce::gate::net::{Target, invalid};

/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 0x16;

/// What a client that has named a host is connected to.
pub enum Destination {
    Tunnel(Socket),
    /// The gate answers in the host's place, and judges each request.
    Inspected(HostCheck),
}

impl Destination {
    pub async fn open(
        network: &Network,
        connection: &Connection,
        check: HostCheck,
    ) -> Result<Self, Failure> {
        admit(connection)?;
        if check.kind != HostKind::Any {
            // A refusal waits for the request, so that it can take the form that the client shows.
            return Ok(Self::Inspected(check));
        }
        let remote = network.open(&check, &check.target, Protocol::Tunnel).await?;
        Ok(Self::Tunnel(remote.socket))
    }

    pub async fn serve(self, network: &Network, connection: &Connection) -> io::Result<()> {
        let check = match self {
            Self::Tunnel(remote) => {
                relay(connection, &remote).await;
                return Ok(());
            }
            Self::Inspected(check) => check,
        };
        let (stream, timeout) = (connection.client.clone(), head_timeout(connection));
        let is_tls = within(timeout, stream.peek()).await? == Some(TLS_HANDSHAKE);
        let (client, origin) =
            (&Client::new(network), &Origin { target: check.target.clone(), is_tls });
        let answer = |request| inspect::answer(client, origin, request);
        if !is_tls {
            return server::serve(connection, stream, check.kind, answer, || false).await;
        }
        let acceptor = TlsAcceptor::from(network.trust.authority.server(check.target.host())?);
        let stream = within(timeout, acceptor.accept(stream)).await?;
        server::serve(connection, stream, check.kind, answer, || false).await
    }
}

fn admit(connection: &Connection) -> Result<(), Failure> {
    if connection.is_over_limit {
        log::warn!("{}", Failure::TooManyConnections);
        return Err(Failure::TooManyConnections);
    }
    Ok(())
}

pub async fn serve_proxy(network: &Network, connection: &Connection) -> io::Result<()> {
    let (client, connected) = (&Client::new(network), &Mutex::new(None));
    let answer = |request: Request<Incoming>| async move {
        let check = HostCheck::of(&network.pass, target_of(&request).map_err(Failure::Malformed)?);
        if request.method() == Method::CONNECT {
            let destination = Destination::open(network, connection, check).await?;
            *connected.lock() = Some(destination);
            return Ok(Response::new(whole(Bytes::new())));
        }
        admit(connection)?;
        let origin = Origin { target: check.target.clone(), is_tls: false };
        match check.kind {
            HostKind::Any => pass_on(client, &check, &origin, request).await,
            kind => {
                inspect::answer(client, &origin, request).await.or_else(|failure| match failure {
                    Failure::Stale => Err(failure),
                    _ => Ok(server::explain(kind, &failure)),
                })
            }
        }
    };
    let is_tunnel = || connected.lock().is_some();
    server::serve(connection, connection.client.clone(), HostKind::Any, answer, is_tunnel).await?;
    let Some(destination) = connected.lock().take() else { return Ok(()) };
    destination.serve(network, connection).await
}

fn target_of(request: &Request<Incoming>) -> io::Result<Target> {
    let uri = request.uri();
    let port = match (request.method() == Method::CONNECT, uri.scheme_str()) {
        (true, None) => uri.port_u16(),
        (false, Some("http")) => uri.port_u16().or(Some(80)),
        _ => None,
    };
    let (Some(host), Some(port)) = (uri.host(), port) else {
        return Err(invalid("this is a proxy: ask for an http:// URL, or CONNECT HOST:PORT"));
    };
    Target::new(host, port).map_err(invalid)
}

/// Both bodies stream, in framing of the gate's own.
async fn pass_on(
    client: &Client<'_>,
    check: &HostCheck,
    origin: &Origin,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Failure> {
    let is_chunked = request.headers().contains_key(header::TRANSFER_ENCODING);
    strip_hop_by_hop(request.headers_mut());
    if is_chunked {
        request.headers_mut().remove(header::CONTENT_LENGTH);
        request
            .headers_mut()
            .insert(header::TRANSFER_ENCODING, header::HeaderValue::from_static("chunked"));
    }
    client.send(check, origin, request.map(BodyExt::boxed)).await
}
