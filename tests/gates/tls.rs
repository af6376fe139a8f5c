//! A certificate authority of the test's own, and servers that it vouches for.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::common::Workspace;
use crate::world::{Record, read_request, serve};

pub type TlsStream = StreamOwned<ServerConnection, TcpStream>;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// One that the workspace's owner trusts.
    pub fn trusted_by(ws: &mut Workspace) -> Self {
        let (authority, file) = (Self::new(), ws.root().join("authority.pem"));
        std::fs::write(&file, authority.0.pem()).unwrap();
        ws.set_env("SSL_CERT_FILE", file.to_str().unwrap());
        authority
    }

    /// Serves TLS as each of `hosts`, with a thread for each connection.
    pub fn serve(
        &self,
        listener: TcpListener,
        hosts: &[&str],
        handle: impl Fn(&mut TlsStream, &Record) + Send + Sync + 'static,
    ) -> Record {
        let key = KeyPair::generate().unwrap();
        let mut params =
            CertificateParams::new(Vec::from_iter(hosts.iter().map(ToString::to_string))).unwrap();
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.0).unwrap().into()];
        #[allow(deprecated, reason = "for lack of post-quantum key exchange")]
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(builder.with_single_cert(chain, key.into()).unwrap());
        serve(listener, move |stream, record| {
            stream.set_nodelay(true).ok();
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            handle(&mut stream, record);
            stream.conn.send_close_notify();
            stream.flush().ok();
        })
    }

    /// Records each request, with its body, and sends what `answer` makes of it: a whole HTTP response.
    pub fn answer(
        &self,
        listener: TcpListener,
        hosts: &[&str],
        answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static,
    ) -> Record {
        self.serve(listener, hosts, move |stream, record| {
            let mut stream = BufReader::new(stream);
            while let Some(request) = Some(read_request(&mut stream)).filter(|it| !it.is_empty()) {
                record.add(request.as_bytes());
                stream.get_mut().write_all(&answer(&request)).ok();
            }
        })
    }
}

/// A response with this status, such as `200 OK`, which may be followed by header lines.
pub fn response(status: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}
