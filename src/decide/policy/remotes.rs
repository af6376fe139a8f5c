//! `taintfs.remotes`: git repositories that have a label of their own, whatever their host's.

use super::Policy;
use super::remote_url::RemoteUrl;
use crate::decide::label::Label;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The policy's key. The gate connects to this, however a session spells the repository.
    pub written: String,
    pub url: RemoteUrl,
    pub label: Label,
    pub rule: String,
}

impl Policy {
    /// The entry for the repository at `url`. One that spells it the same way comes first.
    pub fn remote(&self, url: &RemoteUrl) -> Option<&Remote> {
        let same = self.gates.remotes.iter().filter(|remote| remote.url.is_same_repository(url));
        same.min_by_key(|remote| (remote.url != *url, remote.url.scheme != url.scheme))
    }
}
