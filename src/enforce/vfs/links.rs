//! Finding all the names of a file that has several. Callers hold the tree lock.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::store::{ChildPath, File, Identity, LinkRecount, LinkSearch, Names, Object, Stat};
use super::{Error, Result, Vfs};
use crate::decide::monitor::{Objection, Place};
use crate::enforce::state::Moved;

/// How many entries a search looks at around the file, and how many the shared survey does.
const NEARBY: usize = 500;
const FAR: usize = 200_000;
/// A tool that touches thousands of linked files pays for one survey in this time.
const SURVEY_TTL: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Searches {
    /// All the names of some files, to be checked at each use.
    complete: HashMap<Identity, Vec<PathBuf>>,
    survey: Option<(Instant, LinkSearch)>,
}

impl Vfs {
    /// Adds a held file's other names, as far as the kernel has looked them up.
    pub(super) fn add_known_names(&self, node: u64, names: &mut Names, links: u32) -> Result<()> {
        if links > u32::from(!names.is_deleted()) {
            let known = self.named(node)?.0.into_iter().map(|(child, _)| child.path().to_owned());
            names.others =
                known.filter(|path| names.is_deleted() || path != names.path()).collect();
        }
        match links {
            0 => names.count_lost(|file| self.moves_up.may_have_moved_up(file)),
            _ => names.count(links),
        }
        Ok(())
    }

    /// The session has removed the name at `path` of a file that was as `before` says.
    pub(super) fn note_removal(&self, node: u64, path: &Path, before: &Stat) {
        let files = self.open_files(node);
        if before.links == 1
            && !files.is_empty()
            && !self.moves_up.may_have_moved_up(before.sighting())
        {
            for file in files {
                // If this fails, the file is judged as if another session had removed it.
                let _ = file.account_for(path);
            }
        }
    }

    /// A file that was made with no name is about to be given one.
    pub(super) fn note_first_name(&self, node: u64, object: &Object, to: &Path) -> Result<()> {
        self.open_files(node).iter().for_each(|file| file.expect_names());
        let policy = self.session.policy();
        if policy.classify(object.names.path()).level < policy.classify(to).level {
            let inode = object.stat.identity.inode;
            self.moves_up.record(&Moved::File { inode, has_other_links: false })?;
        }
        Ok(())
    }

    /// Records that what was found at `from` is about to move to a higher level. Gives `true` if the
    /// record must be synced before the move.
    pub(super) fn record_move_up(&self, from: &ChildPath, stat: &Stat) -> Result<bool> {
        let moved = match stat.is_dir() {
            true => Moved::Directory { linked: from.linked_files_below() },
            false => Moved::File { inode: stat.identity.inode, has_other_links: stat.links > 1 },
        };
        Ok(self.moves_up.record(&moved)?)
    }

    fn open_files(&self, node: u64) -> Vec<Arc<File>> {
        self.nodes.lock().handles(node).iter().map(|handle| handle.file()).collect()
    }

    /// Searches for missing names where they could decide a read or a new link.
    pub(super) fn complete_to_read(&self, mut object: Object) -> Object {
        if object.names.is_deleted() {
            self.complete(&mut object.names, &object.stat.identity, object.stat.links);
        }
        object
    }

    /// Searches for missing names where they could decide a change in place.
    pub(super) fn complete_to_write(
        &self,
        names: &mut Names,
        identity: &Identity,
        links: u32,
    ) -> Result<()> {
        let has_others = links > 0 && (names.is_incomplete() || !names.others.is_empty());
        if has_others && self.consult(|monitor| monitor.write_unknown_name(names.place())).is_err()
        {
            self.complete(names, identity, links);
            let recount = LinkRecount::of(names).ok_or(Error::Again)?;
            // A name that was added or moved meanwhile must not stand in for one that was not found.
            let _still = self.names.lock(true)?;
            recount.recount(names, identity).ok_or(Error::Again)?;
        }
        Ok(())
    }

    fn complete(&self, names: &mut Names, identity: &Identity, links: u32) {
        if !names.is_incomplete() || links == 0 {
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
        let wanted = links as usize;
        let checked = |mut names: Vec<PathBuf>| {
            names.retain(|path| self.store.is_name_of(path, identity));
            names
        };
        // A refusal could disclose a name that the session may not read.
        let searchable = |dir: &Path| {
            !matches!(
                self.consult(|monitor| monitor.read(Place::real(dir))),
                Err(Objection::Deny(..))
            )
        };
        let mut searches = self.searches.lock();
        let mut found = checked(searches.complete.remove(identity).unwrap_or_default());
        if found.len() < wanted {
            found = checked(LinkSearch::around(near, identity.mount, NEARBY).names(
                identity.inode,
                wanted,
                searchable,
            ));
        }
        if found.len() < wanted {
            searches.survey.take_if(|(made, survey)| {
                made.elapsed() > SURVEY_TTL || survey.mount != identity.mount
            });
            let fresh = || (Instant::now(), LinkSearch::around(near, identity.mount, FAR));
            found.extend(checked(searches.survey.get_or_insert_with(fresh).1.names(
                identity.inode,
                wanted,
                searchable,
            )));
            found.sort_unstable();
            found.dedup();
        }
        if searches.complete.len() >= MAX_REMEMBERED {
            searches.complete.clear();
        }
        if found.len() >= wanted {
            searches.complete.insert(*identity, found.clone());
        }
        found
    }
}
