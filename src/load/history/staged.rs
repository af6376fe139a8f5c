//! Reading the versions of files that an index holds. This runs in a reader's process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use gix_index::entry::Mode;
use gix_object::Kind;

use super::database::{Database, plain};
use super::listing::Listing;
use super::message::{Staged, StagedRequest};
use crate::load::git::{MAX_INDEX, entries_only, files, hash_of};

/// The most bytes that are read for one placeholder.
pub const MAX_BYTES: u64 = 16 << 20;

pub(super) fn read(request: &StagedRequest) -> Result<Vec<Staged>> {
    let [top, git_dir, path] = [&request.top, &request.git_dir, &request.path].map(Path::new);
    let hash = hash_of(git_dir);
    let index = files::read(&git_dir.join("index"), MAX_INDEX)?;
    let index = entries_only(index, hash).context("the index is damaged")?;
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(MAX_INDEX as usize),
        ..Default::default()
    };
    let (index, _) =
        gix_index::State::from_bytes(&index, SystemTime::UNIX_EPOCH.into(), hash, options)
            .map_err(plain)?;
    let wanted = path.strip_prefix(top)?.as_os_str().as_bytes();
    let entries = index.prefixed_entries(wanted.into()).unwrap_or_default().iter();
    let mut entries = entries
        .map(|entry| (top.join(OsStr::from_bytes(entry.path(&index))), entry))
        .filter(|(file, _)| file.starts_with(path) && !file.iter().any(|name| name == ".."))
        .peekable();
    if entries.peek().is_none() {
        return Ok(Vec::new());
    }

    let store = [Listing::of(&files::common_dir_of(git_dir))?];
    let mut database = Database::open(&store, hash)?;
    let (mut found, mut room) = (Vec::<Staged>::new(), MAX_BYTES);
    for (path, entry) in entries {
        // A file with a merge conflict has several entries.
        let is_new = found.last().is_none_or(|last| last.path != path);
        let Some(size) = database.size(&entry.id)?.filter(|size| is_new && *size <= room) else {
            continue;
        };
        let Some(contents) = database.read(&entry.id, Kind::Blob)? else { continue };
        room -= size;
        let identify = |name: &str| {
            let file = store[0].dir.metadata(name)?;
            anyhow::Ok((store[0].git_dir.join(name).into(), (file.dev(), file.ino())))
        };
        found.push(Staged {
            path: path.into(),
            contents,
            is_symlink: entry.mode == Mode::SYMLINK,
            is_executable: entry.mode == Mode::FILE_EXECUTABLE,
            objects: database.files_with(&entry.id).map(identify).collect::<Result<_>>()?,
        });
    }
    Ok(found)
}
