//! Joining a session, and loading its policy again.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Busy, Daemon};
use crate::enforce::session::{Admission, Terms};
use crate::load::config::{self, Sources};
use crate::os::text::printable;

/// Where the policy in force came from.
pub(super) struct PolicySource {
    pub sources: Sources,
    /// The command that started the server. The policy was loaded just now for it.
    pub fresh_for: Option<u32>,
    /// Shared by every live member.
    pub members: Arc<()>,
}

/// A mount's or a run's place in the session. It keeps its terms in force and the server up.
#[must_use]
pub struct Member {
    _admission: Admission,
    _counted: Arc<()>,
    _busy: Busy,
}

impl Daemon {
    /// Puts the policy that `sources` lead to in force as it is now, then admits a mount or a run.
    pub fn join(&self, sources: Sources, terms: Terms) -> Result<Member> {
        let mut current = self.policy_source.lock();
        if current.sources != sources && Arc::strong_count(&current.members) > 1 {
            // Otherwise a command that forgot `--config` would swap the rules under the others.
            let (ours, theirs) = (config::locate(&current.sources)?, config::locate(&sources)?);
            if ours != theirs {
                bail!(
                    "session {} is in use under {}, not {}; give the same --config, or another --session",
                    self.session.name(),
                    describe(ours),
                    describe(theirs),
                );
            }
        }
        let layout = self.session.layout();
        layout.learn_owner(&sources);
        if let Some(workdir) = &terms.workdir {
            layout.learn_ancestors(workdir.parent().unwrap_or(workdir));
            layout.learn_work_tree(workdir);
        }
        if current.fresh_for.take() != Some(terms.pid) || current.sources != sources {
            self.apply(&mut current, sources, terms.pid)?;
        }
        let admission = self.session.admit(terms)?;
        Ok(Member {
            _admission: admission,
            _counted: Arc::clone(&current.members),
            _busy: self.busy(),
        })
    }

    /// What the policy in force was loaded from.
    pub fn sources(&self) -> Sources {
        self.policy_source.lock().sources.clone()
    }

    /// Returns whether the policy changed.
    pub(super) fn reload(&self, sources: Option<Sources>, pid: u32) -> Result<bool> {
        let mut current = self.policy_source.lock();
        let sources = sources.unwrap_or_else(|| current.sources.clone());
        self.apply(&mut current, sources, pid)
    }

    fn apply(&self, current: &mut PolicySource, sources: Sources, pid: u32) -> Result<bool> {
        let before = self.session.policy();
        self.session.reload(config::load(&sources)?, pid)?;
        current.sources = sources;
        Ok(!Arc::ptr_eq(&before, &self.session.policy()))
    }
}

fn describe(file: Option<PathBuf>) -> String {
    file.map_or_else(|| "the built-in policy".to_owned(), printable)
}
