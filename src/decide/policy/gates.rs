//! The levels of MCP servers, channels and hosts. Each `rule` is printable text for the record.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Policy;
use super::host_pattern::{HostPattern, canonical_host};
use super::hosts::ListedHost;
use super::remotes::Remote;
use crate::decide::level::Level;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tables {
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub channels: BTreeMap<String, Channel>,
    /// `taintfs.hosts`.
    pub hosts: Vec<ListedHost>,
    /// `web.domains.classifications`, in the file's order.
    pub domains: Vec<(HostPattern, Level)>,
    pub allowlist: Vec<HostPattern>,
    pub denylist: Vec<HostPattern>,
    /// The hosts in `taintfs.shared`.
    pub shared_hosts: Vec<HostPattern>,
    /// `taintfs.remotes`.
    pub remotes: Vec<Remote>,
    /// `taintfs.sockets`, by real path.
    pub sockets: BTreeMap<PathBuf, NamedSocket>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedSocket {
    pub level: Level,
    /// It is trusted with every compartment.
    pub is_shared: bool,
    pub rule: String,
}

impl Tables {
    /// Every pattern that lets a host in.
    pub fn admitted(&self) -> impl Iterator<Item = &HostPattern> {
        let listed = self.hosts.iter().map(|host| &host.pattern);
        listed.chain(self.domains.iter().map(|(pattern, _)| pattern)).chain(&self.allowlist)
    }

    /// The entry of `web.domains.classifications` that puts a host above PUBLIC, whatever the allowlist
    /// says, at `port` or else at any port. Ports that `taintfs.hosts` has taken over do not count.
    pub fn classification(&self, name: &str, port: Option<u16>) -> Option<&HostPattern> {
        let name = canonical_host(name);
        // Port 0 stands for all those that no pattern names.
        let ports = self.admitted().filter_map(HostPattern::port).chain([0]);
        let ports: Vec<_> = port.map_or_else(|| ports.collect(), |port| vec![port]);
        let is_unlisted =
            |port: &u16| !self.hosts.iter().any(|host| host.pattern.matches(&name, *port));
        let entry = |port| most_specific(&self.domains, |(pattern, _)| pattern, &name, port);
        let mut entries = ports.into_iter().filter(is_unlisted).filter_map(entry);
        entries.find(|(_, level)| *level > Level::Public).map(|(pattern, _)| pattern)
    }
}

/// A command that runs outside the confinement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// The program as the policy writes it.
    pub name: String,
    /// Where it was found at load: absolute, and frozen. With `None` it must not be looked for again.
    pub program: Option<PathBuf>,
    /// The arguments. One that names a file beside the policy has been made absolute.
    pub args: Vec<String>,
    /// The real paths of the program and of the scripts among its arguments.
    pub scripts: Vec<PathBuf>,
    /// The directories that are frozen because it imports from them.
    pub code: Vec<PathBuf>,
    /// A directory that it imports from and that sessions work in. With `Some` it must not start.
    pub exposed: Option<PathBuf>,
}

impl Command {
    /// Why it may not start although its program was found, and what to do. Printable.
    pub fn hazard(&self) -> Option<String> {
        let dir = crate::os::text::printable(self.exposed.as_ref()?);
        Some(format!(
            "it would import code from {dir}, where a session can write: move the script to a \
             directory of its own that no rule names"
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpServer {
    /// `None` is UNTRUSTED: the server is never started.
    pub level: Option<Level>,
    pub enabled: bool,
    /// It is trusted with every compartment.
    pub is_shared: bool,
    /// `None` when the entry has neither `command` nor `url`.
    pub transport: Option<Transport>,
    /// As written: `keychain:` and `secret:` references are not resolved.
    pub env: BTreeMap<String, String>,
    pub rule: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transport {
    Stdio(Command),
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub level: Level,
    /// `user_classifications`.
    pub recipients: BTreeMap<String, Level>,
    pub deliver: Option<Command>,
    /// It is trusted with every compartment.
    pub is_shared: bool,
    pub rule: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host<'p> {
    /// `None` when the denylist or the allowlist shuts the host out.
    pub level: Option<Level>,
    /// Its entry in `taintfs.hosts`. What such a host answers raises nothing.
    pub listed: Option<&'p ListedHost>,
    /// An entry other than a bare `*` admits this host, so it may be at a private address.
    pub named: bool,
    pub rule: &'p str,
}

impl<'p> Host<'p> {
    fn classified(pattern: &'p HostPattern, level: Level, listed: Option<&'p ListedHost>) -> Self {
        Self { level: Some(level), listed, named: pattern.host() != "*", rule: &pattern.rule }
    }
}

impl Policy {
    pub fn gates(&self) -> &Tables {
        &self.gates
    }

    /// Whether a host is trusted with every compartment. Those in `taintfs.hosts` are.
    pub fn is_shared_host(&self, name: &str, port: u16) -> bool {
        let canonical = canonical_host(name);
        self.gates.shared_hosts.iter().any(|pattern| pattern.matches(&canonical, port))
            || self.host(name, port).listed.is_some()
    }

    pub fn mcp_server(&self, name: &str) -> Option<&McpServer> {
        self.gates.mcp_servers.get(name)
    }

    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.gates.channels.get(name)
    }

    /// Judges a host name or address: the denylist first, then `taintfs.hosts`, then the allowlist,
    /// then the most specific of `web.domains.classifications`. Anything else is PUBLIC.
    pub fn host(&self, name: &str, port: u16) -> Host<'_> {
        let name = canonical_host(name);
        let matches = |pattern: &&HostPattern| pattern.matches(&name, port);
        let Tables { hosts, domains, allowlist, denylist, .. } = &self.gates;
        let denied = |rule| Host { level: None, listed: None, named: false, rule };

        if let Some(pattern) = denylist.iter().find(matches) {
            return denied(&pattern.rule);
        }
        if let Some(host) = most_specific(hosts, |host| &host.pattern, &name, port) {
            return Host::classified(&host.pattern, host.level, Some(host));
        }
        let allowed = allowlist.iter().filter(matches).max_by_key(|entry| entry.specificity());
        if allowed.is_none() && !allowlist.is_empty() {
            return denied("not in web.domains.allowlist");
        }
        let domain = most_specific(domains, |(pattern, _)| pattern, &name, port);
        domain.map(|(pattern, level)| Host::classified(pattern, *level, None)).unwrap_or(Host {
            level: Some(Level::Public),
            listed: None,
            named: allowed.is_some_and(|pattern| pattern.host() != "*"),
            rule: allowed.map_or("unlisted host: PUBLIC", |pattern| &pattern.rule),
        })
    }
}

/// Of equal entries, the first wins.
fn most_specific<'p, T>(
    entries: &'p [T],
    pattern: fn(&T) -> &HostPattern,
    name: &str,
    port: u16,
) -> Option<&'p T> {
    let matching = entries.iter().rev().filter(|entry| pattern(entry).matches(name, port));
    matching.max_by_key(|entry| pattern(entry).specificity())
}
