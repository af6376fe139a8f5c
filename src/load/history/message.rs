//! What a reader is asked, and what it answers.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::disk::Stamps;
use crate::decide::monitor::Original;
use crate::decide::policy::LevelRules;

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    /// Answered by a [`Reply`].
    History(Box<Request>),
    /// Answered by a list of [`Staged`] files, or by the cause of a failure.
    Staged(StagedRequest),
}

/// The files at or below `path` in the work tree `top`.
#[derive(Serialize, Deserialize)]
pub(super) struct StagedRequest {
    pub top: OsString,
    pub git_dir: OsString,
    pub path: OsString,
}

/// One file as the index has it.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    pub path: OsString,
    pub contents: Vec<u8>,
    pub is_symlink: bool,
    pub is_executable: bool,
    /// The object files that the contents may have come from, with their device and inode numbers.
    pub objects: Vec<(OsString, (u64, u64))>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub rules: LevelRules,
    pub state_dir: OsString,
    pub git_dir: OsString,
    pub work_tree: Option<OsString>,
    /// Show progress on standard error, which is a terminal.
    pub progress: bool,
}

/// `None` where there is no object store. The error completes the sentence "the repository may hold anything, because", and is printable.
pub(super) type Reply = Result<Option<Findings>, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    /// The highest file that the index or the history holds, if that is above the store's own level.
    pub every: Option<Original>,
    /// The inode number of each file that was read, by its path in the git directory.
    pub files: BTreeMap<String, u64>,
    /// The highest copy in each file that has one.
    pub copies: BTreeMap<String, Original>,
    /// These findings hold while none of these files changes.
    pub stamps: Stamps,
    /// The inode number and the highest copy of each file that earlier findings had.
    #[serde(skip)]
    pub deleted: BTreeMap<String, (u64, Option<Original>)>,
}
