//! Reads commits, trees and indexes, and notes each blob that has a higher file's name.
//!
//! A commit is compared with its parents, and only the entries that differ are looked at. Every parent
//! that is there is read in its turn, now or in an earlier scan, so nothing is missed, and a new commit
//! costs only as much as it changes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use gix_hash::{ObjectId, oid};
use gix_object::tree::EntryRef;
use gix_object::{CommitRefIter, Kind, TreeRefIter};

use super::copies::{Holder, Judge};
use super::database::{Database, plain};
use super::disk::{Dir, if_present};

/// The kernel's limit on a path, which also bounds the recursion.
const MAX_PATH: usize = 4096;
const MAX_INDEX: usize = 512 << 20;
pub(super) const MAX_COPIES: usize = 200_000;
/// A few trees that hold each other many times over can spell out billions of paths.
const PATHS_FOR_ANY_STORE: u64 = 200_000;
const PATHS_PER_OBJECT: u64 = 100;
/// More parents than this save no work, so the rest are not compared with.
const PARENTS_COMPARED: usize = 8;

/// How far a scan has come, for the thread that watches it.
#[derive(Default)]
pub(super) struct Progress {
    pub objects: AtomicU64,
    pub commits: AtomicU64,
    pub commits_read: AtomicU64,
}

/// Each blob with a higher file's name, with that name.
pub(super) type Named = BTreeMap<(ObjectId, OsString), Holder>;

pub(super) struct Scan<'a> {
    database: &'a mut Database,
    judge: &'a Judge<'a>,
    /// The first 64 bits of each tree and blob that has been met under some name.
    met: foldhash::HashSet<u64>,
    paths_left: u64,
    pub named: Named,
}

impl<'a> Scan<'a> {
    pub fn new(database: &'a mut Database, judge: &'a Judge<'a>) -> Self {
        let paths_left = PATHS_FOR_ANY_STORE + PATHS_PER_OBJECT * database.len();
        Self { database, judge, met: foldhash::HashSet::default(), paths_left, named: Named::new() }
    }

    /// Reads the index in `dir`, with the shared part of a split one.
    pub fn index(&mut self, dir: &Dir) -> Result<()> {
        let shared = dir
            .names_in(".")?
            .into_iter()
            .filter(|name| name.as_bytes().starts_with(b"sharedindex."));
        for name in shared.chain(["index".into()]) {
            let Some(file) = if_present(dir.file(name))? else { continue };
            ensure!(
                file.metadata()?.len() <= MAX_INDEX as u64,
                "it is over {} MiB",
                MAX_INDEX >> 20
            );
        }
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(MAX_INDEX),
            ..Default::default()
        };
        let index = match gix_index::File::at(
            dir.path().join("index"),
            self.database.hash,
            true,
            options,
        ) {
            Err(error) if is_missing(error.downcast_any_ref()) => return Ok(()),
            index => index.map_err(plain)?,
        };
        let is_blob =
            |entry: &&gix_index::Entry| !entry.mode.is_submodule() && !entry.mode.is_sparse();
        for entry in index.entries().iter().filter(is_blob) {
            self.blob(&entry.id, entry.path(&index), Holder::Index)?;
        }
        Ok(())
    }

    /// Reads the files that `is_new` accepts, and gives the blobs in them that nothing names.
    pub fn objects(
        &mut self,
        is_new: impl Fn(&str) -> bool,
        progress: &Progress,
    ) -> Result<Vec<ObjectId>> {
        let (mut commits, mut trees, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
        self.database.each(is_new, |id, kind| match kind {
            Kind::Commit => commits.push(id),
            Kind::Tree => trees.push(id),
            Kind::Blob => blobs.push(id),
            Kind::Tag => {}
        })?;
        progress.commits.store(commits.len() as u64, Relaxed);
        for (done, id) in (0..).zip(&commits) {
            progress.commits_read.store(done, Relaxed);
            let Some((tree, parents)) = self.commit(id)? else { continue };
            let mut earlier = Vec::new();
            for parent in parents.iter().filter(|parent| *parent != id).take(PARENTS_COMPARED) {
                earlier.extend(self.commit(parent)?.map(|(tree, _)| tree));
            }
            if !earlier.contains(&tree) {
                self.tree(&tree, &earlier, &mut Vec::new(), Holder::Commit)?;
            }
        }
        trees.retain(|id| !self.met.contains(&short(id)));
        self.trees_without_commits(&trees)?;
        blobs.retain(|id| !self.met.contains(&short(id)));
        Ok(blobs)
    }

    fn commit(&mut self, id: &oid) -> Result<Option<(ObjectId, Vec<ObjectId>)>> {
        let Some(bytes) = self.database.read(id, Kind::Commit)? else { return Ok(None) };
        let mut fields = CommitRefIter::from_bytes(&bytes, id.kind());
        let tree =
            fields.tree_id().map_err(plain).with_context(|| format!("commit {id} is damaged"))?;
        let is_parent = |field| match field {
            Ok(gix_object::commit::ref_iter::Token::Parent { id }) => Some(id),
            _ => None,
        };
        Ok(Some((tree, fields.map_while(is_parent).collect())))
    }

    /// An abandoned commit leaves these. Each that no other holds is taken for the top of a work tree.
    fn trees_without_commits(&mut self, trees: &[ObjectId]) -> Result<()> {
        let mut held = foldhash::HashSet::default();
        for id in trees {
            let bytes = self.database.read(id, Kind::Tree)?.unwrap_or_default();
            held.extend(
                entries(id, &bytes)?
                    .iter()
                    .filter(|entry| entry.mode.is_tree())
                    .map(|entry| short(entry.oid)),
            );
        }
        let mut tops = trees.iter().filter(|id| !held.contains(&short(id)));
        tops.try_for_each(|id| self.tree(id, &[], &mut Vec::new(), Holder::Nothing))
    }

    /// Looks at each entry of the tree at `path` that none of the `earlier` trees has.
    fn tree(
        &mut self,
        id: &oid,
        earlier: &[ObjectId],
        path: &mut Vec<u8>,
        holder: Holder,
    ) -> Result<()> {
        self.met.insert(short(id));
        let Some(bytes) = self.database.read(id, Kind::Tree)? else { return Ok(()) };
        let mut earlier_bytes = Vec::new();
        for id in earlier {
            earlier_bytes.extend(self.database.read(id, Kind::Tree)?);
        }
        let earlier =
            earlier_bytes.iter().map(|bytes| entries(id, bytes)).collect::<Result<Vec<_>>>()?;
        let length = path.len();
        for (at, entry) in entries(id, &bytes)?.iter().enumerate() {
            let namesakes = earlier.iter().filter_map(|entries| namesake(entries, at, entry));
            if entry.mode.is_commit() || namesakes.clone().any(|other| other.oid == entry.oid) {
                continue;
            }
            self.paths_left =
                self.paths_left.checked_sub(1).context("its trees spell out too many paths")?;
            path.extend_from_slice(entry.filename);
            ensure!(path.len() < MAX_PATH, "a path in it is over {MAX_PATH} bytes");
            if entry.mode.is_tree() {
                let earlier: Vec<_> = namesakes.map(|other| other.oid.to_owned()).collect();
                path.push(b'/');
                self.tree(entry.oid, &earlier, path, holder)?;
            } else {
                self.blob(entry.oid, path, holder)?;
            }
            path.truncate(length);
        }
        Ok(())
    }

    fn blob(&mut self, id: &oid, path: &[u8], holder: Holder) -> Result<()> {
        self.met.insert(short(id));
        let path = Path::new(OsStr::from_bytes(path));
        // An empty file, such as a `.gitkeep`, is a copy of nothing.
        if !id.is_empty_blob() && path.is_relative() && self.judge.highest(path, true).is_some() {
            let known = self.named.entry((id.to_owned(), path.into())).or_insert(holder);
            *known = holder.max(*known);
            ensure!(
                self.named.len() <= MAX_COPIES,
                "it holds over {MAX_COPIES} copies of higher files"
            );
        }
        Ok(())
    }
}

fn entries<'t>(id: &oid, bytes: &'t [u8]) -> Result<Vec<EntryRef<'t>>> {
    TreeRefIter::from_bytes(bytes, id.kind())
        .entries()
        .map_err(plain)
        .with_context(|| format!("tree {id} is damaged"))
}

/// The entry of the same name and kind, which is mostly at the same position.
fn namesake<'e, 't>(
    entries: &'e [EntryRef<'t>],
    at: usize,
    entry: &EntryRef,
) -> Option<&'e EntryRef<'t>> {
    let order = |other: &EntryRef| {
        gix_object::tree::name_order(
            other.filename,
            other.mode.is_tree(),
            entry.filename,
            entry.mode.is_tree(),
        )
    };
    let in_place = entries
        .get(at)
        .filter(|other| other.filename == entry.filename && other.mode == entry.mode);
    in_place
        .or_else(|| entries.get(entries.binary_search_by(order).ok()?))
        .filter(|other| !other.mode.is_commit())
}

fn is_missing(error: Option<&std::io::Error>) -> bool {
    error.is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn short(id: &oid) -> u64 {
    id.as_bytes().first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}
