//! What the monitor must be told about git repositories, and which of their files count as copies.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;
use crate::decide::policy::{Policy, Rule};
use crate::decide::secret;
use crate::os::text::printable;

/// What has been read of repositories. No method reads one: the monitor answers `Unread` instead.
pub trait History: Sync {
    /// Whether this session created the file. Whatever it wrote there was allowed at the path's level.
    fn was_created_here(&self, inode: (u64, u64)) -> bool;

    fn is_repository(&self, git_dir: &Path) -> bool;

    /// The repository that the `.git` file or directory in `work_tree` leads to.
    fn repository_of(&self, work_tree: &Path) -> Option<Repository>;

    /// The repositories whose work trees would be harder to find if `dir` moved: the one that it is,
    /// is part of or is the work tree of, and their submodules.
    fn repositories_at(&self, dir: &Path) -> Vec<Repository>;

    /// `None` until the repository has been read as it is now, under this policy.
    fn contents(&self, policy: &Policy, question: &Question) -> Option<Contents>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// The directory that holds `objects`.
    pub git_dir: PathBuf,
    /// A work tree that points to it, and that it may not point back to.
    pub work_tree: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub repository: Repository,
    pub scope: Scope,
    /// The answer precedes a change, so it must take in the index and configuration as of this instant.
    pub before_change: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One file, by its path in the git directory and its inode number.
    File(PathBuf, Option<u64>),
    /// What holds for every object.
    Every,
    /// The highest that holds for any object.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Nothing above the level of its own path.
    Plain,
    Copy(Original),
    /// A file that was not there to be read, or not complete.
    Unfinished,
    /// The repository could not be read, for this printable reason.
    Unreadable(String),
}

/// The file that a repository holds a copy of, or the work tree that it holds copies from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    /// `None` for a credential that was staged under a name that git no longer has.
    pub path: Option<OsString>,
    pub level: Level,
    /// Those of every file in the repository's work trees.
    pub compartments: Compartments,
    pub rule: String,
    /// How many other files above the repository's own level it has copies of.
    pub others: usize,
}

impl Contents {
    /// What cannot be known may be at any level.
    pub fn level(&self) -> Level {
        match self {
            Self::Plain => Level::Public,
            Self::Copy(original) => original.level,
            Self::Unfinished | Self::Unreadable(_) => Level::Restricted,
        }
    }
}

impl Contents {
    /// `unknown` is the label of what cannot be known.
    pub fn label(&self, unknown: Label) -> Label {
        match self {
            Self::Plain => Label::PUBLIC,
            Self::Copy(Original { level, compartments, .. }) => {
                Label { level: *level, compartments: *compartments }
            }
            Self::Unfinished | Self::Unreadable(_) => unknown,
        }
    }
}

/// The cause and the start of the cure.
impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => Ok(()),
            Self::Copy(Original { path: Some(path), rule, .. }) => write!(
                f,
                "git holds a copy of {}, under {rule}; take it out of the index and the history, then \
                 expire the reflogs and run `git gc --prune=now`",
                printable(path)
            ),
            Self::Copy(Original { path: None, .. }) => f.write_str(
                "git holds a credential that was staged and never committed; run `git gc --prune=now`",
            ),
            Self::Unfinished => f.write_str(
                "git has not finished writing this file, so it may hold anything; if git has ended, run \
                 `git gc --prune=now`",
            ),
            Self::Unreadable(why) => {
                write!(f, "the repository may hold anything, because {why}; see `git fsck`")
            }
        }
    }
}

/// A tree with no repository in it.
pub struct NoHistory;

impl History for NoHistory {
    fn was_created_here(&self, _: (u64, u64)) -> bool {
        false
    }

    fn is_repository(&self, _: &Path) -> bool {
        false
    }

    fn repository_of(&self, _: &Path) -> Option<Repository> {
        None
    }

    fn repositories_at(&self, _: &Path) -> Vec<Repository> {
        Vec::new()
    }

    fn contents(&self, _: &Policy, _: &Question) -> Option<Contents> {
        Some(Contents::Plain)
    }
}

/// Whether one of the owner's rules names the git directory or its objects, and so says what level they have.
pub fn has_owners_word(policy: &Policy, git_dir: &Path) -> bool {
    policy.has_stated_rule(git_dir) || policy.has_stated_rule(&git_dir.join("objects"))
}

/// The rule that gives a copy of the file at `path` its level. Projects commit harmless files under the
/// built-in names, so those count only for a copy that shows a credential.
pub fn rule_for_copy<'p>(policy: &'p Policy, path: &Path, shows_credential: bool) -> &'p Rule {
    let class = policy.classify(path);
    if shows_credential { class.rule } else { class.rule_without_built_in_names }
}

/// Whether the contents of a file with a built-in name show a credential. Rails's `master.key` is a
/// bare value.
pub fn copy_shows_credential(text: &[u8]) -> bool {
    let value = text.trim_ascii();
    let is_bare = value.len() >= 32 && value.iter().all(u8::is_ascii_alphanumeric);
    is_bare || secret::shows_credential(text)
}

/// Whether a blob whose name is lost was surely a key or an environment file with a credential in it.
/// Source code that quotes one does not count.
pub fn is_credential_file(text: &[u8]) -> bool {
    let is_assignment = |line: &[u8]| {
        let line = line.strip_prefix(b"export ").unwrap_or(line);
        let name =
            line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        name > 0 && line.get(name) == Some(&b'=')
    };
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).peekable();
    let is_key = lines.peek().is_some_and(|line| line.starts_with(b"-----BEGIN "));
    // A value may span lines, so only the first few decide.
    (is_key || lines.take(3).all(is_assignment)) && secret::shows_credential(text)
}
