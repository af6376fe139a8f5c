//! Taking real paths apart as bytes, which is several times as fast as the methods of [`Path`].
//!
//! A real path is absolute, and has no `.`, `..`, doubled slash or final slash.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// As [`Path::parent`].
pub fn parent(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    let slash = bytes.iter().rposition(|&byte| byte == b'/').filter(|_| bytes != b"/")?;
    Some(Path::new(OsStr::from_bytes(bytes.get(..slash.max(1))?)))
}

/// As [`Path::ancestors`].
pub fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// As [`Path::file_name`], and empty for the root.
pub fn name(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// As [`Path::starts_with`].
pub fn is_within(path: &Path, dir: &Path) -> bool {
    let dir = dir.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(dir);
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || dir == b"/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agrees_with_the_standard_library() {
        let paths = ["/", "/a", "/ab", "/a/b", "/a/b.", "/a/b/.c", "/b/a"].map(Path::new);
        for path in paths {
            assert_eq!(parent(path), path.parent());
            assert!(ancestors(path).eq(path.ancestors()));
            assert_eq!(name(path), path.file_name().unwrap_or_default().as_bytes());
            assert_eq!(
                paths.map(|dir| is_within(path, dir)),
                paths.map(|dir| path.starts_with(dir))
            );
        }
    }
}
