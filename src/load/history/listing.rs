//! The files of one object store.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::disk::{Dir, Stamp, if_present};
use crate::decide::monitor::{Role, StorePath};
use crate::os::text::printable;

/// Git packs its loose objects once there are about 6,700.
const MAX_FILES: usize = 1_000_000;

pub(super) struct Listing {
    pub git_dir: PathBuf,
    pub dir: Dir,
    /// By path in the git directory. A pack is listed only once it has its index.
    pub files: BTreeMap<String, Stamp>,
    /// Those that have other hard links.
    pub linked: Vec<String>,
}

impl Listing {
    pub fn of(git_dir: &Path) -> Result<Self> {
        let dir = Dir::open(git_dir)
            .with_context(|| format!("{} cannot be opened", printable(git_dir)))?;
        let mut listing =
            Self { git_dir: git_dir.to_owned(), dir, files: BTreeMap::new(), linked: Vec::new() };
        let mut pending = vec!["objects".to_owned(), "lfs/objects".to_owned()];
        while let Some(dir) = pending.pop() {
            listing
                .add(&dir, &mut pending)
                .with_context(|| format!("{} cannot be listed", printable(&dir)))?;
        }
        let is_alone = |name: &&String| {
            let other = name.strip_suffix(".pack").map(|stem| format!("{stem}.idx"));
            other.is_some_and(|index| !listing.files.contains_key(&index))
        };
        for name in listing.files.keys().filter(is_alone).cloned().collect::<Vec<_>>() {
            listing.files.remove(&name);
        }
        Ok(listing)
    }

    pub fn inodes(&self) -> BTreeMap<String, u64> {
        self.files.iter().map(|(name, stamp)| (name.clone(), stamp.inode)).collect()
    }

    fn add(&mut self, dir: &str, pending: &mut Vec<String>) -> Result<()> {
        let Some(opened) = if_present(self.dir.child(dir))? else { return Ok(()) };
        for entry in opened.entries()? {
            let entry = entry?;
            // A pack with any other name is not listed, and so counts as unfinished.
            let Some(name) = entry.file_name().to_str().map(|name| format!("{dir}/{name}")) else {
                continue;
            };
            match StorePath::of(&Path::new("/").join(&name)).map(|file| file.role) {
                Some(Role::Directory) => pending.push(name),
                Some(Role::Object | Role::PackIndex) => {
                    let Some(metadata) = if_present(entry.metadata())? else { continue };
                    ensure!(metadata.is_file(), "{} is not a regular file", printable(&name));
                    ensure!(
                        self.files.len() < MAX_FILES,
                        "there are over {MAX_FILES} object files"
                    );
                    if metadata.nlink() > 1 {
                        self.linked.push(name.clone());
                    }
                    self.files.insert(name, Stamp::of(&metadata));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
