//! The certificates that the owner's environment trusts. The gate verifies hosts with them and gives
//! runs a copy, so no session may change them.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variables that name a file to use in place of a tool's roots.
pub const BUNDLE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "npm_config_cafile",
    "NIX_SSL_CERT_FILE",
    "DENO_CERT",
    "CODEX_CA_CERTIFICATE",
];
pub const EXTRA_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

/// The system's own: on Debian and Arch, on Fedora, on openSUSE, and on Alpine.
pub const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roots {
    pub bundles: BTreeSet<PathBuf>,
    /// What Node.js trusts beside its own roots.
    pub extra: Option<PathBuf>,
    /// `SSL_CERT_DIR`.
    pub dirs: Vec<PathBuf>,
}

impl Roots {
    pub(super) fn from_variables(variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let file = |name| std::path::absolute(variable(name)?).ok();
        let dirs = variable("SSL_CERT_DIR").unwrap_or_default();
        Self {
            bundles: BUNDLE_VARIABLES.into_iter().filter_map(file).collect(),
            extra: file(EXTRA_VARIABLE),
            dirs: env::split_paths(&dirs).filter(|dir| dir.is_absolute()).collect(),
        }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = &PathBuf> {
        self.bundles.iter().chain(&self.extra).chain(&self.dirs)
    }
}
