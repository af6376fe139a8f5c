//! The certificate authority with which the gate ends a run's TLS connections. Its key exists only in
//! the server's memory, and only that session's runs trust it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;

use crate::enforce::gate::crypto;

/// A wildcard in the policy lets a session ask for any number of names.
const MAX_CACHED: usize = 256;
/// A server may last for months. The key's life is what limits a certificate's.
const VALID_DAYS: i32 = 3650;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> io::Result<Self> {
        let mut params = params("taintfs session authority", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key));
        Ok(Self { issuer: issuer.map_err(io::Error::other)?, servers: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// What to answer a handshake for `host` with.
    pub fn server(&self, host: &str) -> io::Result<Arc<ServerConfig>> {
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(host) {
            return Ok(Arc::clone(server));
        }
        if servers.len() >= MAX_CACHED {
            servers.clear();
        }
        let server = Arc::new(self.issue(host)?);
        servers.insert(host.to_owned(), Arc::clone(&server));
        Ok(server)
    }

    fn issue(&self, host: &str) -> io::Result<ServerConfig> {
        let mut params = params("taintfs gate", vec![host.to_owned()])?;
        // Python 3.13 refuses a certificate without it.
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let mut server = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .and_then(|it| {
                it.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())
            })
            .map_err(io::Error::other)?;
        server.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(server)
    }
}

fn params(common_name: &str, hosts: Vec<String>) -> io::Result<CertificateParams> {
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    let [not_before, not_after] = [-2, VALID_DAYS].map(|days| {
        let date = today.saturating_add(days.days());
        rcgen::date_time_ymd(
            date.year().into(),
            date.month().unsigned_abs(),
            date.day().unsigned_abs(),
        )
    });
    let mut params = CertificateParams::new(hosts).map_err(io::Error::other)?;
    (params.not_before, params.not_after) = (not_before, not_after);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}
