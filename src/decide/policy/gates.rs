//! The levels of MCP servers, channels and hosts. Each `rule` is printable text for the record.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use super::{Policy, wildcard_match};
use crate::decide::level::Level;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tables {
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub channels: BTreeMap<String, Channel>,
    /// `taintfs.hosts`.
    pub providers: Vec<(HostPattern, Level)>,
    /// `web.domains.classifications`, in the file's order.
    pub domains: Vec<(HostPattern, Level)>,
    pub allowlist: Vec<HostPattern>,
    pub denylist: Vec<HostPattern>,
    /// The hosts in `taintfs.shared`.
    pub shared_hosts: Vec<HostPattern>,
}

impl Tables {
    /// Every pattern that lets a host in.
    pub fn admitted(&self) -> impl Iterator<Item = &HostPattern> {
        let classified = self.providers.iter().chain(&self.domains).map(|(pattern, _)| pattern);
        classified.chain(&self.allowlist)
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

/// A host name or address in which `*` stands for anything, perhaps with a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
    pub rule: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    /// Judged as an MCP server: receiving raises.
    Web,
    /// In `taintfs.hosts`, and judged as a channel: receiving does not raise.
    Provider,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host<'p> {
    /// `None` when the denylist or the allowlist shuts the host out.
    pub level: Option<Level>,
    pub kind: HostKind,
    /// An entry other than a bare `*` admits this host, so it may be at a private address.
    pub named: bool,
    pub rule: &'p str,
}

impl HostPattern {
    pub fn new(host: &str, port: Option<u16>, rule: String) -> Self {
        Self { host: canonical_host(host), port, rule }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// `host` is canonical. `*.x.example` also matches `x.example`, and `10.*` matches addresses
    /// alone, not `10.evil.example`.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        let is_numeric = |text: &str| text.bytes().all(|byte| b"0123456789.*".contains(&byte));
        let same_kind = self.host == "*" || is_numeric(&self.host) == is_numeric(host);
        let same_name = wildcard_match(self.host.as_bytes(), host.as_bytes())
            || self.host.strip_prefix("*.") == Some(host);
        same_kind && same_name && self.port.is_none_or(|own| own == port)
    }

    /// An exact name beats any wildcard, a longer pattern a shorter, and then one with a port wins.
    fn specificity(&self) -> impl Ord + use<> {
        (!self.host.contains('*'), self.host.len(), self.port.is_some())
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
            || self.host(name, port).kind == HostKind::Provider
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
        let Tables { providers, domains, allowlist, denylist, .. } = &self.gates;
        let denied = |rule| Host { level: None, kind: HostKind::Web, named: false, rule };

        if let Some(pattern) = denylist.iter().find(matches) {
            return denied(&pattern.rule);
        }
        if let Some(host) = most_specific(providers, &name, port, HostKind::Provider) {
            return host;
        }
        let allowed = allowlist.iter().filter(matches).max_by_key(|entry| entry.specificity());
        if allowed.is_none() && !allowlist.is_empty() {
            return denied("not in web.domains.allowlist");
        }
        most_specific(domains, &name, port, HostKind::Web).unwrap_or(Host {
            level: Some(Level::Public),
            kind: HostKind::Web,
            named: allowed.is_some_and(|pattern| pattern.host != "*"),
            rule: allowed.map_or("unlisted host: PUBLIC", |pattern| &pattern.rule),
        })
    }
}

fn most_specific<'p>(
    entries: &'p [(HostPattern, Level)],
    name: &str,
    port: u16,
    kind: HostKind,
) -> Option<Host<'p>> {
    let matching = entries.iter().rev().filter(|(pattern, _)| pattern.matches(name, port));
    let (pattern, level) = matching.max_by_key(|(pattern, _)| pattern.specificity())?;
    Some(Host { level: Some(*level), kind, named: pattern.host != "*", rule: &pattern.rule })
}

/// One spelling for each host: lower case, no final dot, and an address in its shortest form.
fn canonical_host(host: &str) -> String {
    let host = host.trim_start_matches('[').trim_end_matches([']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().to_string(),
        Err(_) => host.to_ascii_lowercase(),
    }
}

impl std::fmt::Display for HostPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}
