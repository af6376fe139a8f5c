//! Finding all the names of a file that has several. Callers hold the tree lock.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::store::{Identity, Names, Object};
use super::{Result, Vfs};
use crate::monitor::{Objection, Place};

/// How long the outcome of a search stands in for another.
const SEARCH_TTL: Duration = Duration::from_secs(2);
const MAX_SEARCHES: usize = 256;

pub type Searches = HashMap<(Identity, u32), (Instant, Vec<PathBuf>)>;

impl Vfs {
    /// Adds a held file's other names, as far as the kernel has looked them up.
    pub(super) fn add_known_names(&self, node: u64, names: &mut Names, links: u32) -> Result<()> {
        if links > u32::from(!names.is_deleted()) {
            let known = self.named(node)?.0.into_iter().map(|(spot, _)| spot.path().to_owned());
            names.others =
                known.filter(|path| names.is_deleted() || path != names.path()).collect();
        }
        names.count(links);
        Ok(())
    }

    /// Searches for missing names where they could decide a read or a new link.
    pub(super) fn complete_to_read(&self, mut object: Object) -> Object {
        if object.names.is_deleted() {
            self.complete(&mut object.names, &object.stat.identity, object.stat.links);
        }
        object
    }

    /// Searches for missing names where they could decide a change in place.
    pub(super) fn complete_to_write(&self, names: &mut Names, identity: &Identity, links: u32) {
        if names.is_incomplete()
            && self.consult(|monitor| monitor.write_unknown_name(names.place())).is_err()
        {
            self.complete(names, identity, links);
        }
    }

    fn complete(&self, names: &mut Names, identity: &Identity, links: u32) {
        if !names.is_incomplete() {
            return;
        }
        let first = (!names.is_deleted()).then(|| names.path().to_owned());
        let found = self.search(names.path(), identity, links).into_iter();
        names.others.extend(found.filter(|path| Some(path) != first.as_ref()));
        names.others.sort_unstable();
        names.others.dedup();
        names.count(links);
    }

    fn search(&self, near: &Path, identity: &Identity, links: u32) -> Vec<PathBuf> {
        let key = (*identity, links);
        let is_name = |path: &PathBuf| self.store.is_name_of(path, identity);
        let earlier = self.searches.lock().get(&key).cloned();
        if let Some((when, found)) = earlier
            && (when.elapsed() < SEARCH_TTL || found.len() == links as usize)
            && found.iter().all(is_name)
        {
            return found;
        }
        // A refusal could disclose a name that the session may not read.
        let searchable = |dir: &Path| {
            !matches!(
                self.consult(|monitor| monitor.read(Place::real(dir))),
                Err(Objection::Deny(..))
            )
        };
        let mut found = self.store.find_names(identity, links as usize, near, searchable);
        found.retain(is_name);
        let mut searches = self.searches.lock();
        if searches.len() >= MAX_SEARCHES {
            searches.clear();
        }
        searches.insert(key, (Instant::now(), found.clone()));
        found
    }
}
