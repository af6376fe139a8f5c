//! Git directories that hold copies of files above their own level.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::scan::Entry;
use super::{Finding, Kind, shown};
use crate::decide::monitor::{Contents, History, Original, Repository};
use crate::decide::policy::Policy;
use crate::load::history::Repositories;

/// Each git directory that the scan has met, with the work trees that point to it.
#[derive(Default)]
pub(super) struct Found(BTreeMap<PathBuf, Vec<PathBuf>>);

impl Found {
    pub fn see(&mut self, history: &Repositories, entry: &Entry<'_>) {
        let Some(dir) = entry.path.parent() else { return };
        if entry.path.ends_with(".git") {
            if let Some(Repository { git_dir, work_tree }) = history.repository_of(dir) {
                self.0.entry(git_dir).or_default().extend(work_tree);
            }
        } else if entry.path.ends_with("objects")
            && entry.metadata.is_dir()
            && history.is_repository(dir)
        {
            self.0.entry(dir.to_owned()).or_default();
        }
    }

    pub fn findings(
        self,
        policy: &Arc<Policy>,
        history: &Repositories,
    ) -> impl Iterator<Item = Finding> {
        self.0.into_iter().filter_map(|(git_dir, work_trees)| {
            let read = |work_tree| {
                history.highest(policy, Repository { git_dir: git_dir.clone(), work_tree })
            };
            let answers = work_trees.into_iter().map(Some).chain([None]).map(read);
            let contents = answers.max_by_key(Contents::level)?;
            let level = policy.classify(&git_dir.join("objects")).label();
            let detail = (!contents.label(contents.level().into()).flows_to(level))
                .then(|| format!("{level}, but {}", describe(policy, &contents)))?;
            Some(Finding::new(Kind::GitDirectory, shown(policy, &git_dir), detail))
        })
    }
}

fn describe(policy: &Policy, contents: &Contents) -> String {
    match contents {
        Contents::Copy(Original { path: Some(path), level, others, .. }) => {
            let others = if *others == 0 { String::new() } else { format!(", and {others} more") };
            format!("holds a copy of {}, which is {level}{others}", shown(policy, path.as_ref()))
        }
        Contents::Copy(_) => "holds a credential that was staged and never committed".to_owned(),
        Contents::Unreadable(why) => format!("counts as RESTRICTED, because {why}"),
        Contents::Plain | Contents::Unfinished => {
            "keeps changing, so it could not be read".to_owned()
        }
    }
}
