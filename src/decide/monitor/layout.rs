//! What the monitor must be told about the real tree, because no policy says it.

use std::path::{Path, PathBuf};

/// Why the owner's tools depend on a path. Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reference {
    /// Git would push or check out through this path, so a symlink here would redirect it.
    Destination,
    /// A relative path that git follows starts here, so moving this directory would redirect it.
    Base,
    /// A directory above something that git runs or obeys.
    Ancestor,
    /// Git runs or obeys it, or anything below it, because a repository's configuration says so.
    Obeyed,
}

/// Facts about the real tree. Each path is absolute, with no symlink above its last component.
pub trait Layout: Sync {
    fn is_directory(&self, path: &Path) -> bool;

    /// Whether git would take `dir` for a git directory, if it also had an entry called `with`.
    fn is_git_dir(&self, dir: &Path, with: Option<&str>) -> bool;

    /// Whether `dir`, or any directory above it, is a git directory.
    fn is_within_git_dir(&self, dir: &Path) -> bool;

    /// As far as this session has learned.
    fn reference(&self, path: &Path) -> Option<Reference>;

    /// The same with all that other sessions have recorded, for a new symlink or a directory's rename.
    fn shared_reference(&self, path: &Path) -> Option<Reference> {
        self.reference(path)
    }

    /// Whether `test` holds for any directory on the owner's `PATH`, or any symlink that leads to one.
    fn any_program_dir(&self, test: &dyn Fn(&Path) -> bool) -> bool;

    /// Whether a work tree at `dir` already holds something that `git_dir`'s configuration would run.
    fn has_obeyed_files(&self, dir: &Path, git_dir: &Path) -> bool;

    /// The git directory that the `.git` in `work_tree` is or points to.
    fn git_dir_of(&self, work_tree: &Path) -> PathBuf;

    /// Where an absolute path leads, unless a symlink is on the way. It need not exist.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;
}

/// Git's own test for a git directory, given its entries, made a little wider: a directory that
/// linked work trees share needs no `HEAD`, and theirs need nothing else but `commondir`.
pub fn is_git_dir_with(has: impl Fn(&str) -> bool) -> bool {
    has("commondir") || (has("objects") && has("refs") && (has("HEAD") || has("worktrees")))
}

/// The names that [`is_git_dir_with`] asks about.
pub const GIT_DIR_ENTRIES: [&str; 5] = ["commondir", "objects", "refs", "HEAD", "worktrees"];

/// Whether the last name of `path` is `name`. Some filesystems would find it in any letter case.
pub fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|last| last.eq_ignore_ascii_case(name))
}

/// A tree with no symlink, and no repository but those called `.git`.
pub struct NoLayout;

impl Layout for NoLayout {
    fn is_directory(&self, _: &Path) -> bool {
        false
    }

    fn is_git_dir(&self, dir: &Path, _: Option<&str>) -> bool {
        is_named(dir, ".git")
    }

    fn is_within_git_dir(&self, dir: &Path) -> bool {
        dir.iter().any(|name| name.eq_ignore_ascii_case(".git"))
    }

    fn reference(&self, _: &Path) -> Option<Reference> {
        None
    }

    fn any_program_dir(&self, _: &dyn Fn(&Path) -> bool) -> bool {
        false
    }

    fn has_obeyed_files(&self, _: &Path, _: &Path) -> bool {
        false
    }

    fn git_dir_of(&self, work_tree: &Path) -> PathBuf {
        work_tree.join(".git")
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        for name in path {
            if name == ".." {
                resolved.pop();
            } else {
                resolved.push(name);
            }
        }
        Some(resolved)
    }
}
