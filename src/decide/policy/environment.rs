//! What the policy says of variables, and of the files in which shells set them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::rule::Rule;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Environment {
    /// `taintfs.env`.
    pub variables: BTreeMap<Vec<u8>, Rule>,
    /// The real paths of the files that a shell reads as it starts.
    pub start_up_paths: HashSet<PathBuf>,
    /// Device and inode numbers of those that have several names.
    pub start_up_inodes: HashSet<(u64, u64)>,
    /// With `~/.bashrc` here, so are `~/.bashrc.bak`, `~/.bashrc~` and all in `~/.bashrc.d`.
    pub start_up_stems: Vec<PathBuf>,
}

impl Environment {
    pub fn is_start_up_file(&self, path: &Path, inode: Option<(u64, u64)>) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        let extends = |stem: &PathBuf| {
            let rest = bytes.strip_prefix(stem.as_os_str().as_encoded_bytes());
            rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
        };
        self.start_up_paths.contains(path)
            || inode.is_some_and(|inode| self.start_up_inodes.contains(&inode))
            || self.start_up_stems.iter().any(extends)
    }
}
