//! Entries for hosts and registries.

use anyhow::{Result, bail, ensure};

use super::proposal::Proposal;
use super::{Wish, shared};
use crate::decide::cure::is_local;
use crate::decide::level::Level;
use crate::decide::monitor::gate::Target;
use crate::decide::policy::{Ecosystem, HostKind, HostPattern, ListedHost, kind_of_known};
use crate::load::config::{Entry, NewValue};
use crate::load::registries::{self, Owner};

const HOSTS: [&str; 2] = ["taintfs", "hosts"];

impl Wish<'_> {
    pub(super) fn host(self, name: &str, port: Option<u16>) -> Result<Proposal> {
        let target = Target::new(name, port.unwrap_or(443))?;
        let key = HostPattern::new(name, port, String::new());
        let now = self.policy.host(name, target.port());
        let is_classified = now.listed.is_none() && now.level > Some(Level::Public);
        if is_classified && Some(self.level()) <= now.level && self.kind.is_none() {
            return Ok(shared(&format!("host:{key}")));
        }
        let listed = now.listed.map(|listed| listed.kind);
        if let (None, None, Some((ecosystem, mirror))) = (self.kind, listed, self.mirror(&target)) {
            return self.registry(ecosystem, &[mirror]);
        }
        ensure!(
            self.kind.is_some() || listed != Some(HostKind::Any),
            "{key} is listed as a full tunnel; give `--kind any` to keep that, or `--kind read`"
        );
        let known = Some(kind_of_known(name)).filter(|kind| *kind != HostKind::Any);
        let kind = self.kind.or(listed).or(known).unwrap_or(HostKind::Read);
        let is_for_every_port = port.is_none() && (kind == HostKind::Any || !may_be_moved(&target));
        let key = self.key(&target, is_for_every_port);
        // Only the owner who names both the host and the level lowers it.
        let level = self.given.map_or_else(|| self.kept_level(&target), |given| given.level);
        let entry = self.listing(&target, &key, level, kind)?;
        let proposal = Proposal::new(entry, opens(kind, &key.to_string(), level));
        Ok(Proposal { warnings: self.warnings(&target, &key, level, kind), ..proposal })
    }

    /// It lowers none of the hosts: the owner did not name them, and a key may open private packages there.
    pub fn registry(self, ecosystem: Ecosystem, hosts: &[registries::Host]) -> Result<Proposal> {
        let kind = HostKind::Registry(ecosystem);
        let (mut entries, mut sentences, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for registries::Host { target, paths, .. } in hosts {
            let serves = |listed: &ListedHost| {
                listed.level >= self.level()
                    && matches!(listed.kind, HostKind::Registry(_) | HostKind::Any)
            };
            if self.listed(target).is_some_and(serves) {
                continue;
            }
            let is_public = target.port() == 443 && kind_of_known(target.host()) != HostKind::Any;
            let (key, level) = (self.key(target, is_public), self.kept_level(target));
            let mut entry = self.listing(target, &key, level, kind)?;
            // The paths of an entry that is there already are the owner's.
            if !paths.is_empty() && self.own_entry(target).is_none() {
                let paths = paths.iter().map(|at| {
                    (format!("{}/", at.path()), NewValue::text(HostKind::Registry(at.ecosystem)))
                });
                entry = entry.with("paths", NewValue::Map(paths.collect()));
            }
            entries.push(entry);
            warnings.extend(self.warnings(target, &key, level, kind));
            sentences.push((level, key.to_string()));
        }
        let sentences = sentences.chunk_by(|a, b| a.0 == b.0).filter_map(|alike| {
            let names: Vec<_> = alike.iter().map(|(_, name)| name.as_str()).collect();
            Some(opens(kind, &names.join(" and "), alike.first()?.0))
        });
        Ok(Proposal { entries, opens: Vec::from_iter(sentences).join("\n"), warnings, place: None })
    }

    /// The registry that the owner's own settings have at `target`.
    fn mirror(self, target: &Target) -> Option<(Ecosystem, registries::Host)> {
        let owner = Owner::from_env(self.policy);
        HostKind::NAMED.iter().find_map(|&(_, kind)| {
            let HostKind::Registry(ecosystem) = kind else { return None };
            Some((ecosystem, owner.hosts(ecosystem).into_iter().find(|it| it.target == *target)?))
        })
    }

    pub(super) fn listed(&self, target: &Target) -> Option<&ListedHost> {
        self.policy.host(target.host(), target.port()).listed
    }

    /// The host's entry, unless it is listed only by a wildcard.
    fn own_entry(&self, target: &Target) -> Option<&ListedHost> {
        self.listed(target).filter(|listed| listed.pattern.host() == target.host())
    }

    fn key(self, target: &Target, is_for_every_port: bool) -> HostPattern {
        let port = Some(target.port()).filter(|_| !is_for_every_port);
        let new = || HostPattern::new(target.host(), port, String::new());
        self.own_entry(target).map_or_else(new, |listed| listed.pattern.clone())
    }

    /// What one project needs must not take away what another has.
    fn kept_level(self, target: &Target) -> Level {
        self.listed(target).map_or(self.level(), |listed| listed.level.max(self.level()))
    }

    fn listing(
        self,
        target: &Target,
        key: &HostPattern,
        level: Level,
        kind: HostKind,
    ) -> Result<Entry> {
        let (name, port, gates) = (target.host(), target.port(), self.policy.gates());
        if let Some(HostPattern { rule, .. }) =
            gates.denylist.iter().find(|pattern| pattern.matches(name, port))
        {
            bail!("{rule}, which no entry overrides; take it out of there first");
        }
        // The answers of a host in `taintfs.hosts` raise nothing, so an entry there would lower this one.
        if let Some(HostPattern { rule, .. }) = gates.classification(name, key.port()) {
            bail!("{key} has its level in `web.domains.classifications`; change it there: {rule}");
        }
        let entry = Entry::new(HOSTS, key.to_string(), level);
        let is_implied = match (self.own_entry(target).map(|listed| listed.kind), kind) {
            (Some(HostKind::Registry(_)), HostKind::Registry(_)) if self.kind.is_none() => true,
            (Some(old), _) => old == kind,
            (None, _) => kind == kind_of_known(name) && kind != HostKind::Any,
        };
        Ok(if is_implied { entry } else { entry.with("kind", NewValue::text(kind)) })
    }

    fn warnings(
        self,
        target: &Target,
        key: &HostPattern,
        level: Level,
        kind: HostKind,
    ) -> Vec<String> {
        let (name, listed) = (target.host(), self.listed(target));
        let local = is_local(target).then(|| {
            format!(
                "{name} is this machine or on a private network. Sessions that read from it are not \
                 raised, whatever it holds."
            )
        });
        // The gate checks no certificate in a tunnel, and another port may speak plain HTTP.
        let is_verified = kind != HostKind::Any && key.port() == Some(443);
        let moved = (may_be_moved(target) && !is_verified).then(|| unverified(name));
        let is_encoded = name.split('.').any(|part| part.starts_with("xn--"));
        let encoded =
            is_encoded.then(|| format!("{name} encodes letters that can pass for others."));
        let replaced = listed.map(|old| format!("this takes the place of {}.", old.pattern.rule));
        let lowered = listed.filter(|old| level < old.level).map(|old| {
            let key = old.key.as_ref().map(|_| format!(" What its key fetches becomes {level}."));
            format!("this lowers {name} from {}.{}", old.level, key.unwrap_or_default())
        });
        [local, moved, encoded, replaced, lowered].into_iter().flatten().collect()
    }
}

/// Whether a stranger may choose the host's address: it is a name, and no known provider's or registry's.
fn may_be_moved(target: &Target) -> bool {
    target.literal().is_none()
        && !target.is_loopback()
        && kind_of_known(target.host()) == HostKind::Any
}

/// The warning for a name whose server does not have to prove who it is.
pub(super) fn unverified(name: &str) -> String {
    format!(
        "whoever controls the name {name} could point it at this machine or the local network, and \
         sessions would reach what is there."
    )
}

fn opens(kind: HostKind, host: &str, level: Level) -> String {
    let sessions = format!("Sessions at or below {level}, in any compartment,");
    match kind {
        HostKind::Any => format!(
            "{sessions} may send anything to {host}, through a full tunnel. Its answers raise nothing."
        ),
        HostKind::Read => format!(
            "{sessions} may fetch pages from {host}, with no body, cookie or credential. Its operator \
             sees each URL, into which a session can put what it has read."
        ),
        HostKind::Provider(_) => {
            format!(
                "{sessions} may call the models at {host}, and so show them all that they read."
            )
        }
        HostKind::Registry(_) => format!(
            "{sessions} may download {kind} packages from {host}, and upload nothing. The operator \
             learns which packages were asked for."
        ),
    }
}
