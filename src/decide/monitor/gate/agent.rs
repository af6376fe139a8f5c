//! The rules for a known agent in a project, whose taint and ceiling are both its label.

use super::{Target, accepted, mcp};
use crate::decide::label::Label;
use crate::decide::policy::Policy;

/// The provider to name in refusing to start an agent, if it could use none at `label`.
///
/// `expected` are the hosts that it uses unless its settings say otherwise, and with none nothing is
/// known. `mentioned` are all hosts in those settings, of which only listed providers count.
pub fn barred_provider<'t>(
    policy: &Policy,
    label: Label,
    expected: &'t [Target],
    mentioned: &'t [Target],
) -> Option<&'t Target> {
    let host = |target: &Target| policy.host(target.host(), target.port());
    let is_listed = |target: &&Target| host(target).listed.is_some();
    let may_receive = |target: &Target| {
        let is_shared = policy.is_shared_host(target.host(), target.port());
        host(target).level.is_some_and(|level| label.flows_to(accepted(level, is_shared)))
    };
    let mut candidates = mentioned.iter().filter(is_listed).chain(expected);
    let first = expected.first().filter(|_| !candidates.clone().any(may_receive))?;
    candidates.find(is_listed).or(Some(first))
}

/// The MCP servers that the project can call. It does not learn the names of the others.
pub fn callable_servers(policy: &Policy, label: Label) -> Vec<&str> {
    let servers = policy.gates().mcp_servers.iter().filter(|(_, server)| {
        server.transport.is_some() && mcp::is_at_level(label, mcp::level(server), server.is_shared)
    });
    servers.map(|(name, _)| name.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::level::Level;
    use crate::decide::policy::{HostPattern, ListedHost, McpServer, Transport};

    #[test]
    fn a_project_gets_the_servers_at_its_level_that_can_start() {
        let mut builder = Policy::builder(Level::Internal, "/home/a");
        for (name, level, has_url) in [
            ("low", Level::Public, true),
            ("same", Level::Internal, true),
            ("nowhere", Level::Internal, false),
        ] {
            let server = McpServer {
                level: Some(level),
                enabled: true,
                is_shared: false,
                transport: has_url.then(|| Transport::Url(name.into())),
                env: Default::default(),
                rule: String::new(),
            };
            builder.gates().mcp_servers.insert(name.into(), server);
        }
        assert_eq!(callable_servers(&builder.build(), Level::Internal.into()), ["same"]);
    }

    #[test]
    fn an_agent_starts_if_any_provider_of_its_may_receive_the_label() {
        let mut builder = Policy::builder(Level::Internal, "/home/a");
        for (host, level) in [("low", Level::Internal), ("high", Level::Confidential)] {
            builder
                .gates()
                .hosts
                .push(ListedHost::new(HostPattern::new(host, None, host.into()), level));
        }
        let policy = builder.build();
        let targets = |hosts: &str| -> Vec<_> {
            hosts.split_whitespace().map(|host| Target::new(host, 443).unwrap()).collect()
        };
        for (label, expected, mentioned, barred) in [
            ("INTERNAL", "low", "", None),
            ("PUBLIC", "unlisted", "", None),
            ("INTERNAL", "unlisted", "other", Some("unlisted")),
            ("CONFIDENTIAL", "unlisted low", "", Some("low")),
            ("CONFIDENTIAL{acme}", "low high", "", None),
            ("CONFIDENTIAL", "low", "high", None),
            ("RESTRICTED", "unlisted", "high", Some("high")),
            ("RESTRICTED", "", "low", None),
        ] {
            let (expected, mentioned) = (targets(expected), targets(mentioned));
            let found = barred_provider(&policy, label.parse().unwrap(), &expected, &mentioned);
            assert_eq!(found.map(Target::host), barred, "{label} {expected:?}");
        }
    }
}
