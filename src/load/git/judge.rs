//! How much of a change to one of git's files may be real. This file parses; the monitor decides.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use gix_hash::Kind as Hash;

use super::{config, files, index};
use crate::decide::monitor::{
    GitFile, Hold, Monitor, hold_in_git_dir, is_harmless_common_dir, is_harmless_index_path,
    is_harmless_todo, values,
};
use crate::os::real;

/// The largest index that is judged, in bytes. One of a million files takes about 100 MiB.
pub const MAX_INDEX: u64 = 512 << 20;
/// The most entries of a directory that is about to become a git directory.
const MAX_ENTRIES: usize = 100_000;

/// A file's contents. A missing file is empty.
#[derive(Clone, Copy, Default)]
pub struct Versions<'a> {
    pub real: &'a [u8],
    /// What the session saw before the change, which differs from `real` if an earlier one is held.
    pub seen: &'a [u8],
    pub new: &'a [u8],
}

/// What the real file may become.
pub struct Landing<'a> {
    pub contents: Cow<'a, [u8]>,
    /// It means the same as the session's version, so nothing is left to hold.
    pub is_complete: bool,
}

/// The size above which a file of this kind is not judged, and so does not land.
pub fn size_limit(kind: GitFile) -> u64 {
    if kind == GitFile::Index { MAX_INDEX } else { files::MAX_TEXT }
}

/// `None` if the real file at `path` must stay as it is.
pub fn judge<'a>(
    monitor: &Monitor,
    path: &Path,
    kind: GitFile,
    versions: Versions<'a>,
) -> Option<Landing<'a>> {
    let new = versions.new;
    let contents = match kind {
        GitFile::Config => return judge_config(monitor, path, versions),
        GitFile::Index => index::checked(new, hash_of(path.parent()?), is_harmless_index_path)?,
        GitFile::Pointer => monitor.is_harmless_git_file(path, new).then_some(new)?.into(),
        GitFile::CommonDir => is_harmless_common_dir(new).then_some(new)?.into(),
        GitFile::Blank => new.trim_ascii().is_empty().then_some(new)?.into(),
        GitFile::Todo => is_harmless_todo(new).then_some(new)?.into(),
    };
    Some(Landing { contents, is_complete: true })
}

fn judge_config<'a>(monitor: &Monitor, path: &Path, versions: Versions<'a>) -> Option<Landing<'a>> {
    let Versions { real, seen, new } = versions;
    let contents =
        if real == seen { new.into() } else { Cow::Owned(config::merge(real, seen, new)?) };
    let (before, after) = (config::settings(real)?, config::settings(&contents)?);
    let has_index = real::open(&path.with_file_name("index")).is_ok();
    let is_harmless = config::adds_only_plain_lines(real, &contents)
        && monitor.is_harmless_config(path, (&before, &after), has_index);
    let is_complete = values(&config::settings(new)?) == values(&after);
    is_harmless.then_some(Landing { contents, is_complete })
}

/// The hash function that the repository names its objects by.
pub fn hash_of(git_dir: &Path) -> Hash {
    let text = files::read(&files::common_dir_of(git_dir).join("config"), files::MAX_TEXT);
    let settings = text.ok().and_then(|text| config::settings(&text)).unwrap_or_default();
    let format = settings.iter().rfind(|it| {
        it.key.section == "extensions"
            && it.key.subsection.is_none()
            && it.key.name == "objectformat"
    });
    if format.is_some_and(|it| it.value == "sha256") { Hash::Sha256 } else { Hash::Sha1 }
}

/// Judges a directory that is about to become a git directory, as if each file in it were new there.
/// If all are harmless, gives the contents of those that needed judging.
pub fn judge_directory(monitor: &Monitor, dir: &Path) -> Option<Vec<(PathBuf, Vec<u8>)>> {
    let (mut pending, mut judged, mut seen) = (vec![dir.to_owned()], Vec::new(), 0);
    while let Some(next) = pending.pop() {
        for entry in real::list(&next).ok()? {
            let (path, file_type) = entry.ok()?;
            seen += 1;
            match hold_in_git_dir(path.strip_prefix(dir).ok()?) {
                _ if file_type.is_symlink() || seen > MAX_ENTRIES => return None,
                _ if file_type.is_dir() => pending.push(path),
                Some(Hold::Judged(kind)) if next == dir => {
                    let new = &files::read(&path, size_limit(kind)).ok()?;
                    let landing =
                        judge(monitor, &path, kind, Versions { new, ..Versions::default() })?;
                    judged.push((path, landing.contents.into_owned()));
                }
                Some(_) => return None,
                None => {}
            }
        }
    }
    Some(judged)
}
