//! An example on each side of each rule for the owner's keys.

use std::collections::BTreeMap;

use taintfs::decide::level::Level::Internal;
use taintfs::decide::monitor::gate::keys::{self, Endpoint, Presented, Source};
use taintfs::decide::monitor::gate::{Target, Variable};
use taintfs::decide::policy::{
    Api, Ecosystem, HostKind, HostPattern, Key, ListedHost, Policy, key_files, providers,
};

const HOME: &str = "api.anthropic.com";
const GATEWAY: &str = "gateway.example";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const LOGIN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

fn listed(name: &str) -> ListedHost {
    ListedHost::new(HostPattern::new(name, None, String::new()), Internal)
}

/// A gateway whose key is in `CORP_KEY`, a provider with no `key`, and two tunnels.
fn policy() -> Policy {
    let mut builder = Policy::builder(Internal, "/h");
    let (kind, key) = (HostKind::Provider(Api::Anthropic), Some(Key::Variable("CORP_KEY".into())));
    builder.gates().hosts.extend([
        ListedHost { kind, key, ..listed(GATEWAY) },
        listed(HOME),
        ListedHost { kind: HostKind::Any, ..listed("api.openai.com") },
        listed("*"),
    ]);
    builder.build()
}

fn target(host: &str) -> Target {
    Target::new(host, 443).unwrap()
}

fn endpoint(host: &str) -> Endpoint {
    (host.into(), 443)
}

fn base_urls(host: Option<&str>) -> BTreeMap<String, Endpoint> {
    let names = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"];
    host.iter().flat_map(|host| names.map(|name| (name.into(), endpoint(host)))).collect()
}

fn variable(name: &str, host: Option<&str>) -> Variable {
    let endpoint = host.map(endpoint);
    Variable { name: name.into(), looks_secret: true, is_requested: false, endpoint }
}

#[test]
fn the_gate_keeps_a_variable_only_if_it_can_use_it() {
    for (name, host, expected) in [
        ("CORP_KEY", None, true),
        ("OTHER_KEY", None, false),
        (API_KEY, None, true),
        ("OPENAI_API_KEY", None, false),
        ("OPENAI_API_KEY", Some(GATEWAY), true),
        (API_KEY, Some("a.tunnel.example"), false),
    ] {
        assert_eq!(keys::keeps(&policy(), &variable(name, host)), expected, "{name} {host:?}");
    }
}

#[test]
fn a_run_gets_a_key_variable_where_only_the_policy_names_a_key() {
    let missing = |set: &str, host| {
        keys::missing_variables(&policy(), &[variable(set, None)], &base_urls(host))
    };
    assert_eq!(missing("EDITOR", Some(GATEWAY)), [API_KEY, "OPENAI_API_KEY"]);
    assert_eq!(missing(TOKEN, Some(GATEWAY)), ["OPENAI_API_KEY"]);
    assert_eq!(missing("EDITOR", None), [""; 0]);
}

#[test]
fn a_variable_goes_only_where_it_would_go_outside() {
    let (host, gateway) = (listed(HOME), endpoint(GATEWAY));
    let (plain, redirected) = (|name| (name, None), |name| (name, Some(&gateway)));
    for (to, wanted, kept, expected) in [
        (HOME, None, &[plain(API_KEY)][..], Some(API_KEY)),
        (GATEWAY, Some(API_KEY), &[plain(API_KEY)], None),
        (HOME, Some(API_KEY), &[redirected(API_KEY)], None),
        (GATEWAY, None, &[redirected(API_KEY)], Some(API_KEY)),
        ("other.example", None, &[redirected(API_KEY)], None),
        (HOME, Some("OPENAI_API_KEY"), &[plain("OPENAI_API_KEY")], None),
        (HOME, Some(TOKEN), &[plain(API_KEY), plain(TOKEN)], Some(TOKEN)),
        (HOME, Some(LOGIN), &[redirected(LOGIN)], Some(LOGIN)),
        (HOME, None, &[plain(LOGIN)], None),
    ] {
        let source = wanted.map(String::from);
        let presented = Presented { header: keys::ANTHROPIC_HEADER, source };
        let chosen = keys::choose(&host, &target(to), Some(&presented), kept.iter().copied());
        assert_eq!(chosen, expected.map(Source::Variable), "{to} {wanted:?} {kept:?}");
    }
    let other_port = Target::new(HOME, 8443).unwrap();
    assert_eq!(keys::choose(&host, &other_port, None, [plain(API_KEY)].into_iter()), None);
}

#[test]
fn a_login_is_no_key_for_a_gateway() {
    let has_key = |set| keys::has_key_variable(&providers::ANTHROPIC, |name| name == set);
    assert_eq!([TOKEN, LOGIN, "OPENAI_API_KEY"].map(has_key), [true, false, false]);
}

/// A line has a stored key, the host that asks, and then where a gateway is named: in the key's `file` or in a
/// `variable`. `overridden` says that Claude Code's settings have a key.
#[test]
fn a_stored_key_goes_only_where_its_agent_would_send_it() {
    let table = "
        codex-provider api.openai.com => true
        codex-provider gateway.example => false
        codex-provider api.openai.com file => false
        codex-provider gateway.example file => true
        codex-provider other.example file => false
        claude-login api.anthropic.com => true
        claude-login api.anthropic.com variable => true
        claude-login gateway.example => false
        claude-login gateway.example variable => true
        claude-login gateway.example variable overridden => false
        claude-settings-oauth api.anthropic.com file => true
        codex-key api.openai.com variable => true
        codex-key gateway.example => false
        codex-key gateway.example variable overridden => true
        codex-login chatgpt.com variable => true
        codex-login gateway.example variable => false";
    for line in table.trim().lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let gateway_in = |place| words.contains(&place).then_some(GATEWAY);
        let answer = keys::may_get_stored(
            &target(words[1]),
            key_files::named(words[0]).expect(line),
            gateway_in("file").map(target).as_ref(),
            &base_urls(gateway_in("variable")),
            || words.contains(&"overridden"),
        );
        assert_eq!(answer, line.ends_with("true"), "{line}");
    }
}

#[test]
fn only_a_tunnel_that_the_owner_has_named_gets_the_real_key() {
    let needs_real = |name, in_file: Option<&str>| {
        keys::needs_real(&policy(), key_files::named(name).unwrap().1, in_file.map(target).as_ref())
    };
    assert!(needs_real("codex-key", None));
    assert!(!needs_real("claude-console", None));
    assert!(!needs_real("codex-provider", Some("a.tunnel.example")));
}

#[test]
fn a_keys_form_chooses_its_header_and_else_the_client_does() {
    let presented = Presented { header: keys::AZURE_HEADER, source: None };
    for (api, is_presented, key, expected) in [
        (Api::Anthropic, true, "sk-ant-api1", "x-api-key: sk-ant-api1"),
        (Api::Anthropic, true, "sk-ant-oat1", "authorization: Bearer sk-ant-oat1"),
        (Api::Anthropic, true, "k", "api-key: k"),
        (Api::Anthropic, false, "k", "x-api-key: k"),
        (Api::Gemini, true, "AIza1", "x-goog-api-key: AIza1"),
        (Api::Gemini, true, "k", "api-key: k"),
        (Api::OpenAi, false, "k", "authorization: Bearer k"),
    ] {
        let (name, value) = keys::provider_header(api, is_presented.then_some(&presented), key);
        assert_eq!(format!("{name}: {value}"), expected);
    }
    for (ecosystem, key, expected) in [
        (Ecosystem::Npm, "Bearer a", "Bearer a"),
        (Ecosystem::Npm, "Basic YTpi", "Basic YTpi"),
        (Ecosystem::Npm, "a:b", "Basic YTpi"),
        (Ecosystem::Npm, "a", "Bearer a"),
        (Ecosystem::Cargo, "a", "a"),
        (Ecosystem::Pypi, "a", "Basic X190b2tlbl9fOmE="),
    ] {
        assert_eq!(keys::registry_header(ecosystem, key), expected);
    }
}
