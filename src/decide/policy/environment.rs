//! What the policy says of variables, and of the files in which shells and agents keep secrets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::key_files::KeyFile;
use super::rule::Rule;
use crate::decide::secret::shell::Syntax;
use crate::decide::secret::{self, Listed};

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
    /// The words, as written, by which those files source one that is RESTRICTED.
    pub restricted_sources: HashSet<Vec<u8>>,
    /// The paths of the agents' files with logins and keys. Of one file's, the last is in use.
    pub key_files: Vec<(PathBuf, &'static KeyFile)>,
    /// The paths of package managers' settings and of credential stores, whose backups no run sees.
    pub credential_files: Vec<PathBuf>,
    /// The same for the stores that are directories.
    pub credential_dirs: Vec<PathBuf>,
    /// The files of certificates that the owner's package managers are told to trust.
    pub authorities: Vec<PathBuf>,
}

impl Environment {
    /// The text of the start-up file at `path`, as a run is shown it.
    pub fn mask(&self, path: &Path, text: &[u8]) -> Vec<u8> {
        secret::mask(text, Syntax::of(path), |listed| match listed {
            Listed::Variable(name) => self.variables.contains_key(name),
            Listed::Source(word) => self.restricted_sources.contains(word),
        })
    }

    pub fn key_file_at(&self, path: &Path) -> Option<&'static KeyFile> {
        self.key_files.iter().find(|(place, _)| place == path).map(|(_, file)| *file)
    }

    /// The key file of which this is the path, a backup or a draft.
    pub fn key_file_like(&self, path: &Path) -> Option<&'static KeyFile> {
        let is_like = |place: &Path| extends(path, place) || version_ending(path, place).is_some();
        self.key_files.iter().find(|(place, _)| is_like(place)).map(|(_, file)| *file)
    }

    pub fn is_start_up_file(&self, path: &Path, inode: Option<(u64, u64)>) -> bool {
        self.start_up_paths.contains(path)
            || inode.is_some_and(|inode| self.start_up_inodes.contains(&inode))
            || self.start_up_stems.iter().any(|stem| extends(path, stem))
    }
}

/// What `path` adds to the name of `file`, if it may be a backup or a draft of it: `NAME.bak`, `NAME~`,
/// Vim's `.NAME.swp` or Emacs's `#NAME#`.
pub fn version_ending<'p>(path: &'p Path, file: &Path) -> Option<&'p [u8]> {
    let (path, file) = (path.as_os_str().as_encoded_bytes(), file.as_os_str().as_encoded_bytes());
    // Each lookup asks this of every store. The name ends at the same byte, or after a prefix at the next.
    let (last, end) = (file.last()?, file.len());
    (path.get(end - 1) == Some(last) || path.get(end) == Some(last)).then_some(())?;
    let (dir, name) = file.split_at(memchr::memrchr(b'/', file)? + 1);
    let ending = match path.strip_prefix(dir)? {
        entry if entry.starts_with(name) => entry.strip_prefix(name)?,
        [b'.' | b'#', entry @ ..] => entry.strip_prefix(name)?,
        _ => return None,
    };
    b".-_~#".contains(ending.first()?).then_some(ending)
}

fn extends(path: &Path, stem: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(stem.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}
