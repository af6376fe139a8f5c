//! The rules for hosts: what a connection is judged as, and at which addresses a host may be.

use std::net::IpAddr;

use super::address::{Scope, embedded_ipv4};
use super::target::Target;
use super::{Flow, Outlet};
use crate::decide::policy::{HostKind, HostPattern, Policy};

/// What `flow` to or from `target` is judged as. `None` needs no decision: a provider's answers
/// hold nothing that the session did not send, so they raise nothing. `name` goes in the record.
pub fn crossing<'a>(
    policy: &'a Policy,
    target: &Target,
    name: &'a str,
    operation: &'a str,
    flow: Flow,
) -> Option<(Flow, Outlet<'a>)> {
    let host = policy.host(target.host(), target.port());
    let flow = match (host.listed, flow) {
        (Some(_), Flow::Receive) => return None,
        (Some(_), _) => Flow::Send,
        (None, flow) => flow,
    };
    Some((flow, outlet(policy, target, name, operation)))
}

pub fn outlet<'a>(
    policy: &'a Policy,
    target: &Target,
    name: &'a str,
    operation: &'a str,
) -> Outlet<'a> {
    let host = policy.host(target.host(), target.port());
    let is_shared = policy.is_shared_host(target.host(), target.port());
    Outlet { operation, target: name, level: host.level, is_shared, rule: host.rule }
}

pub fn kind(policy: &Policy, target: &Target) -> HostKind {
    policy.host(target.host(), target.port()).listed.map_or(HostKind::Any, |host| host.kind)
}

/// A connection whose bytes are judged as `judged_as` ends when a reload gives its host another kind.
pub fn changed_kind_rule(
    policy: &Policy,
    target: &Target,
    judged_as: HostKind,
) -> Option<&'static str> {
    (kind(policy, target) != judged_as)
        .then_some("the policy has changed this host's kind: connect again")
}

/// The last scope in which the policy lets this host have an address.
///
/// Whoever controls one name under a wildcard could point it at this machine or at a cloud's
/// metadata service, so a wildcard opens private networks only. One that spells loopback
/// addresses, such as `127.*` or `*.localhost`, opens those too.
///
/// A host with a kind may have been listed at a session's request, and no provider, registry or
/// documentation is at a metadata address. So its name never leads there.
pub fn reach(policy: &Policy, target: &Target) -> Scope {
    let (host, port) = (target.host(), target.port());
    let is_exact = |pattern: &HostPattern| pattern.host() == host && pattern.matches(host, port);
    if !policy.host(host, port).named {
        Scope::Internet
    } else if policy.gates().admitted().any(is_exact) {
        let is_name_with_kind = target.literal().is_none() && kind(policy, target) != HostKind::Any;
        if is_name_with_kind { Scope::Loopback } else { Scope::Platform }
    } else if target.literal().is_some() || target.is_loopback() {
        Scope::Loopback
    } else {
        Scope::Private
    }
}

/// An address of a host, and what the gate has found out about it.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub ip: IpAddr,
    /// One of this machine's interfaces has it.
    pub is_assigned_here: bool,
    /// Some run of this user's has opened the host's port with `--forward`.
    pub port_is_forwarded: bool,
}

/// The rule that forbids a connection to `target` at `address`, if there is one.
pub fn forbidding_rule(policy: &Policy, target: &Target, address: Address) -> Option<String> {
    let ip = address.ip.to_canonical();
    let embedded = if let IpAddr::V6(ip) = ip { embedded_ipv4(ip) } else { None };
    let spellings = [Some(ip), embedded.map(IpAddr::from)].into_iter().flatten();
    let spellings: Vec<_> = spellings.map(|ip| ip.to_string()).collect();
    let port = target.port();

    let is_denied = |entry: &&HostPattern| spellings.iter().any(|ip| entry.matches(ip, port));
    if let Some(entry) = policy.gates().denylist.iter().find(is_denied) {
        return Some(entry.rule.clone());
    }
    let least = if address.is_assigned_here { Scope::Private } else { Scope::Internet };
    if Scope::of(ip).max(least) > reach(policy, target) {
        let kinds = "a loopback, private, link-local or cloud metadata address";
        return Some(format!("{kinds} that the policy does not name"));
    }
    // Otherwise another name for a classified address would read from it without a raise.
    let by_name = policy.host(target.host(), port);
    let mut by_address = spellings.iter().map(|ip| policy.host(ip, port));
    match by_address.find(|host| !by_name.named && host.named && host.level > by_name.level) {
        Some(host) => Some(format!("an unlisted name for {}", host.rule)),
        None => forwarded_port_rule(address).map(str::to_owned),
    }
}

/// A forwarded port carries data of any level out of its run, so no session may connect to it.
pub fn forwarded_port_rule(address: Address) -> Option<&'static str> {
    let ip = address.ip.to_canonical();
    (address.port_is_forwarded && (ip.is_loopback() || ip.is_unspecified()))
        .then_some("a port that `run --forward` opened is closed to every session")
}

/// For the same reason, only the owner's processes may. `peer` is `None` if its user is not known.
pub fn may_use_forwarded_port(peer: Option<u32>, owner: u32) -> bool {
    peer == Some(owner)
}

/// Whether the owner's proxy might answer a request with a copy of it, which would show the session
/// the login that the gate adds.
pub fn may_be_echoed<'h>(method: &str, mut header_names: impl Iterator<Item = &'h str>) -> bool {
    method.eq_ignore_ascii_case("TRACE")
        || header_names.any(|name| name.eq_ignore_ascii_case("max-forwards"))
}

/// The services on the host's loopback that the policy names with a port, such as a local model.
///
/// Many programs never use a proxy for `localhost`, so these appear at the same port in a run.
pub fn local_services(policy: &Policy) -> impl Iterator<Item = Target> {
    let local = policy.gates().admitted().filter(|pattern| is_usual_loopback(pattern.host()));
    local.filter_map(|pattern| Target::new(pattern.host(), pattern.port()?).ok())
}

/// The names that mean a run's loopback: all but those that the policy uses for the host's.
pub fn run_loopback_names(policy: &Policy) -> Vec<String> {
    let means_host = |pattern: &HostPattern, name: &str| {
        pattern.host() != "*"
            && pattern.matches(name, pattern.port().unwrap_or_default())
            && (pattern.port().is_none() || !is_usual_loopback(pattern.host()))
    };
    ["localhost", "127.0.0.1", "::1", "0.0.0.0"]
        .into_iter()
        .filter(|name| !policy.gates().admitted().any(|pattern| means_host(pattern, name)))
        .map(String::from)
        .collect()
}

fn is_usual_loopback(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::level::Level;
    use crate::decide::policy::ListedHost;

    /// `model.example` is a provider, `192.0.2.66` is denied, and each of `hosts` is INTERNAL.
    fn policy(hosts: &[(&str, Option<u16>)]) -> Policy {
        let pattern = |host: &str, port| HostPattern::new(host, port, format!("rule {host}"));
        let mut builder = Policy::builder(Level::Internal, "/home/a");
        let gates = builder.gates();
        gates.hosts.push(ListedHost::new(pattern("model.example", None), Level::Confidential));
        gates.denylist.push(pattern("192.0.2.66", None));
        gates
            .domains
            .extend(hosts.iter().map(|&(host, port)| (pattern(host, port), Level::Internal)));
        builder.build()
    }

    fn at(ip: &str) -> Address {
        Address { ip: ip.parse().unwrap(), is_assigned_here: false, port_is_forwarded: false }
    }

    fn refusal(pattern: &str, host: &str, address: Address) -> Option<String> {
        forbidding_rule(&policy(&[(pattern, None)]), &Target::new(host, 80).unwrap(), address)
    }

    #[test]
    fn a_provider_is_only_sent_to() {
        let policy = policy(&[("wiki.example", None)]);
        let judged = |host| {
            let target = Target::new(host, 443).unwrap();
            [Flow::Send, Flow::Receive, Flow::Call].map(|flow| {
                crossing(&policy, &target, host, "connect", flow).map(|(flow, it)| (flow, it.level))
            })
        };
        let sent = Some((Flow::Send, Some(Level::Confidential)));
        assert_eq!(judged("model.example"), [sent, None, sent]);
        let as_asked = [Flow::Send, Flow::Receive, Flow::Call];
        assert_eq!(judged("wiki.example"), as_asked.map(|it| Some((it, Some(Level::Internal)))));
        assert_eq!(judged("192.0.2.66"), as_asked.map(|it| Some((it, None))));
    }

    #[test]
    fn a_more_precise_rule_reaches_further() {
        let addresses = ["203.0.113.7", "100.64.0.1", "127.0.0.1", "100.100.100.200"];
        for (pattern, host, reached) in [
            ("other.example", "a.example", 1),
            ("*", "a.example", 1),
            ("*.example", "a.example", 2),
            ("*.localhost", "a.localhost", 3),
            ("a.example", "a.example", 4),
        ] {
            for (index, ip) in addresses.into_iter().enumerate() {
                assert_eq!(
                    refusal(pattern, host, at(ip)).is_none(),
                    index < reached,
                    "{pattern} {ip}"
                );
            }
        }
    }

    #[test]
    fn the_name_of_a_host_with_a_kind_reaches_all_but_metadata_services() {
        for (_, kind) in HostKind::NAMED {
            let mut builder = Policy::builder(Level::Internal, "/home/a");
            let pattern = |host| HostPattern::new(host, None, String::new());
            for host in ["a.example", "*.wild.example", "100.100.100.200"] {
                let entry = ListedHost::new(pattern(host), Level::Internal);
                builder.gates().hosts.push(ListedHost { kind, ..entry });
            }
            builder.gates().allowlist.push(pattern("b.wild.example"));
            let policy = builder.build();
            let reached = |host| reach(&policy, &Target::new(host, 80).unwrap());
            let by_name = if kind == HostKind::Any { Scope::Platform } else { Scope::Loopback };
            assert_eq!(["a.example", "b.wild.example"].map(reached), [by_name; 2], "{kind}");
            assert_eq!(reached("100.100.100.200"), Scope::Platform, "{kind}");
        }
    }

    #[test]
    fn a_wildcard_over_addresses_leaves_out_metadata_services() {
        for (pattern, ip, allowed) in [
            ("100.*", "100.64.0.1", true),
            ("127.*", "127.0.0.2", true),
            ("100.*", "100.100.100.200", false),
            ("*.*", "169.254.169.254", false),
            ("fd*", "fd00:ec2::254", false),
            ("100.100.100.200", "100.100.100.200", true),
        ] {
            assert_eq!(refusal(pattern, ip, at(ip)).is_none(), allowed, "{pattern} {ip}");
        }
    }

    #[test]
    fn a_public_address_of_this_machine_is_private() {
        let here = Address { is_assigned_here: true, ..at("203.0.113.1") };
        assert!(refusal("*", "a.example", here).is_some());
        assert_eq!(refusal("*.example", "a.example", here), None);
    }

    #[test]
    fn a_rule_for_an_address_holds_under_any_name_and_translation() {
        for ip in ["192.0.2.66", "::ffff:192.0.2.66", "64:ff9b::192.0.2.66"] {
            assert_eq!(refusal("a.example", "a.example", at(ip)).unwrap(), "rule 192.0.2.66");
        }
        for ip in ["192.0.2.7", "64:ff9b::192.0.2.7"] {
            let rule = refusal("192.0.2.7", "a.example", at(ip)).unwrap();
            assert_eq!(rule, "an unlisted name for rule 192.0.2.7");
        }
        assert_eq!(refusal("192.0.2.7", "192.0.2.7", at("192.0.2.7")), None);
    }

    #[test]
    fn a_forwarded_port_admits_the_owner_and_no_session() {
        for (ip, refused) in [("127.0.0.1", true), ("::ffff:0.0.0.0", true), ("10.0.0.1", false)] {
            let address = Address { port_is_forwarded: true, ..at(ip) };
            assert_eq!(refusal("a.example", "a.example", address).is_some(), refused, "{ip}");
        }
        let admitted = [Some(1000), Some(0), None].map(|peer| may_use_forwarded_port(peer, 1000));
        assert_eq!(admitted, [true, false, false]);
    }

    #[test]
    fn requests_that_a_proxy_echoes_are_recognised() {
        assert!(may_be_echoed("trace", [].into_iter()));
        assert!(may_be_echoed("OPTIONS", ["Accept", "Max-Forwards"].into_iter()));
        assert!(!may_be_echoed("OPTIONS", ["Accept"].into_iter()));
    }

    #[test]
    fn a_loopback_name_with_a_port_brings_in_that_port_alone() {
        let policy = policy(&[("localhost", Some(11434)), ("127.0.0.1", None), ("*", None)]);
        let services: Vec<_> = local_services(&policy).map(|it| it.to_string()).collect();
        assert_eq!(services, ["localhost:11434"]);
        assert_eq!(run_loopback_names(&policy), ["localhost", "::1", "0.0.0.0"]);
    }
}
