//! Adding entries to the policy file, and putting them in force.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::decide::policy::Policy;
use crate::enforce::state::Store;
use crate::load::config::{self, Entry, Sources, defaults};
use crate::os::text::printable;
use crate::serve::control::{Client, Request};
use crate::tools::allow::{self, Proposal};

pub struct PolicyFile {
    /// A real path, so that a symlink to the file stays one.
    pub path: PathBuf,
    /// The policy as the file is now.
    pub policy: Policy,
    sources: Sources,
    /// `None` while there is no file.
    text: Option<String>,
}

impl PolicyFile {
    pub fn open(sources: Sources) -> Result<Self> {
        let found = config::locate(&sources)?;
        let text = found.as_deref().map(config::read).transpose()?;
        let path = found.unwrap_or_else(|| config::real_place(&sources.preferred_place()).path);
        let policy = config::load_draft(&sources, &path, &or_built_in(text.as_deref()))?;
        Ok(Self { path, policy, sources, text })
    }

    /// The file's text with the entries, which is known to load. `None` if it has them all.
    pub fn with(&self, entries: &[Entry]) -> Result<Option<(String, Policy)>> {
        let old = or_built_in(self.text.as_deref());
        let new = allow::put_in(&old, entries)?;
        let loaded = config::load_draft(&self.sources, &self.path, &new);
        let policy =
            loaded.context("the policy would not load with this entry, so it is unchanged")?;
        Ok((new != old).then_some((new, policy)))
    }

    /// Writes the entries, and has the live sessions load them. Returns how many did.
    pub fn add(&mut self, proposal: &Proposal, store: &Store) -> Result<usize> {
        let Some((text, policy)) = self.with(&proposal.entries)? else { return Ok(0) };
        let original = or_built_in(self.text.as_deref());
        if let Some(place) = &proposal.place
            && let Err(error) = self.pin(place, store)
        {
            if self.text.as_ref().is_some_and(|text| *text != original) {
                self.write(original)?;
                // The session that could not load the pin cannot load this either.
                let _ = reload(store, &self.path);
            }
            return Err(error.context("the policy is unchanged"));
        }
        self.write(text)?;
        self.policy = policy;
        reload(store, &self.path).context("the entry was written")
    }

    /// Each load follows symlinks anew. So before a rule for `place` is written, sessions lose the right
    /// to put one there, and only then is it certain that there is none.
    fn pin(&mut self, place: &Path, store: &Store) -> Result<()> {
        if let Some((text, _)) = self.with(allow::pin(place, self.policy.home()).as_slice())? {
            self.write(text)?;
        }
        reload(store, &self.path)?;
        allow::ensure_no_symlink(place)
    }

    fn write(&mut self, text: String) -> Result<()> {
        config::replace(&self.path, self.text.as_deref(), &text)?;
        self.text = Some(text);
        Ok(())
    }
}

/// A file without a default would not mean what no file does.
fn or_built_in(text: Option<&str>) -> String {
    text.map_or_else(|| format!("filesystem:\n  default: {}\n", defaults::LEVEL), str::to_owned)
}

/// Reloads each live session that has `file` or the built-in policy, and counts them.
fn reload(store: &Store, file: &Path) -> Result<usize> {
    let (mut count, mut failures) = (0, Vec::new());
    for name in store.names()? {
        let kept = store.find(&name)?.and_then(|dir| dir.policy_file());
        if kept.is_none_or(|kept| kept == file) {
            let ask = |client: Client| client.ask::<bool>(&Request::Reload(None));
            match Client::connect(store, &name).and_then(|client| client.map(ask).transpose()) {
                Ok(changed) => count += usize::from(changed == Some(true)),
                Err(error) => failures.push(format!("session {name}: {error}")),
            }
        }
    }
    ensure!(failures.is_empty(), "{} was not reloaded by {}", printable(file), failures.join("; "));
    Ok(count)
}
