//! The rules for the owner's keys: which the gate keeps from a run, and which of them a request gets.
//!
//! A run holds a placeholder that names the key's source. A key goes only to the host that it is for,
//! so a session cannot have one provider's key sent to another.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HeaderName};

use super::{Target, Variable};
use crate::decide::policy::key_files::{self, KeyFile, StoredKey};
use crate::decide::policy::{Api, Ecosystem, HostKind, Key, ListedHost, Policy, providers};

pub const ANTHROPIC_HEADER: HeaderName = HeaderName::from_static("x-api-key");
pub const GEMINI_HEADER: HeaderName = HeaderName::from_static("x-goog-api-key");
pub const AZURE_HEADER: HeaderName = HeaderName::from_static("api-key");

const PLACEHOLDER: &str = "taintfs-placeholder-";
const HTTPS_PORT: u16 = 443;

/// A host and a port that the owner has put in a provider's place.
pub type Endpoint = (String, u16);

/// Which of the owner's credentials a request gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    /// The one that the host's entry names in `key`, as a repository of this ecosystem takes it.
    OfRegistry(Ecosystem),
    OfProvider {
        api: Api,
        target: Target,
        presented: Option<Presented>,
    },
}

/// What the session sent in place of the owner's credential. Its value is never sent on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Presented {
    pub header: HeaderName,
    /// What it stands for, if it is a placeholder.
    pub source: Option<String>,
}

/// What a run holds in place of the variable or stored key with this name.
pub fn placeholder(source: &str) -> String {
    format!("{PLACEHOLDER}{source}")
}

/// The name in a placeholder, which may follow a scheme or end a JWT.
pub fn source_in(credential: &str) -> Option<&str> {
    credential.rsplit_once(PLACEHOLDER).map(|(_, source)| source)
}

/// Whether the gate sees the requests to this host, so that it can put a key into them.
fn is_inspected(policy: &Policy, host: &str, port: u16) -> bool {
    policy.host(host, port).listed.is_some_and(|host| matches!(host.kind, HostKind::Provider(_)))
}

/// Whether the gate takes this variable's value, so that a run needs only a placeholder.
pub fn keeps(policy: &Policy, variable: &Variable) -> bool {
    let is_named = |host: &ListedHost| matches!(&host.key, Some(Key::Variable(name)) if variable.name == **name);
    let is_listed = |(host, port): &&Endpoint| policy.host(host, *port).listed.is_some();
    policy.gates().hosts.iter().any(is_named)
        || providers::of_key(&variable.name).is_some_and(|provider| {
            match variable.endpoint.as_ref().filter(is_listed) {
                Some((host, port)) => is_inspected(policy, host, *port),
                None => is_inspected(policy, provider.api_host(), HTTPS_PORT),
            }
        })
}

/// The variables that a run is given although its caller has none of them. An agent that finds no key
/// asks for one, even where the policy names a `key` for the gate. `endpoints` go by their variables.
pub fn missing_variables(
    policy: &Policy,
    variables: &[Variable],
    endpoints: &BTreeMap<String, Endpoint>,
) -> Vec<&'static str> {
    let lacks_key = |provider: &&providers::Provider| {
        let endpoint = provider.base_urls.iter().find_map(|name| endpoints.get(*name));
        let (host, port) = endpoint.map_or((provider.api_host(), HTTPS_PORT), |it| (&it.0, it.1));
        policy.host(host, port).listed.is_some_and(|host| host.key.is_some())
            && !variables.iter().any(|it| provider.keys.iter().any(|key| it.name == *key))
    };
    providers::ALL.iter().filter(lacks_key).flat_map(|it| it.keys.first()).copied().collect()
}

/// Where a request's credential comes from.
#[derive(Debug, PartialEq, Eq)]
pub enum Source<'a> {
    Policy(&'a Key),
    Variable(&'a str),
    /// It still has to pass [`may_get_stored`], which depends on the file's contents.
    Stored(&'static KeyFile, &'static StoredKey),
}

/// `kept` are the variables that the gate holds, each with the endpoint that it came with. A key with
/// an endpoint goes only there. A login is used only for its own placeholder: it is not for other programs.
pub fn choose<'a>(
    host: &'a ListedHost,
    target: &Target,
    presented: Option<&Presented>,
    kept: impl Iterator<Item = (&'a str, Option<&'a Endpoint>)>,
) -> Option<Source<'a>> {
    if let Some(key) = &host.key {
        return Some(Source::Policy(key));
    }
    let wanted = presented.and_then(|presented| presented.source.as_deref());
    if let Some((file, key)) = wanted.and_then(key_files::named) {
        return Some(Source::Stored(file, key));
    }
    let is_for_target = |(name, endpoint): &(&str, Option<&Endpoint>)| {
        providers::of_key(name.as_ref()).is_some_and(|provider| {
            let may_go_home = endpoint.is_none() || providers::is_login_variable(name);
            (may_go_home && is_at(target, provider.api_host(), HTTPS_PORT))
                || endpoint.is_some_and(|(host, port)| is_at(target, host, *port))
        })
    };
    let is_usable =
        |(name, _): &(&str, _)| Some(*name) == wanted || !providers::is_login_variable(name);
    let best =
        kept.filter(is_for_target).filter(is_usable).min_by_key(|(name, _)| Some(*name) != wanted);
    best.map(|(name, _)| Source::Variable(name))
}

/// Whether the owner has given a key of its own to the endpoint in this provider's base URL variable.
/// Agents then send that endpoint nothing else.
pub fn has_key_variable(provider: &providers::Provider, is_set: impl Fn(&str) -> bool) -> bool {
    provider.keys.iter().any(|name| !providers::is_login_variable(name) && is_set(name))
}

/// Whether `target` is where the agent would send this key outside a run. `in_file` is the endpoint that
/// the key's own file gives, and `endpoints` are those of the owner's variables that came with no key.
/// `is_overridden` says whether Claude Code's settings have a key, which it then prefers to any other.
pub fn may_get_stored(
    target: &Target,
    (file, key): (&KeyFile, &StoredKey),
    in_file: Option<&Target>,
    endpoints: &BTreeMap<String, Endpoint>,
    is_overridden: impl FnOnce() -> bool,
) -> bool {
    let names = providers::of_host(key.host).map_or(&[][..], |provider| provider.base_urls);
    let in_variable = names.iter().find_map(|name| endpoints.get(*name));
    let endpoint = in_file.map(|it| (it.host(), it.port()));
    let endpoint = endpoint.or(in_variable.map(|(host, port)| (host.as_str(), *port)));
    let is_home = is_at(target, key.host, HTTPS_PORT);
    let is_endpoint = endpoint.is_some_and(|(host, port)| is_at(target, host, port));
    if key.base_url.is_some() && !key.is_login() {
        // The owner writes a gateway's key in this place.
        is_endpoint || (is_home && endpoint.is_none())
    } else if file.place.starts_with("~/.claude") {
        is_home || (is_endpoint && !is_overridden())
    } else {
        is_home || (is_endpoint && !key.is_login())
    }
}

/// Whether the owner has listed this key's host as a tunnel, into which the gate can put nothing.
pub fn needs_real(policy: &Policy, key: &StoredKey, in_file: Option<&Target>) -> bool {
    let (host, port) = in_file.map_or((key.host, HTTPS_PORT), |it| (it.host(), it.port()));
    let host = policy.host(host, port);
    host.named && host.listed.is_some_and(|host| host.kind == HostKind::Any)
}

fn is_at(target: &Target, host: &str, port: u16) -> bool {
    (target.host(), target.port()) == (host, port)
}

/// The header in which a provider takes `key`, and its value.
pub fn provider_header(api: Api, presented: Option<&Presented>, key: &str) -> (HeaderName, String) {
    let header = match (api, presented) {
        (Api::Anthropic, _) if key.starts_with("sk-ant-api") => ANTHROPIC_HEADER,
        (Api::Anthropic, _) if key.starts_with("sk-ant-oat") => AUTHORIZATION,
        (Api::Gemini, _) if key.starts_with("AIza") => GEMINI_HEADER,
        (_, Some(presented)) => presented.header.clone(),
        (Api::Anthropic, None) => ANTHROPIC_HEADER,
        (Api::OpenAi, None) => AUTHORIZATION,
        (Api::Gemini, None) => GEMINI_HEADER,
    };
    let value = if header == AUTHORIZATION { format!("Bearer {key}") } else { key.to_owned() };
    (header, value)
}

/// The `Authorization` header in which a registry takes `key`.
pub fn registry_header(ecosystem: Ecosystem, key: &str) -> String {
    let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
    match ecosystem {
        _ if key.starts_with("Bearer ") || key.starts_with("Basic ") => key.to_owned(),
        _ if key.contains(':') => basic(key),
        Ecosystem::Cargo => key.to_owned(),
        Ecosystem::Pypi => basic(&format!("__token__:{key}")),
        Ecosystem::Npm | Ecosystem::Go | Ecosystem::Maven => format!("Bearer {key}"),
    }
}
