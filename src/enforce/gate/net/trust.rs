//! Whom each side of the gate trusts. The gate verifies hosts with the owner's roots. A run gets those
//! roots and the session's authority, as files in the forms that tools read.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::authority::Authority;
use crate::enforce::gate::crypto;
use crate::load::config::roots::{Roots, SYSTEM_BUNDLES};
use crate::load::git::files;
use crate::os::real;

/// All roots, for tools that take one file in place of their own.
pub const BUNDLE: &str = "roots.pem";
/// The same, for the JVM.
pub const KEY_STORE: &str = "roots.jks";
/// What Node.js needs beside its own roots.
pub const EXTRA: &str = "extra-roots.pem";

pub struct Trust {
    pub(super) authority: Authority,
    /// Where the run's files are written. The run sees it read-only.
    pub(super) dir: PathBuf,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    roots: Option<Roots>,
    certificates: Vec<CertificateDer<'static>>,
    /// Made for the first connection to a host.
    client: Option<Arc<ClientConfig>>,
}

impl Trust {
    pub fn new(dir: PathBuf, roots: &Roots) -> io::Result<Self> {
        let parent = real::open(dir.parent().unwrap_or(&dir))?;
        fs::create_dir_all(real::proc_path(&parent).join(dir.file_name().unwrap_or_default()))?;
        let trust = Self { authority: Authority::new()?, dir, current: Mutex::default() };
        trust.refresh(roots).map(|()| trust)
    }

    /// Follows the roots of the latest run.
    pub fn refresh(&self, roots: &Roots) -> io::Result<()> {
        let mut current = self.current.lock();
        if current.roots.as_ref() == Some(roots) {
            return Ok(());
        }
        let (mut certificates, mut extra) = (Vec::new(), Vec::new());
        let system =
            SYSTEM_BUNDLES.into_iter().map(PathBuf::from).find(|file| real::open(file).is_ok());
        for file in BTreeSet::from_iter(roots.bundles.iter().chain(&roots.extra).chain(&system)) {
            let text = files::read(file, files::MAX_TEXT).unwrap_or_default();
            // Only certificates are taken. Such a file may hold a private key too.
            let found = Vec::from_iter(CertificateDer::pem_slice_iter(&text).flatten());
            if roots.extra.as_ref() == Some(file) {
                extra.clone_from(&found);
            }
            certificates.extend(found);
        }
        certificates.sort_by(|a, b| a.as_ref().cmp(b));
        certificates.dedup();

        let own = [self.authority.certificate()];
        let all = Vec::from_iter(own.into_iter().chain(&certificates));
        let dir = real::open(&self.dir)?;
        let dir = real::proc_path(&dir);
        for (name, contents) in [
            (BUNDLE, pem_text(all.iter().copied())),
            (EXTRA, pem_text(own.into_iter().chain(&extra))),
            (KEY_STORE, key_store(&all)),
        ] {
            fs::write(dir.join("new"), contents)?;
            fs::set_permissions(
                dir.join("new"),
                std::os::unix::fs::PermissionsExt::from_mode(0o644),
            )?;
            fs::rename(dir.join("new"), dir.join(name))?;
        }
        *current = Current { roots: Some(roots.clone()), certificates, client: None };
        Ok(())
    }

    /// What verifies a real host. It does not trust the session's authority.
    pub(super) fn client(&self) -> io::Result<Arc<ClientConfig>> {
        let mut current = self.current.lock();
        if let Some(client) = &current.client {
            return Ok(Arc::clone(client));
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(current.certificates.iter().cloned());
        for dir in current.roots.iter().flat_map(|roots| &roots.dirs) {
            store.add_parsable_certificates(
                rustls_native_certs::load_certs_from_paths(None, Some(dir)).certs,
            );
        }
        let builder =
            ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
        let mut client =
            builder.map_err(io::Error::other)?.with_root_certificates(store).with_no_client_auth();
        client.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::clone(current.client.insert(Arc::new(client))))
    }
}

fn pem_text<'c>(certificates: impl Iterator<Item = &'c CertificateDer<'static>>) -> Vec<u8> {
    let blocks = Vec::from_iter(certificates.map(|it| Pem::new("CERTIFICATE", it.as_ref())));
    pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF))
        .into_bytes()
}

/// A JKS file of trusted certificates. The JVM checks the digest at its end only if it is given a password.
fn key_store(certificates: &[&CertificateDer]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&index.to_string()));
        store.extend(0u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.as_ref());
    }
    store.extend([0; 20]);
    store
}
