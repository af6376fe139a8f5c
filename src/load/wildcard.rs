//! Expands a wildcard in the last name of a real path.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::decide::policy::wildcard_match;
use crate::os::real;

/// The entries that match, in no order. A directory that cannot be listed has none.
pub(super) fn expand(path: &Path) -> Vec<PathBuf> {
    let Some((dir, pattern)) = path.parent().zip(path.file_name()) else { return Vec::new() };
    let matches =
        |name: &OsStr| wildcard_match(pattern.as_encoded_bytes(), name.as_encoded_bytes());
    let paths = real::list(dir).into_iter().flatten().flatten().map(|(path, _)| path);
    paths.filter(|path| path.file_name().is_some_and(matches)).collect()
}
