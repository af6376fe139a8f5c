//! Blobs that no tree or index names. `git add -A` and then `git reset` leave these, and every `git add`
//! has one for a moment. Each is known by its contents, or by a higher file in a work tree that matches it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gix_hash::ObjectId;
use gix_object::Kind;

use super::copies::{Copy, Holder, Judge};
use super::database::{Database, plain};
use super::disk::Dir;
use super::listing::Listing;
use crate::decide::monitor::is_credential_file;
use crate::os::real;

/// No larger blob is taken for a key or an environment file.
const MAX_CREDENTIAL_FILE: u64 = 64 << 10;
/// A larger file is taken to match a blob of its size, without being hashed.
const MAX_HASHED: u64 = 16 << 20;
/// The most entries of one work tree that are looked at.
const MAX_ENTRIES: usize = 200_000;

/// The copies among `blobs` and among the LFS objects `lfs`, which are paths in the git directory.
pub(super) fn copies(
    database: &mut Database,
    judge: &Judge,
    own: &Listing,
    blobs: &[ObjectId],
    lfs: &[&String],
) -> Result<Vec<Copy>> {
    let mut found = Vec::new();
    let mut by_size = BTreeMap::<u64, Vec<ObjectId>>::new();
    for id in blobs {
        let Some(size) = database.size(id)?.filter(|&size| size > 0) else { continue };
        by_size.entry(size).or_default().push(*id);
        if size <= MAX_CREDENTIAL_FILE
            && database.read(id, Kind::Blob)?.is_some_and(|text| is_credential_file(&text))
        {
            found.push(Copy::new(id.to_string(), None, Holder::Nothing));
        }
    }
    let lfs_by_size: Vec<_> =
        lfs.iter().filter_map(|&name| Some((own.dir.metadata(name).ok()?.len(), name))).collect();
    if by_size.is_empty() && lfs_by_size.is_empty() {
        return Ok(found);
    }
    for tree in judge.work_trees.keys() {
        let Ok(dir) = Dir::open(tree) else { continue };
        for path in higher_files(judge, tree, &dir) {
            let Ok(file) = dir.file(&path) else { continue };
            let size = file.metadata()?.len();
            let copy = |blob| Copy::new(blob, Some(path.as_os_str()), Holder::Nothing);
            if let Some(blobs) = by_size.get(&size) {
                let id = hash(&file, size, database.hash).ok();
                let matching = blobs.iter().filter(|blob| id.is_none_or(|id| id == **blob));
                found.extend(matching.map(|blob| copy(blob.to_string())));
            }
            let matching = lfs_by_size.iter().filter(|(other, _)| *other == size && size > 0);
            found.extend(matching.map(|(_, name)| Copy {
                lfs_object: Some((*name).clone()),
                ..copy(String::new())
            }));
        }
    }
    Ok(found)
}

fn hash(file: &File, size: u64, kind: gix_hash::Kind) -> Result<ObjectId> {
    anyhow::ensure!(size <= MAX_HASHED);
    let mut bytes = Vec::new();
    File::open(real::proc_path(file))?.take(size).read_to_end(&mut bytes)?;
    gix_object::compute_hash(kind, Kind::Blob, &bytes).map_err(plain)
}

/// The relative paths of the files in a work tree that are above the store, nearest the top first.
/// Below the top, only directories that the owner's rules could reach into are entered.
fn higher_files(judge: &Judge, tree: &Path, dir: &Dir) -> Vec<PathBuf> {
    let has_name_rules = judge.policy.name_rules().iter().any(|(_, rule)| rule.origin.is_stated());
    let is_higher = |path: &Path| judge.highest(path, true).is_some();
    let mut pending = std::collections::VecDeque::from([PathBuf::new()]);
    let (mut files, mut left) = (Vec::new(), MAX_ENTRIES);
    while let Some(parent) = pending.pop_front().filter(|_| left > 0) {
        let Ok(opened) = dir.child(Path::new(".").join(&parent)) else { continue };
        for entry in opened.entries().into_iter().flatten().flatten().take(left) {
            left -= 1;
            let path = parent.join(entry.file_name());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.extend(Some(path).filter(|path| is_higher(path)));
            } else if !path.ends_with(".git")
                && (has_name_rules
                    || is_higher(&path)
                    || judge.policy.classify(&tree.join(&path)).on_rule_path)
            {
                pending.push_back(path);
            }
        }
    }
    files
}
