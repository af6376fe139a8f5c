//! Entries for hosts and registries.

use anyhow::{Result, ensure};

use super::proposal::Proposal;
use super::{Wish, shared};
use crate::decide::cure::is_local;
use crate::decide::level::Level;
use crate::decide::monitor::gate::Target;
use crate::decide::policy::{Ecosystem, HostKind, HostPattern, kind_of_known};
use crate::load::config::{Entry, NewValue};
use crate::load::registries::{self, Owner};

const HOSTS: [&str; 2] = ["taintfs", "hosts"];

impl Wish<'_> {
    pub(super) fn host(self, name: &str, port: Option<u16>) -> Result<Proposal> {
        let target = Target::new(name, port.unwrap_or(443))?;
        let key = HostPattern::new(name, port, String::new()).to_string();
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
        let entry = self.listing(&target, key.clone(), kind)?;
        let proposal = Proposal::new(entry, opens(kind, &key, self.level()));
        Ok(Proposal { warnings: self.warnings(&target), ..proposal })
    }

    pub fn registry(self, ecosystem: Ecosystem, hosts: &[registries::Host]) -> Result<Proposal> {
        let kind = HostKind::Registry(ecosystem);
        let entry = |host: &registries::Host| {
            let entry = self.listing(&host.target, host.name(), kind)?;
            let paths = host.paths.iter().map(|base| {
                (format!("{}/", base.path()), NewValue::text(HostKind::Registry(base.ecosystem)))
            });
            // The paths of an entry that is there already are the owner's.
            let is_listed =
                self.policy.host(host.target.host(), host.target.port()).listed.is_some();
            let has_paths = !host.paths.is_empty() && !is_listed;
            Ok(if has_paths { entry.with("paths", NewValue::Map(paths.collect())) } else { entry })
        };
        let names: Vec<_> = hosts.iter().map(registries::Host::name).collect();
        Ok(Proposal {
            entries: hosts.iter().map(entry).collect::<Result<_>>()?,
            opens: opens(kind, &names.join(" and "), self.level()),
            warnings: hosts.iter().flat_map(|host| self.warnings(&host.target)).collect(),
            place: None,
        })
    }

    /// The registry that the owner's own settings have at `target`.
    fn mirror(self, target: &Target) -> Option<(Ecosystem, registries::Host)> {
        let owner = Owner::from_env(self.policy.home());
        HostKind::NAMED.iter().find_map(|&(_, kind)| {
            let HostKind::Registry(ecosystem) = kind else { return None };
            Some((ecosystem, owner.hosts(ecosystem).into_iter().find(|it| it.target == *target)?))
        })
    }

    fn listing(self, target: &Target, key: String, kind: HostKind) -> Result<Entry> {
        let (name, port) = (target.host(), target.port());
        let now = self.policy.host(name, port);
        ensure!(
            !self.policy.gates().denylist.iter().any(|pattern| pattern.matches(name, port)),
            "{}, which no entry overrides; take it out of there first",
            now.rule
        );
        // The answers of a host in `taintfs.hosts` raise nothing, so an entry there would lower this one.
        ensure!(
            now.listed.is_some() || now.level <= Some(Level::Public),
            "{key} has its level in `web.domains.classifications`; change it there: {}",
            now.rule
        );
        let own = now.listed.filter(|listed| listed.pattern.host() == name);
        let key = own.map_or(key, |listed| listed.pattern.to_string());
        // What one project needs must not take away what another has.
        let kept = own.map(|listed| listed.level).filter(|_| self.given.is_none());
        let entry = Entry::new(HOSTS, key, self.level().max(kept.unwrap_or(Level::Public)));
        let is_implied = match (own.map(|listed| listed.kind), kind) {
            (Some(HostKind::Registry(_)), HostKind::Registry(_)) if self.kind.is_none() => true,
            (Some(old), _) => old == kind,
            (None, _) => kind == kind_of_known(name) && kind != HostKind::Any,
        };
        Ok(if is_implied { entry } else { entry.with("kind", NewValue::text(kind)) })
    }

    fn warnings(self, target: &Target) -> Vec<String> {
        let (name, now) = (target.host(), self.policy.host(target.host(), target.port()));
        let local = is_local(target).then(|| {
            format!(
                "{name} is this machine or on a private network. Sessions that read from it are not \
                 raised, whatever it holds."
            )
        });
        let is_encoded = name.split('.').any(|part| part.starts_with("xn--"));
        let encoded =
            is_encoded.then(|| format!("{name} encodes letters that can pass for others."));
        let replaced = now.listed.map(|_| format!("this takes the place of {}.", now.rule));
        [local, encoded, replaced].into_iter().flatten().collect()
    }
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
