//! Examples for the gates' rules, beyond those beside the rules. No test here opens a connection.

use std::path::Path;

use taintfs::decide::level::Level::{self, Confidential, Internal, Public};
use taintfs::decide::monitor::gate::host::{self, Address};
use taintfs::decide::monitor::gate::mcp::{self, ClientRequest, ServerRequest};
use taintfs::decide::monitor::gate::{self, Scope, Target, channel};
use taintfs::decide::policy::{Area, Channel, HostPattern, Policy};

fn policy(hosts: &[(&str, Option<u16>, Level)]) -> Policy {
    let mut builder = Policy::builder(Internal, "/h").area("/usr", Area::System);
    for &(host, port, level) in hosts {
        builder.gates().domains.push((HostPattern::new(host, port, host.to_owned()), level));
    }
    builder.build()
}

fn target(host: &str) -> Target {
    Target::new(host, 80).unwrap()
}

#[test]
fn the_rarer_address_ranges() {
    let scope = |address: &str| Scope::of(address.parse().unwrap());
    assert_eq!(scope("198.19.0.1"), Scope::Private);
    for address in [
        "192.0.0.8",
        "2001:db8::169.254.10.10",
        "100.100.2.136",
        "147.75.207.207",
        "fd00:c1::1",
        "fd7a:115c:a1e0::53",
    ] {
        assert_eq!(scope(address), Scope::Platform, "{address}");
    }
}

#[test]
fn names_at_the_limits() {
    assert_eq!(target("a_b-c.example").host(), "a_b-c.example");
    let longest = "a.".repeat(126) + "a";
    assert_eq!(target(&longest).host(), longest);
    assert!(target("127.0.0.2").is_loopback() && !target("192.0.2.1").is_loopback());
}

#[test]
fn a_rule_reaches_further_only_at_its_own_port() {
    let policy = policy(&[
        ("*.example", None, Internal),
        ("a.example", Some(8080), Internal),
        ("10.*", None, Internal),
    ]);
    assert_eq!(host::reach(&policy, &target("a.example")), Scope::Private);
    assert_eq!(host::reach(&policy, &target("10.0.0.1")), Scope::Loopback);
}

#[test]
fn only_an_unlisted_name_for_a_higher_address_is_forbidden() {
    let address =
        Address { ip: [192, 0, 2, 7].into(), is_assigned_here: false, port_is_forwarded: false };
    let is_forbidden = |hosts: &[_]| {
        host::forbidding_rule(&policy(hosts), &target("a.example"), address).is_some()
    };
    assert!(is_forbidden(&[("192.0.2.7", None, Confidential)]));
    assert!(!is_forbidden(&[("192.0.2.7", None, Confidential), ("a.example", None, Internal)]));
    assert!(!is_forbidden(&[("192.0.2.7", None, Public)]));
    // A denied name has no level at all. Its own rule refuses it, and the address is not blamed.
    let mut denying = Policy::builder(Internal, "/h");
    denying.gates().denylist.push(HostPattern::new("a.example", None, String::new()));
    assert_eq!(host::forbidding_rule(&denying.build(), &target("a.example"), address), None);
}

#[test]
fn only_the_usual_loopback_names_bring_in_one_port() {
    let policy = policy(&[
        ("127.0.0.1", Some(1), Internal),
        ("::1", Some(2), Internal),
        ("a.example", Some(3), Internal),
    ]);
    assert_eq!(
        Vec::from_iter(host::local_services(&policy).map(|it| it.to_string())),
        ["127.0.0.1:1"]
    );
    assert_eq!(host::run_loopback_names(&policy), ["localhost", "127.0.0.1", "0.0.0.0"]);
}

#[test]
fn a_system_directory_is_searched_for_programs() {
    assert!(gate::may_search_for_programs(&policy(&[]), Path::new("/usr/bin")));
}

#[test]
fn a_recipient_at_the_channels_level_is_not_blamed() {
    let recipients = [("ann".to_owned(), Internal)].into();
    let channel =
        Channel { level: Internal, recipients, deliver: None, is_shared: false, rule: "".into() };
    assert_eq!(channel::level(&channel, Some("ann")), (Internal, None));
}

#[test]
fn what_the_mcp_gate_answers_itself() {
    for (methods, expected) in [
        ("initialize", ClientRequest::Initialize),
        ("ping logging/setLevel", ClientRequest::Acknowledge),
        ("server/discover", ClientRequest::Decline),
        ("tools/list prompts/list resources/list resources/templates/list", ClientRequest::List),
    ] {
        methods.split(' ').for_each(|method| assert_eq!(mcp::client_request(method), expected));
    }
    assert_eq!(["ping", "tools/call", "SECRET"].map(mcp::is_known_request), [true, true, false]);
    assert!(!mcp::forwards_notification("notifications/initialized"));
    assert_eq!(
        mcp::server_request("elicitation/create"),
        ServerRequest::Forward(Some("elicitation"))
    );
}
