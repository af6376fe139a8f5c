//! The versions of files that a work tree's index holds, for placeholders.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::disk::Dir;
use super::message::{Job, Staged, StagedRequest};
use super::supervise::ask;
use crate::load::git::{git_dirs_of, work_tree_of};

/// The index of the work tree that holds a path.
pub struct Index {
    top: PathBuf,
    git_dir: PathBuf,
}

impl Index {
    pub fn of(path: &Path, home: &Path) -> Option<Self> {
        let top = work_tree_of(path.parent()?, home)?;
        Some(Self { top: top.to_owned(), git_dir: git_dirs_of(top).into_iter().next()? })
    }

    /// Its change time.
    pub fn changed(&self) -> Option<SystemTime> {
        let index = Dir::open(&self.git_dir).ok()?.metadata("index").ok()?;
        let since_epoch =
            Duration::new(index.ctime().try_into().ok()?, index.ctime_nsec().try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)
    }

    /// The files at or below `path` whose blobs the repository itself has. Nobody has judged them yet.
    pub fn files_at(&self, path: &Path) -> Result<Vec<Staged>> {
        let [top, git_dir, path] = [&self.top, &self.git_dir, path].map(Into::into);
        ask(&Job::Staged(StagedRequest { top, git_dir, path }), false).map_err(anyhow::Error::msg)
    }
}
