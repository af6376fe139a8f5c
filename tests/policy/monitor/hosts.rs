//! An example on each side of the rules that all kinds of host share, and of those for `read`.

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, Uri};
use proptest::prelude::*;
use taintfs::decide::level::Level;
use taintfs::decide::monitor::gate::request::{self, Asked, Origin, Outgoing, Ruling};
use taintfs::decide::monitor::gate::{Target, host};
use taintfs::decide::policy::{Api, Ecosystem, HostKind, HostPattern, Key, ListedHost, Policy};

const PROVIDER: HostKind = HostKind::Provider(Api::Anthropic);
const NPM: HostKind = HostKind::Registry(Ecosystem::Npm);

fn pattern(host: &str) -> HostPattern {
    HostPattern::new(host, None, String::new())
}

fn target(host: &str) -> Target {
    Target::new(host, 443).unwrap()
}

fn listed(host: &str, kind: HostKind) -> ListedHost {
    ListedHost { kind, ..ListedHost::new(pattern(host), Level::Internal) }
}

fn policy() -> Policy {
    let mut builder = Policy::builder(Level::Internal, "/h");
    let key = Some(Key::Variable("KEY".into()));
    builder
        .gates()
        .hosts
        .extend([listed("docs", HostKind::Read), ListedHost { key, ..listed("private", NPM) }]);
    builder.gates().shared_hosts.push(pattern("wiki"));
    builder.build()
}

fn read(request: &Request<Bytes>) -> Option<Outgoing> {
    let (target, host, taint) =
        (&target("docs"), &listed("docs", HostKind::Read), Level::Internal.into());
    match request::judge(Asked { request, wants_upgrade: false, target, host, taint }) {
        Ruling::Send(outgoing) => Some(*outgoing),
        _ => None,
    }
}

proptest! {
    #[test]
    fn a_read_host_gets_a_url_and_nothing_that_the_session_adds(
        method in "GET|HEAD|POST|PUT|get|OPTIONS",
        body in "(MARK)?",
        header in "cookie|authorization|referer|x-[a-z]{1,8}",
    ) {
        let request = Request::builder().method(&*method).uri("/a?b").header(header, "MARK").header("range", "bytes=1-");
        let sent = read(&request.body(body.clone().into()).unwrap());
        prop_assert_eq!(sent.is_some(), ["GET", "HEAD"].contains(&&*method) && body.is_empty());
        if let Some(sent) = sent.map(|sent| format!("{sent:?}")) {
            prop_assert!(sent.contains("/a?b") && sent.contains("bytes=1-") && !sent.contains("MARK"));
        }
    }
}

#[test]
fn listed_and_shared_hosts_take_every_compartment() {
    let policy = policy();
    let shared = ["docs", "wiki", "other"]
        .map(|name| host::outlet(&policy, &target(name), "", "").is_shared);
    assert_eq!(shared, [true, true, false]);
}

#[test]
fn a_connection_ends_when_its_hosts_kind_changes() {
    let ends = |kind| host::changed_kind_rule(&policy(), &target("docs"), kind).is_some();
    assert_eq!([HostKind::Read, HostKind::Any].map(ends), [false, true]);
}

#[test]
fn only_a_private_registry_itself_redirects_to_its_packages() {
    let is_followed = |from| {
        let (from, to) = (
            Origin { target: target(from), is_tls: true },
            HeaderValue::from_static("https://private/b"),
        );
        request::redirect(&policy(), &from, &Uri::from_static("/a"), &to).is_ok()
    };
    assert_eq!(["private", "docs"].map(is_followed), [true, false]);
}

#[test]
fn each_kind_has_its_limit_and_its_form_of_error() {
    assert!(request::max_body(PROVIDER) > request::max_body(NPM));
    for (kind, status, expected) in [
        (PROVIDER, 403, (400, true)),
        (PROVIDER, 502, (502, true)),
        (NPM, 403, (403, true)),
        (HostKind::Read, 403, (403, false)),
    ] {
        let error = request::error(kind, StatusCode::from_u16(status).unwrap(), "why");
        assert_eq!((error.status().as_u16(), error.body().starts_with(b"{")), expected);
    }
}

#[test]
fn a_url_without_a_port_has_its_schemes() {
    let port = |url| Target::of_url(url).unwrap().port();
    let urls = ["http://a.example", "https://a.example", "http://a.example:8080"];
    assert_eq!(urls.map(port), [80, 443, 8080]);
}
