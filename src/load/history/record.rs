//! What has been read of each repository, in the state directory, where all sessions share it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::Mode;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::copies::Copy;
use super::disk::{Stamps, if_present};
use super::work_trees::Bearing;
use crate::os::real;

/// The directory's name carries the version of the format.
const DIRECTORY: &str = "history/1";
/// How many records are kept before the oldest of those that can be made again are deleted.
const KEPT: usize = 1000;
/// How long one that cannot be made again outlives the last sight of its repository.
const KEPT_AFTER_LOSS: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// Where it was last seen.
    pub git_dir: OsString,
    pub is_sha256: bool,
    /// Those that a rule has applied to, which count even once nothing points to them.
    pub work_trees: Vec<(OsString, Bearing)>,
    pub copies: Vec<Copy>,
    /// Newest first, for the last few sets of rules.
    pub scans: Vec<Scanned>,
    /// A digest of the rules under which the search for work trees was last made.
    pub searched: String,
    /// A digest of the files and rules with which a read last failed, and why.
    pub failure: Option<(String, String)>,
}

/// What has been read under one set of rules.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Scanned {
    pub fingerprint: String,
    pub files: BTreeSet<String>,
    pub stamps: Stamps,
}

/// One repository's place in the state directory, locked against other readers.
pub(super) struct Slot {
    dir: File,
    /// The names under which the record is stored. The first that exists is read.
    keys: Vec<String>,
    _lock: File,
}

impl Slot {
    /// A record goes by the identity of the `objects` directory, so it follows every rename. Where that
    /// identity can change, as at a copy-up on overlayfs, it goes by the path too.
    pub fn lock(state_dir: &Path, git_dir: &Path, objects: &fs::Metadata) -> io::Result<Self> {
        let dir = real::create_dir_all(&state_dir.join(DIRECTORY), Mode::RWXU)?;
        let dir = File::open(real::proc_path(&dir))?;
        let is_overlay =
            rustix::fs::fstatfs(real::open(git_dir)?)?.f_type == libc::OVERLAYFS_SUPER_MAGIC;
        let by_path =
            || format!("p{}", hex::encode(Sha256::digest(git_dir.as_os_str().as_encoded_bytes())));
        let keys = [key(objects)]
            .into_iter()
            .chain((is_overlay || objects.created().is_err()).then(by_path))
            .collect();
        // Lock files are never deleted, so there is a fixed number of them.
        let path = real::proc_path(&dir).join(format!("{}.lock", objects.ino() % 251));
        let lock = File::options().create(true).append(true).open(path)?;
        lock.lock()?;
        Ok(Self { dir, keys, _lock: lock })
    }

    /// No session can damage a record, so one that does not parse is made again.
    pub fn load(&self) -> io::Result<Record> {
        for key in &self.keys {
            if let Some(text) = if_present(fs::read(self.path(key, "json")))? {
                return Ok(serde_json::from_slice(&text).unwrap_or_default());
            }
        }
        self.prune().map(|()| Record::default())
    }

    pub fn save(&self, record: &Record, earlier: &Record) -> io::Result<()> {
        if record == earlier {
            return Ok(());
        }
        let text = serde_json::to_vec(record)?;
        // Once this returns, a session may destroy the evidence for copies and work trees.
        let sync = |file: &File| if record.is_irreplaceable() { file.sync_all() } else { Ok(()) };
        for key in &self.keys {
            let mut draft = File::create(self.path(key, "new"))?;
            draft.write_all(&text).and_then(|()| sync(&draft))?;
            fs::rename(self.path(key, "new"), self.path(key, "json"))?;
        }
        sync(&self.dir)
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        real::proc_path(&self.dir).join(format!("{key}.{extension}"))
    }

    fn prune(&self) -> io::Result<()> {
        let paths = fs::read_dir(real::proc_path(&self.dir))?.flatten().map(|entry| entry.path());
        let records: Vec<_> =
            paths.filter(|path| path.extension().is_some_and(|end| end != "lock")).collect();
        // Records that cannot be deleted may keep the count high, so this is done only now and then.
        if records.len() < KEPT || records.len() % (KEPT / 10) > 1 {
            return Ok(());
        }
        let mut dated: Vec<_> = records
            .iter()
            .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
            .collect();
        dated.sort();
        for (saved, path) in dated.into_iter().rev().skip(KEPT - KEPT / 10) {
            let record: Record =
                serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default();
            let is_lost = saved.elapsed().is_ok_and(|age| age > KEPT_AFTER_LOSS)
                && real::open(record.git_dir.as_ref()).is_err();
            if is_lost || !record.is_irreplaceable() {
                if_present(fs::remove_file(path))?;
            }
        }
        Ok(())
    }
}

impl Record {
    fn is_irreplaceable(&self) -> bool {
        !self.copies.is_empty() || !self.work_trees.is_empty()
    }
}

/// Whether the repository with this `objects` directory has been read to the end, or has failed to be.
pub(super) fn exists(state_dir: &Path, objects: &fs::Metadata) -> bool {
    let path = state_dir.join(DIRECTORY).join(format!("{}.json", key(objects)));
    // A first read that was interrupted leaves a record with only the work trees.
    let text =
        real::open(&path).and_then(|file| fs::read(real::proc_path(&file))).unwrap_or_default();
    serde_json::from_slice(&text)
        .is_ok_and(|record: Record| !record.scans.is_empty() || record.failure.is_some())
}

/// Device numbers can change at a reboot, so the birth time takes their place where there is one.
fn key(objects: &fs::Metadata) -> String {
    match objects.created().ok().and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok()) {
        Some(born) => format!("{}-b{}", objects.ino(), born.as_nanos()),
        None => format!("{}-d{}", objects.ino(), objects.dev()),
    }
}
