//! Finding the work tree that holds a directory.

use std::path::{Path, PathBuf};

use super::files::{common_dir_of, git_dir_of};
use crate::os::real;

/// The nearest work tree at or above the real directory `dir`. One at `home` or above it, such as a
/// repository of dotfiles, does not count.
pub fn work_tree_of<'d>(dir: &'d Path, home: &Path) -> Option<&'d Path> {
    let mut candidates = dir.ancestors().take_while(|above| !home.starts_with(above));
    candidates.find(|above| !git_dirs_of(above).is_empty())
}

/// The git directory of the work tree at `top`, then the one that it shares with others. Empty if `top`
/// is no work tree.
pub fn git_dirs_of(top: &Path) -> Vec<PathBuf> {
    let has = |dir: &Path, name: &str| real::open(&dir.join(name)).is_ok();
    let own = git_dir_of(top);
    let common = common_dir_of(&own);
    if !(has(&own, "HEAD") && has(&common, "objects") && has(&common, "refs")) {
        return Vec::new();
    }
    let mut dirs = vec![own, common];
    dirs.dedup();
    dirs
}
