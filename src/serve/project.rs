//! Holding all that joins a project's session to that session's terms, whichever command it came from.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::decide::label::Ceiling;
use crate::decide::policy::Policy;
use crate::enforce::session::Terms;
use crate::enforce::state::{ProjectRecord, SessionDir};
use crate::load::config::{self, ProjectSource, Sources};
use crate::load::git::git_dirs_of;
use crate::os::text::printable;

/// What the session loads its policy from when a command brings `sources`. Of the project in those, only
/// its further places count.
pub fn sources_for(dir: &SessionDir, sources: Sources) -> Result<Sources> {
    Ok(match dir.project()? {
        Some(record) => sources_under(&record, sources),
        None => sources.with_project(None),
    })
}

/// The same for a session with this record.
pub fn sources_under(record: &ProjectRecord, sources: Sources) -> Sources {
    let git_dirs = git_dirs_of(Path::new(&record.root)).into_iter().map(OsString::from);
    let others = git_dirs.chain(sources.project().into_iter().flat_map(|its| its.others.clone()));
    let project =
        ProjectSource { root: record.root.clone(), label: record.label, others: others.collect() };
    sources.with_policy_file(record.policy.as_deref().map(Path::new)).with_project(Some(project))
}

/// Loads a session's policy from what [`sources_for`] gave.
pub fn load(session: &str, sources: &Sources) -> Result<Policy> {
    match (config::load(sources), sources.project()) {
        (loaded, None) => Ok(loaded?),
        (loaded, Some(_)) => loaded.with_context(|| keeps_policy(session)),
    }
}

/// The start of a message about the policy file of a project's session.
pub fn keeps_policy(session: &str) -> String {
    format!("session {session} keeps the policy file that it was made with, until it is reset")
}

/// The terms on which a command that asks for `terms` may join.
pub fn terms_under(policy: &Policy, session: &str, terms: Terms) -> Result<Terms> {
    let Some(project) = policy.project() else { return Ok(terms) };
    let (root, label) = (printable(&project.root), project.label);
    ensure!(
        terms.operation != "mount",
        "session {session} belongs to the project {root}, and a mount has no private files to keep it \
         there; use another --session"
    );
    let now = policy.classify_entry(&project.root, true).label();
    ensure!(
        now == label,
        "session {session} was made when {root} was {label}, and it is now {now}; `taintfs enter` there \
         starts another session"
    );
    Ok(Terms {
        start: terms.start.join(label),
        ceiling: terms.ceiling.meet(Ceiling(label)),
        workdir: terms.workdir.map(|_| project.root.clone()),
        ..terms
    })
}
