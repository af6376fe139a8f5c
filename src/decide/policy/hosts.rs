//! An entry of `taintfs.hosts`: a host that is trusted with a level, and what may be sent to it.

use super::host_pattern::HostPattern;
use super::kind::{Ecosystem, HostKind};
use super::{providers, registries};
use crate::decide::level::Level;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedHost {
    pub pattern: HostPattern,
    /// The highest level that it may receive.
    pub level: Level,
    pub kind: HostKind,
    /// Where the owner's credential for it is, if the entry says.
    pub key: Option<Key>,
    /// The owner has said that its port speaks plain HTTP, so a credential may go there in the clear.
    pub plain_http: bool,
    /// The provider's features that the owner allows above PUBLIC, such as `web_search`.
    pub features: Vec<String>,
    /// Where a registry serves its repositories, if the entry says.
    pub paths: Vec<registries::Base>,
    /// The starts of the module paths that a Go proxy may fetch for a session.
    pub origins: Vec<String>,
}

impl ListedHost {
    /// The entry that a bare level makes. A known name brings its kind.
    pub fn new(pattern: HostPattern, level: Level) -> Self {
        let kind = kind_of_known(pattern.host());
        Self {
            pattern,
            level,
            kind,
            key: None,
            plain_http: false,
            features: Vec::new(),
            paths: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// Where it serves repositories under the name `host`.
    pub fn bases(&self, host: &str, ecosystem: Ecosystem) -> Vec<registries::Base> {
        if self.paths.is_empty() {
            vec![registries::Base::usual(host, ecosystem)]
        } else {
            self.paths.clone()
        }
    }
}

/// The kind that a host has unless its entry gives one.
pub fn kind_of_known(host: &str) -> HostKind {
    let registry = || registries::ecosystem_of(host).map(HostKind::Registry);
    providers::api_of(host).map(HostKind::Provider).or_else(registry).unwrap_or(HostKind::Any)
}

/// Where a credential is kept. A policy never holds one itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// `env:NAME`, in the environment of the owner's `run` or `enter`.
    Variable(String),
    /// `keychain:NAME` or `secret:NAME`, in the Secret Service.
    Keychain(String),
}
