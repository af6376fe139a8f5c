//! The entries of `taintfs.hosts`: a level, or a mapping that also gives a kind.

use super::Loader;
use super::sections::{Others, items, keys};
use super::yaml::{Fault, Field};
use crate::decide::monitor::gate::Target;
use crate::decide::policy::registries::{self, Base};
use crate::decide::policy::{Feature, HostKind, HostPattern, Key, ListedHost, providers};
use crate::decide::secret::shell;

impl Loader<'_> {
    pub(super) fn listed_hosts(&self, entries: &[Field<'_>]) -> Result<Vec<ListedHost>, Fault> {
        let levels = self.classified(entries, |entry| {
            let [level, ..] = details(entry)?;
            Ok((entry.key, level.ok_or_else(|| entry.fault("the host needs a `level`"))?.level()?))
        })?;
        let hosts = levels.into_iter().map(|(pattern, level)| ListedHost::new(pattern, level));
        let hosts = hosts.zip(entries).map(|(host, entry)| with_details(host, entry));
        let mut hosts = hosts.collect::<Result<Vec<_>, _>>()?;
        let covered = known_under_wildcards(&hosts, entries);
        hosts.extend(covered);
        Ok(hosts)
    }
}

/// An entry for each known host that only a wildcard without a `kind` covers, such as
/// `*.anthropic.com`. It would otherwise be a tunnel.
fn known_under_wildcards(hosts: &[ListedHost], entries: &[Field<'_>]) -> Vec<ListedHost> {
    let of_registries = registries::PUBLIC.iter().flat_map(|(_, hosts)| *hosts);
    let names = providers::ALL.iter().flat_map(|provider| provider.hosts).chain(of_registries);
    let implied = |name: &&str| {
        let matching = hosts.iter().zip(entries).rev().filter(|it| it.0.pattern.matches(name, 443));
        let (host, entry) = matching.max_by_key(|(host, _)| host.pattern.specificity())?;
        let ListedHost { pattern, level, kind, .. } = host;
        let [_, stated_kind, ..] = details(entry).ok()?;
        (*kind == HostKind::Any && stated_kind.is_none() && pattern.host() != "*").then(|| {
            ListedHost::new(HostPattern::new(name, pattern.port(), pattern.rule.clone()), *level)
        })
    };
    names.filter_map(implied).collect()
}

fn details<'d>(entry: &Field<'d>) -> Result<[Option<Field<'d>>; 7], Fault> {
    if entry.entries().is_ok_and(|entries| !entries.is_empty()) {
        let names = ["level", "kind", "key", "plain_http", "features", "paths", "origins"];
        keys(Some(entry), names, Others::Refused)
    } else {
        Ok([Some(entry.clone()), None, None, None, None, None, None])
    }
}

fn with_details(mut host: ListedHost, entry: &Field<'_>) -> Result<ListedHost, Fault> {
    let [_, kind, key, plain_http, features, paths, origins] = details(entry)?;
    if let Some(kind) = kind {
        host.kind = parse_kind(&kind)?;
    }
    if let Some(key) = key {
        if matches!(host.kind, HostKind::Any | HostKind::Read) {
            return Err(
                key.fault("only a provider or a registry takes a key; give the host's `kind`")
            );
        }
        let is_local = Target::new(host.pattern.host(), 0).is_ok_and(|target| target.is_loopback());
        if host.pattern.host().contains('*') || (is_local && host.pattern.port().is_none()) {
            return Err(key.fault("a session could choose who gets this key; name one host exactly, and a local one with its port"));
        }
        host.key = Some(parse_key(&key)?);
    }
    if let Some(plain_http) = plain_http {
        host.plain_http = plain_http.flag()?;
        if host.plain_http && host.pattern.port().is_none() {
            return Err(plain_http.fault("name the port that speaks plain HTTP, as \"HOST:PORT\""));
        }
    }
    for feature in items(features)? {
        if !matches!(host.kind, HostKind::Provider(_)) {
            return Err(feature.fault("only a provider has features; give the host's `kind`"));
        }
        let word = feature.text()?;
        if Feature::parse(word).is_none() {
            let all = Feature::ALL.map(|feature| feature.to_string()).join(", ");
            return Err(feature.fault(format!("the features are {all}")));
        }
        host.features.push(word.to_owned());
    }
    if let Some(paths) = paths {
        host.paths = parse_paths(&paths, host.kind)?;
    }
    for origin in items(origins)? {
        host.origins.push(origin.text()?.trim_end_matches('/').to_owned());
    }
    Ok(host)
}

/// A list of paths of the host's own kind, or a mapping that gives each path's.
fn parse_paths(field: &Field<'_>, kind: HostKind) -> Result<Vec<Base>, Fault> {
    let base = |field: &Field<'_>, path, of_path| match (kind, of_path) {
        (HostKind::Registry(_), HostKind::Registry(ecosystem)) => Base::new(path, ecosystem)
            .ok_or_else(|| {
                field.fault("give the path of the repository's URL, such as \"/repository/npm\"")
            }),
        _ => Err(field.fault("only a registry has paths; give a `kind` such as npm")),
    };
    match field.entries() {
        Ok(entries) => entries.iter().map(|it| base(it, it.key, parse_kind(it)?)).collect(),
        Err(_) => field.items()?.iter().map(|it| base(it, it.text()?, kind)).collect(),
    }
}

fn parse_kind(field: &Field<'_>) -> Result<HostKind, Fault> {
    let written = field.text()?;
    let found = HostKind::NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(written));
    found.map(|(_, kind)| *kind).ok_or_else(|| {
        field.fault(format!("the kinds are {}", HostKind::NAMED.map(|(name, _)| name).join(", ")))
    })
}

/// The message never repeats the text, which may be the key itself.
fn parse_key(field: &Field<'_>) -> Result<Key, Fault> {
    match field.text()?.split_once(':') {
        Some(("env", name)) if shell::is_name(name.as_bytes()) => Ok(Key::Variable(name.into())),
        Some(("keychain" | "secret", name)) if !name.is_empty() => Ok(Key::Keychain(name.into())),
        _ => Err(field.fault("say where the key is, as \"env:NAME\" or \"keychain:NAME\"")),
    }
}
