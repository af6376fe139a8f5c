//! Bounding what unnamed sessions leave behind.
//!
//! An unnamed session that is over passes through these stages as newer ones arrive:
//!
//! 1. *Whole*: it can be resumed as it was.
//! 2. *Trimmed*: its caches and scratch space are gone. Its other files, such as held changes and
//!    conversations, are there. A session with nothing else skips this stage.
//! 3. *Retired*: only its taint and log are there. It leaves stage 2 only after a run has said so.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::change::held_changes;
use crate::enforce::changes::{self, Change, Kind, Layers, Scope, scan};
use crate::enforce::state::{Marker, SessionDir, Store};

pub const WHOLE_KEPT: usize = 5;
pub const TRIMMED_KEPT: usize = 50;

/// The private places in the home directory whose contents tools download or build again.
const CACHES: [&str; 16] = [
    ".cache",
    ".cargo/registry",
    ".cargo/git",
    ".rustup",
    ".npm",
    ".node-gyp",
    ".pnpm-store",
    ".local/share/pnpm",
    ".yarn",
    ".bun",
    ".local/share/uv",
    "go/pkg",
    ".gradle",
    ".m2/repository",
    ".ivy2",
    ".sbt/boot",
];

/// A trimmed session that is over the limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expiring {
    pub session: String,
    pub has_held_changes: bool,
}

/// The sessions that [`prune`] may retire once the owner has been told.
pub fn expiring(store: &Store) -> io::Result<Vec<Expiring>> {
    let mut expiring = Vec::new();
    for name in store.newest_first(Marker::Trimmed)?.into_iter().skip(TRIMMED_KEPT) {
        let Ok(Some(dir)) = store.find(&name) else { continue };
        if dir.try_lock()?.is_some() {
            expiring.push(Expiring {
                session: name.to_string(),
                has_held_changes: held_changes(&dir)?.count > 0,
            });
        }
    }
    Ok(expiring)
}

/// Moves the older sessions on by a stage. `announced` are those that a run has told the owner of.
pub fn prune(store: &Store, home: &Path, announced: &[Expiring]) -> io::Result<()> {
    let whole = store.newest_first(Marker::Unnamed)?.into_iter().skip(WHOLE_KEPT);
    let expired = announced.iter().filter_map(|expiring| expiring.session.parse().ok());
    let due = whole.map(|name| (name, Marker::Unnamed));
    for (name, stage) in due.chain(expired.map(|name| (name, Marker::Trimmed))) {
        let Ok(Some(dir)) = store.find(&name) else { continue };
        // The marker is checked again under the lock, because the owner may have resumed the session.
        let Some(_stopped) = dir.try_lock()?.filter(|_| dir.marked_at(stage).is_some()) else {
            continue;
        };
        let moved = if stage == Marker::Unnamed { trim(&dir, home) } else { retire(&dir) };
        if let Err(error) = moved {
            log::warn!("cannot delete the files of session {name}: {error}");
        }
    }
    store.prune()
}

/// Deletes all but the taint and the log. The caller holds the session's lock.
pub fn retire(dir: &SessionDir) -> io::Result<()> {
    dir.wipe()?;
    dir.set_marker(Some(Marker::Retired))
}

/// Deletes the caches that hold no held change. The caller holds the session's lock.
pub fn drop_caches(dir: &SessionDir, home: &Path) -> io::Result<()> {
    let layers = Layers::open(dir)?;
    let caches = CACHES.map(|cache| home.join(cache));
    let held = scan(&layers, Scope::held(&caches))?;

    for cache in caches {
        if !held.iter().any(|change| change.path.starts_with(&cache)) {
            // Most sessions have most of these missing. One that cannot be deleted keeps the session.
            let _ = changes::discard(&layers, &cache);
        }
    }
    Ok(())
}

fn trim(dir: &SessionDir, home: &Path) -> io::Result<()> {
    drop_caches(dir, home)?;
    let (layers, root) = (Layers::open(dir)?, [PathBuf::from("/")]);
    let held = scan(&layers, Scope::held(&root))?;
    // Lock files, symlinks and removals are all that many tools leave.
    let is_empty = |change: &Change| {
        let version = layers.sessions_version(&change.path);
        version.is_ok_and(|version| version.is_none_or(|it| it.kind != Kind::File || it.size == 0))
    };
    if held.is_empty() && scan(&layers, Scope::all(&root))?.iter().all(is_empty) {
        return retire(dir);
    }
    dir.wipe_scratch()?;
    dir.set_marker(Some(Marker::Trimmed))
}
