//! Joining a session, and loading its policy again.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail, ensure};

use super::activity::Busy;
use super::server::{Daemon, PolicySource};
use crate::decide::policy::Policy;
use crate::enforce::session::{self, Admission, Terms};
use crate::load::config::{self, Sources};
use crate::os::real;
use crate::os::text::printable;
use crate::serve::project;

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
        let mut sources = project::sources_for(self.session.dir(), sources)?;
        if Arc::strong_count(&current.members) > 1 {
            sources.keep_places_of(&current.sources);
        }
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
            self.put_in_force(&mut current, sources, terms.pid)?;
        }
        self.record_policy_file(&current.sources)?;
        let terms = project::terms_under(&self.session.policy(), self.session.name(), terms)?;
        if terms.workdir.is_some() && Arc::strong_count(&current.members) == 1 {
            // What the runs before this one were refused is no news to its agent.
            self.explained.fetch_max(self.session.refusals().0, Ordering::Relaxed);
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
        if let (Some(other), Some(_)) = (&sources, current.sources.project()) {
            let is_same = config::locate(other)? == config::locate(&current.sources)?;
            ensure!(is_same, project::keeps_policy(self.session.name()));
        }
        let sources = sources.filter(|_| current.sources.project().is_none());
        let sources = sources.unwrap_or_else(|| current.sources.clone());
        let changed = self.put_in_force(&mut current, sources, pid)?;
        self.record_policy_file(&current.sources)?;
        Ok(changed)
    }

    /// The policy to judge the owner's `apply` by: the session's policy file as it is now, which an idle
    /// server may not have loaded.
    pub(super) fn policy_for_apply(&self) -> Result<Policy> {
        let sources = self.sources();
        // Otherwise a command that forgot `--config` would be judged by rules that the session never had.
        if let Some(last) = self.session.dir().policy_file().filter(|file| real::open(file).is_ok())
        {
            let now = config::locate(&sources)?;
            if now.as_ref() != Some(&last) {
                let (name, last, now) = (self.session.name(), printable(last), describe(now));
                bail!("session {name} last ran under {last}, not {now}; give `--config {last}`");
            }
        }
        project::load(self.session.name(), &sources)
    }

    fn record_policy_file(&self, sources: &Sources) -> Result<()> {
        let file = config::locate(sources)?;
        Ok(self.session.dir().set_policy_file(file.as_deref()).map_err(session::Error::Store)?)
    }

    fn put_in_force(&self, current: &mut PolicySource, sources: Sources, pid: u32) -> Result<bool> {
        let before = self.session.policy();
        self.session.reload(project::load(self.session.name(), &sources)?, pid)?;
        current.sources = sources;
        Ok(!Arc::ptr_eq(&before, &self.session.policy()))
    }
}

fn describe(file: Option<PathBuf>) -> String {
    file.map_or_else(|| "the built-in policy".to_owned(), printable)
}
