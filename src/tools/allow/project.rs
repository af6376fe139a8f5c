//! The registries and remotes that a project uses, and that its sessions cannot reach.

use std::path::Path;

use super::Wish;
use super::proposal::Proposal;
use crate::decide::cure::{is_local, may_spell_metadata};
use crate::decide::monitor::gate::accepted;
use crate::load::git::remote_urls;
use crate::load::registries::{Host, Owner};

/// A session can add any number.
const MAX_REMOTES: usize = 8;

impl Wish<'_> {
    /// Each proposal, with a sentence that says where it comes from. They hold only until the policy
    /// changes.
    pub fn needs_of(self, project: &Path) -> Vec<(String, Proposal)> {
        let mut needs = Vec::new();
        for (ecosystem, mut hosts) in Owner::from_env(self.policy).registries_of(project) {
            hosts.retain(|host| !self.reaches(host));
            let (mut suggested, own): (Vec<_>, Vec<_>) =
                hosts.into_iter().partition(|host| host.is_suggestion);
            // A host that the owner has denied or classified gives an error, and is not offered.
            let offer = |why: &str, hosts: &[Host]| {
                let proposal = self.registry(ecosystem, hosts).ok()?;
                (!proposal.entries.is_empty()).then(|| (why.to_owned(), proposal))
            };
            needs.extend(offer("This project installs packages.", &own));
            suggested.retain(|Host { target, .. }| {
                self.listed(target).is_none() && !may_spell_metadata(target.host())
            });
            let why = "This project's own files name a registry. A session may have written that.";
            needs.extend(suggested.chunks(1).filter_map(|host| offer(why, host)));
        }
        let why = "This project's .git/config names a remote. A session may have written that.";
        let unlisted = remote_urls(project)
            .into_iter()
            .filter(|url| self.policy.remote(url).is_none() && !may_spell_metadata(&url.host));
        needs.extend(unlisted.take(MAX_REMOTES).map(|url| (why.to_owned(), self.remote(&url))));
        needs
    }

    fn reaches(self, Host { target, .. }: &Host) -> bool {
        let (name, port) = (target.host(), target.port());
        let host = self.policy.host(name, port);
        let takes =
            |level| self.here.flows_to(accepted(level, self.policy.is_shared_host(name, port)));
        host.level.is_some_and(takes) && (host.named || !is_local(target))
    }
}
