//! One read of a repository, from its record to the reply.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use gix_hash::ObjectId;
use gix_object::Kind;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::copies::{Copy, Holder, Judge};
use super::database::{self, Database, Vanished};
use super::disk::{Dir, if_present};
use super::listing::Listing;
use super::message::{Findings, Request};
use super::record::{Record, Scanned, Slot};
use super::scan::{MAX_COPIES, Progress, Scan};
use super::work_trees::{Bearing, Description, Relatives, WorkTrees};
use super::{locate, unnamed};
use crate::decide::monitor::copy_shows_credential;
use crate::decide::policy::Policy;
use crate::os::text::printable;

/// How many sets of rules a record remembers its progress for.
const SCANS_KEPT: usize = 3;
const MAX_WORK_TREES: usize = 4000;
/// A larger file with a built-in name is taken to show a credential.
const MAX_TESTED: u64 = 1 << 20;
/// How many of the files with copies are watched, so that a purge is noticed.
const COPIES_WATCHED: usize = 16;

pub(super) struct Reader {
    request: Request,
    policy: Policy,
    slot: Slot,
    /// The record as stored, and a digest of what is being scanned.
    stored: Mutex<(Record, Option<String>)>,
    pub progress: Progress,
}

impl Reader {
    /// Waits for any other reader of the repository. `None` if there is no object store to read.
    pub fn start(request: Request) -> Result<Option<Self>> {
        let git_dir = Path::new(&request.git_dir);
        let objects = if_present(Dir::open(git_dir).and_then(|dir| dir.metadata("objects")));
        let objects = objects.context("its objects cannot be examined")?;
        let Some(objects) =
            objects.filter(|entry| entry.is_dir() && locate::is_repository(git_dir))
        else {
            return Ok(None);
        };
        let unusable = "the state directory cannot be used";
        let slot = Slot::lock(request.state_dir.as_ref(), git_dir, &objects).context(unusable)?;
        let stored = Mutex::new((slot.load().context(unusable)?, None));
        Ok(Some(Self {
            policy: request.rules.to_policy(),
            request,
            slot,
            stored,
            progress: Progress::default(),
        }))
    }

    pub fn read(&self) -> Result<Findings> {
        let has_vanished =
            |result: &Result<Findings>| result.as_ref().is_err_and(|error| error.is::<Vanished>());
        let mut attempts = std::iter::repeat_with(|| self.attempt()).take(5);
        let result = attempts.find(|result| !has_vanished(result)).ok_or(Vanished)?;
        result.inspect_err(|error| self.remember_failure(&format!("{error:#}")))
    }

    /// Keeps the same files from being scanned in vain again.
    pub fn remember_failure(&self, why: &str) {
        let (mut record, digest) = self.stored.lock().clone();
        if let Some(digest) = digest {
            record.failure = Some((digest, why.to_owned()));
            let _ = self.save(&record);
        }
    }

    fn save(&self, record: &Record) -> Result<()> {
        let mut stored = self.stored.lock();
        self.slot.save(record, &stored.0).context("the state directory cannot be written to")?;
        *stored = (record.clone(), None);
        Ok(())
    }

    fn attempt(&self) -> Result<Findings> {
        let git_dir = Path::new(&self.request.git_dir);
        let mut record = self.stored.lock().0.clone();
        // The stamps come first, so that a change during the read makes the findings stale.
        let description = Description::read(git_dir)?;
        let own = Listing::of(git_dir)?;
        let (work_trees, lenders) = self.relatives(&own, &description, &mut record)?;
        record.git_dir = git_dir.into();
        record.is_sha256 |= description.hash.is_some();
        let judge = Judge::new(&self.policy, git_dir, &work_trees);

        let mut listings = vec![own];
        for lender in &lenders {
            listings.push(Listing::of(lender)?);
        }
        let now = Scanned {
            fingerprint: judge.fingerprint(),
            files: database::file_names(&listings),
            stamps: description.stamps.clone(),
        };
        if record.scans.first() != Some(&now) {
            let files: Vec<_> = listings.iter().map(|listing| &listing.files).collect();
            let digest = digest(&(&now.fingerprint, &now.stamps, files))?;
            if let Some((_, why)) = record.failure.as_ref().filter(|(failed, _)| *failed == digest)
            {
                anyhow::bail!("{why}");
            }
            *self.stored.lock() = (record.clone(), Some(digest));
            self.scan(&judge, &listings, &description, &mut record, &now)?;
            record.failure = None;
            record.scans.retain(|scanned| scanned.fingerprint != now.fingerprint);
            record.scans.insert(0, now);
            record.scans.truncate(SCANS_KEPT);
        }
        self.save(&record)?;

        let own = listings.swap_remove(0);
        let (every, copies) = judge.originals(&record.copies);
        let mut stamps = description.stamps;
        stamps.extend(
            copies
                .keys()
                .take(COPIES_WATCHED)
                .map(|name| (name.clone(), own.files.get(name).copied())),
        );
        Ok(Findings { every, files: own.inodes(), copies, stamps, deleted: BTreeMap::new() })
    }

    /// The work trees, present and former, and the lenders. Stores those that a rule applies to.
    fn relatives(
        &self,
        own: &Listing,
        description: &Description,
        record: &mut Record,
    ) -> Result<(WorkTrees, BTreeSet<PathBuf>)> {
        let rules = digest(&(&self.request.rules, own.linked.is_empty()))?;
        let mut relatives =
            Relatives::find(&self.policy, own, description, record.searched != rules)?;
        if let Some(work_tree) = &self.request.work_tree {
            relatives.add_work_tree(work_tree.as_ref(), description);
        }
        let Relatives { mut work_trees, lenders, .. } = relatives;
        let mut kept: WorkTrees =
            record.work_trees.iter().map(|(path, bearing)| (path.into(), *bearing)).collect();
        let base = self.policy.classify_entry(&own.git_dir, true).label();
        for (path, &bearing) in &work_trees {
            let class = self.policy.classify_entry(path, true);
            if class.on_rule_path || (bearing == Bearing::Source && !class.label().flows_to(base)) {
                keep_stronger(&mut kept, path, bearing);
            }
        }
        ensure!(kept.len() <= MAX_WORK_TREES, "it has had over {MAX_WORK_TREES} work trees");
        kept.iter().for_each(|(path, &bearing)| keep_stronger(&mut work_trees, path, bearing));
        let kept: Vec<_> = kept.into_iter().map(|(path, bearing)| (path.into(), bearing)).collect();
        record.searched = rules;
        if kept != record.work_trees {
            // The scan may fail, and a session may then move the repository.
            record.work_trees = kept;
            self.save(record)?;
        }
        Ok((work_trees, lenders))
    }

    /// Adds the copies in the indexes and in the files that are new.
    fn scan(
        &self,
        judge: &Judge,
        listings: &[Listing],
        description: &Description,
        record: &mut Record,
        now: &Scanned,
    ) -> Result<()> {
        let [own, ..] = listings else { return Ok(()) };
        let hash = if record.is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
        let mut database = Database::open(listings, hash)?;
        self.progress.objects.store(database.len(), Relaxed);
        let earlier = record.scans.iter().find(|scanned| scanned.fingerprint == now.fingerprint);
        let none = BTreeSet::new();
        let old = earlier.map_or(&none, |scanned| &scanned.files);

        let mut found = self.find_copies(&mut database, judge, own, description, old)?;
        // A fetched pack repeats objects that only older commits name. It takes all of those to tell that
        // an object really has no name, so they are read again in the rare case that it matters.
        let known: BTreeSet<_> = record.copies.iter().map(|copy| &copy.blob).collect();
        let is_in_doubt =
            |copy: &Copy| copy.holder == Holder::Nothing && !known.contains(&copy.blob);
        let has_new_pack = now.files.difference(old).any(|name| name.ends_with(".pack"));
        if !old.is_empty() && has_new_pack && found.iter().any(is_in_doubt) {
            found = self.find_copies(&mut database, judge, own, description, &none)?;
        }

        let mut copies = BTreeMap::new();
        let unstaged = |copy: Copy| Copy {
            holder: if copy.holder == Holder::Commit { copy.holder } else { Holder::Nothing },
            ..copy
        };
        for copy in std::mem::take(&mut record.copies).into_iter().map(unstaged).chain(found) {
            let lone_lfs_object = copy.lfs_object.clone().filter(|_| copy.blob.is_empty());
            let holder = copy.holder;
            let known: &mut Copy = copies
                .entry((copy.blob.clone(), copy.path.clone(), lone_lfs_object))
                .or_insert(copy);
            known.holder = holder.max(known.holder);
        }
        for mut copy in copies.into_values() {
            examine(&mut database, own, &mut copy)?;
            // One that a commit names is kept even while its blob is away, since it may be fetched again.
            if !copy.files.is_empty() || copy.holder > Holder::Nothing {
                record.copies.push(copy);
            }
        }
        ensure!(
            record.copies.len() <= MAX_COPIES,
            "it holds over {MAX_COPIES} copies of higher files"
        );
        Ok(())
    }

    /// `old` are the files that need not be read.
    fn find_copies(
        &self,
        database: &mut Database,
        judge: &Judge,
        own: &Listing,
        description: &Description,
        old: &BTreeSet<String>,
    ) -> Result<Vec<Copy>> {
        let mut scan = Scan::new(database, judge);
        for dir in &description.index_dirs {
            let Ok(opened) = own.dir.child(format!("./{dir}")) else { return Err(Vanished.into()) };
            scan.index(&opened)
                .with_context(|| format!("its {}index is damaged", printable(dir)))?;
        }
        let blobs = scan.objects(|name| !old.contains(name), &self.progress)?;
        let named = scan
            .named
            .into_iter()
            .map(|((id, path), holder)| Copy::new(id.to_string(), Some(&path), holder));
        let mut found: Vec<_> = named.collect();
        let lfs: Vec<_> = own
            .files
            .keys()
            .filter(|name| name.starts_with("lfs/") && !old.contains(*name))
            .collect();
        found.extend(unnamed::copies(database, judge, own, &blobs, &lfs)?);
        Ok(found)
    }
}

/// Notes which files hold a copy now, and what its blob says.
fn examine(database: &mut Database, own: &Listing, copy: &mut Copy) -> Result<()> {
    // A pack that has lost its index is not listed, but holds what it held.
    copy.files.retain(|name| own.files.contains_key(name) || own.dir.metadata(name).is_ok());
    if let Ok(id) = ObjectId::from_hex(copy.blob.as_bytes()) {
        copy.files.extend(database.files_with(&id).map(str::to_owned));
        if copy.shows_credential.is_none()
            && let Some(size) = database.size(&id)?
        {
            let text = if size <= MAX_TESTED { database.read(&id, Kind::Blob)? } else { None };
            copy.lfs_object = text.as_deref().and_then(lfs_object);
            copy.shows_credential = Some(
                copy.lfs_object.is_some() || text.is_none_or(|text| copy_shows_credential(&text)),
            );
        }
    }
    copy.files.extend(copy.lfs_object.clone().filter(|name| own.files.contains_key(name)));
    Ok(())
}

/// The path in the git directory of the object that an LFS pointer stands for.
fn lfs_object(text: &[u8]) -> Option<String> {
    let fields = str::from_utf8(text.strip_prefix(b"version https://git-lfs.")?).ok()?;
    let id = fields.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    Some(format!("lfs/objects/{}/{}/{id}", id.get(..2)?, id.get(2..4)?))
}

fn keep_stronger(work_trees: &mut WorkTrees, path: &Path, bearing: Bearing) {
    let known = work_trees.entry(path.to_owned()).or_insert(bearing);
    *known = bearing.max(*known);
}

fn digest(value: &impl serde::Serialize) -> Result<String> {
    Ok(hex::encode(Sha256::digest(serde_json::to_vec(value)?)))
}
