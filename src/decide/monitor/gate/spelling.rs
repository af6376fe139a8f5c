//! The owner's own names for repositories and hosts: git's `insteadOf`, and ssh's aliases.

use crate::decide::monitor::Setting;
use crate::decide::policy::{RemoteUrl, Scheme, wildcard_match};

#[derive(Debug, Default)]
pub struct Spellings {
    pub rewrites: Vec<Rewrite>,
    pub ssh_hosts: Vec<SshHost>,
}

/// `url.TO.insteadOf = FROM`, or `pushInsteadOf`.
#[derive(Debug)]
pub struct Rewrite {
    pub from: String,
    pub to: String,
    pub is_for_push: bool,
}

impl Rewrite {
    pub fn of(Setting { key, value }: &Setting) -> Option<Self> {
        let is_for_push = match (key.section.as_str(), key.name.as_str()) {
            ("url", "insteadof") => false,
            ("url", "pushinsteadof") => true,
            _ => return None,
        };
        Some(Self { from: value.clone(), to: key.subsection.clone()?, is_for_push })
    }
}

/// A `Host` section of ssh's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SshHost {
    pub patterns: Vec<String>,
    /// `HostName`.
    pub name: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
}

impl SshHost {
    fn covers(&self, host: &str) -> bool {
        let matches = |pattern: &str| wildcard_match(pattern.as_bytes(), host.as_bytes());
        self.patterns.iter().any(|pattern| matches(pattern))
            && !self.patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
    }
}

impl Spellings {
    /// The URL that the owner's git would use for `url`: the longest prefix wins, and of those the first.
    pub fn rewrite(&self, url: &str, is_push: bool) -> String {
        let fits = |rule: &&Rewrite| url.starts_with(&rule.from) && (is_push || !rule.is_for_push);
        let rules = self.rewrites.iter().rev().filter(fits);
        match rules.max_by_key(|rule| (rule.is_for_push, rule.from.len())) {
            Some(rule) => url.replacen(&rule.from, &rule.to, 1),
            None => url.to_owned(),
        }
    }

    /// `url` with the host, user and port that the owner's ssh would use.
    pub fn resolve(&self, url: &RemoteUrl) -> RemoteUrl {
        let applies = |section: &&SshHost| url.scheme == Scheme::Ssh && section.covers(&url.host);
        let sections = || self.ssh_hosts.iter().filter(applies);
        let name = sections().find_map(|section| section.name.as_ref());
        RemoteUrl {
            host: name.map_or_else(|| url.host.clone(), |name| name.replace("%h", &url.host)),
            user: url.user.clone().or_else(|| sections().find_map(|section| section.user.clone())),
            port: url.port.or_else(|| sections().find_map(|section| section.port)),
            ..url.clone()
        }
    }
}
