//! The record of what `diff` last showed in full, which is all that `apply` may write.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::scan::Change;
use super::version::Fingerprint;
use crate::enforce::state::{SessionDir, random_id};
use crate::os::real;
use crate::os::text::printable;

const VERSION: u32 = 1;
const FILE: &str = "shown.json";

#[derive(Serialize, Deserialize)]
pub struct Shown {
    version: u32,
    /// The owner's version and the session's, by printable path.
    changes: BTreeMap<String, [Option<Fingerprint>; 2]>,
}

impl Shown {
    /// A record that is missing, damaged or of another version is empty, so nothing can be applied.
    pub fn load(session: &SessionDir) -> Self {
        let read = || -> Option<Self> {
            let dir = session.review().ok()?;
            serde_json::from_slice(&fs::read(real::proc_path(&dir).join(FILE)).ok()?).ok()
        };
        let empty = Self { version: VERSION, changes: BTreeMap::new() };
        read().filter(|shown| shown.version == VERSION).unwrap_or(empty)
    }

    /// Nothing is synced: after a crash the owner looks again.
    pub fn store(&self, session: &SessionDir) -> io::Result<()> {
        let dir = session.review()?;
        let path = real::proc_path(&dir);
        let draft = path.join(random_id()?);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        fs::rename(draft, path.join(FILE))
    }

    pub fn insert(&mut self, path: &Path, old: Option<Fingerprint>, new: Option<Fingerprint>) {
        self.changes.insert(printable(path), [old, new]);
    }

    /// Drops the records of all but these changes.
    pub fn retain(&mut self, changes: &[Change]) {
        let current: HashSet<_> = changes.iter().map(|change| printable(&change.path)).collect();
        self.changes.retain(|path, _| current.contains(path));
    }

    pub(super) fn get(&self, path: &Path) -> Option<&[Option<Fingerprint>; 2]> {
        self.changes.get(&printable(path))
    }
}
