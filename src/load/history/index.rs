//! The versions of files that a work tree's index holds, for placeholders.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use gix_index::entry::Mode;
use gix_object::Kind;

use super::database::{Database, plain};
use super::disk::Dir;
use super::listing::Listing;
use crate::load::git::{MAX_INDEX, entries_only, files, git_dirs_of, hash_of, work_tree_of};

/// The most bytes that are read for one placeholder.
pub const MAX_BYTES: u64 = 16 << 20;

/// The index of the work tree that holds a path.
pub struct Index {
    top: PathBuf,
    git_dir: PathBuf,
}

/// One file as the index has it.
pub struct Staged {
    pub path: PathBuf,
    pub contents: Vec<u8>,
    pub is_symlink: bool,
    pub is_executable: bool,
    /// The object files that the contents may have come from, with their device and inode numbers.
    pub objects: Vec<(PathBuf, (u64, u64))>,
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
        let hash = hash_of(&self.git_dir);
        let index = files::read(&self.git_dir.join("index"), MAX_INDEX)?;
        let index = entries_only(index, hash).context("the index is damaged")?;
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(MAX_INDEX as usize),
            ..Default::default()
        };
        let (index, _) =
            gix_index::State::from_bytes(&index, SystemTime::UNIX_EPOCH.into(), hash, options)
                .map_err(plain)?;
        let wanted = path.strip_prefix(&self.top)?.as_os_str().as_bytes();
        let entries = index.prefixed_entries(wanted.into()).unwrap_or_default().iter();
        let mut entries = entries
            .map(|entry| (self.top.join(OsStr::from_bytes(entry.path(&index))), entry))
            .filter(|(file, _)| file.starts_with(path) && !file.iter().any(|name| name == ".."))
            .peekable();
        if entries.peek().is_none() {
            return Ok(Vec::new());
        }

        let store = [Listing::of(&files::common_dir_of(&self.git_dir))?];
        let mut database = Database::open(&store, hash)?;
        let (mut found, mut room) = (Vec::<Staged>::new(), MAX_BYTES);
        for (path, entry) in entries {
            // A file with a merge conflict has several entries.
            let is_new = found.last().is_none_or(|last| last.path != path);
            let Some(size) = database.size(&entry.id)?.filter(|size| is_new && *size <= room)
            else {
                continue;
            };
            let Some(contents) = database.read(&entry.id, Kind::Blob)? else { continue };
            room -= size;
            let identify = |name: &str| {
                let file = store[0].dir.metadata(name)?;
                anyhow::Ok((store[0].git_dir.join(name), (file.dev(), file.ino())))
            };
            found.push(Staged {
                path,
                contents,
                is_symlink: entry.mode == Mode::SYMLINK,
                is_executable: entry.mode == Mode::FILE_EXECUTABLE,
                objects: database.files_with(&entry.id).map(identify).collect::<Result<_>>()?,
            });
        }
        Ok(found)
    }
}
