//! The owner's decisions about what the session has changed in its upper layer.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use super::core::Session;
use super::error::Error;
use super::record::{Caller, event, event_about};
use crate::decide::apply::Replacement;
use crate::decide::monitor::{Cause, Kind as EntryKind, Objection, Subject};
use crate::decide::policy::{Policy, Zone};
use crate::enforce::audit::{Event, Kind};
use crate::enforce::changes::{self, At, Change, Layers, Listing, Problem, Scope, Shown, Staged};
use crate::os::text::printable;

impl Session {
    /// Makes the changes at and below `paths` real: all of them, or none if any is refused.
    pub fn apply(&self, policy: &Policy, paths: &[PathBuf], pid: u32) -> Result<Listing, Error> {
        let _changing = self.changing.lock();
        let caller = Caller { pid, operation: "apply" };
        let layers = Layers::open(&self.dir)?;
        let mut changes = changes_at(&layers, paths)?;
        changes.retain(|change| !change.is_placeholder(policy) || paths.contains(&change.path));
        // Only bytes that `diff` showed are written, and they cannot be above the taint as it is now.
        let shown = Shown::load(&self.dir);
        let subject = self.live.get(|live| Subject { taint: live.stored.taint, ..live.subject() });
        for change in &changes {
            if let Err(Objection::Deny(reason, cause)) = subject.apply(policy, replacement(change))
            {
                return Err(self.refuse(caller, subject, reason, cause).into());
            }
        }
        let staged = Staged::new(&layers, Scope::all(paths), &changes, &shown)?;
        self.log.append_all(changes.iter().map(|change| {
            let class = policy.classify(&change.path);
            let (object, rule) = (printable(&change.path), class.rule.to_string());
            let operation = if change.new.is_some() { "write" } else { "remove" };
            let cause = Cause { object, label: class.label(), rule };
            event_about(cause, Kind::Apply, Caller { pid, operation }, subject)
        }))?;
        let committed = staged.commit(|path| {
            let found = Cell::new(false);
            self.notify(|attachment| found.set(found.get() || attachment.has_writer(path)));
            found.get()
        });
        self.invalidate_upper_layer();
        committed?;
        Ok(Listing::of(&changes))
    }

    /// Deletes the session's versions at and below `paths`, so that it sees the owner's.
    pub fn discard(&self, paths: &[PathBuf], pid: u32) -> Result<Listing, Error> {
        let _changing = self.changing.lock();
        let caller = Caller { pid, operation: "discard" };
        let layers = Layers::open(&self.dir)?;
        let mut changes = changes_at(&layers, paths)?;
        changes.retain(|change| Scope::all(paths).contains(&change.path));
        let is_nested =
            |path: &&PathBuf| paths.iter().any(|top| top != *path && path.starts_with(top));
        let discarded = paths.iter().filter(|path| !is_nested(path)).try_for_each(|path| {
            changes::discard(&layers, path)?;
            // A full disk is a reason to discard, so it must not prevent it.
            let record =
                Event { path: printable(path), ..event(Kind::Discard, caller, self.subject()) };
            if let Err(error) = self.log.append(record) {
                log::warn!("cannot record a discarded change: {error}");
            }
            Ok::<_, changes::Error>(())
        });
        self.invalidate_upper_layer();
        discarded?;
        Ok(Listing::of(&changes))
    }

    /// The held changes, at a cost that does not grow with the session's caches. Nothing is held in a
    /// private place, except in a working directory there, so only `workdir` is searched of those.
    pub fn held_changes(&self, workdir: &Path) -> io::Result<Listing> {
        let policy = self.policy();
        let skip = |dir: &Path| {
            let class = policy.classify(dir);
            let is_exempt = workdir.components().count() > class.zone_depth
                && (dir.starts_with(workdir) || workdir.starts_with(dir));
            class.zone == Zone::Private && !is_exempt
        };
        let root = [PathBuf::from("/")];
        let scope = Scope { skip: &skip, ..Scope::held(&root) };
        let mut held = changes::scan(&Layers::open(&self.dir)?, scope)?;
        held.retain(|change| !change.is_placeholder(&policy));
        Ok(Listing::of(&held))
    }

    fn invalidate_upper_layer(&self) {
        // A request under way may be about to give the kernel an entry that has just been removed.
        self.await_requests();
        self.notify(|attachment| attachment.upper_layer_changed());
    }
}

/// The changes at and below `paths`, each of which must have one.
fn changes_at(layers: &Layers, paths: &[PathBuf]) -> Result<Vec<Change>, changes::Error> {
    let changes = changes::scan(layers, Scope::all(paths)).at(Path::new("/"))?;
    for path in paths {
        let from = changes.partition_point(|change| change.path < *path);
        if !changes.get(from).is_some_and(|change| change.path.starts_with(path)) {
            return Err(Problem::Unchanged.at(path));
        }
    }
    Ok(changes)
}

fn replacement(change: &Change) -> Replacement<'_> {
    let kind = |kind| match kind {
        changes::Kind::Directory => EntryKind::Directory,
        changes::Kind::Symlink => EntryKind::Symlink,
        changes::Kind::File | changes::Kind::Special => EntryKind::Other,
    };
    Replacement { path: &change.path, old: change.old.map(kind), new: change.new.map(kind) }
}
