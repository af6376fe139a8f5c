//! Finding all the names of a file that has several.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Vfs;
use super::coherence::Task;
use super::store::{ChildPath, File, FilePaths, Identity, LinkSearch, Object, Stat};
use super::tables::PathGuard;
use super::types::{Error, Result};
use crate::decide::monitor::{Monitor, Verdict};
use crate::enforce::state::{Disk, Moved};

const MAX_FILES: usize = 256;
/// A search's memory is given back after this long. Its results never depend on its age.
const SEARCH_LIFETIME: Duration = Duration::from_secs(60);

/// Hints from earlier searches. Each is checked before it counts.
#[derive(Default)]
pub struct KnownLinks {
    /// All the names of some files.
    files: Mutex<HashMap<Identity, Vec<PathBuf>>>,
    /// A thread takes the search out while it goes on with it, so nobody waits for a walk.
    search: Mutex<Option<(Instant, LinkSearch)>>,
}

impl KnownLinks {
    pub(super) fn forget_search(&self) {
        let _freed_after_the_unlock = self.search.lock().take();
    }
}

impl Vfs {
    /// Adds a descriptor's other names, as far as the kernel has looked them up.
    pub(super) fn add_known_links(
        &self,
        guard: &PathGuard,
        node: u64,
        paths: &mut FilePaths,
        links: u32,
    ) -> Result<()> {
        if links > u32::from(!paths.is_deleted()) {
            let known = self.confirm_dentries(guard, node)?.entries.into_iter();
            let known = known.map(|(child, _)| child.path().to_owned());
            paths.others =
                known.filter(|path| paths.is_deleted() || path != paths.path()).collect();
        }
        match links {
            0 => paths.count_lost(|file| self.moves_up.may_have_moved_up(file)),
            _ => paths.count(links),
        }
        Ok(())
    }

    /// Searches for missing names where they could decide a read or a new link.
    pub(super) fn find_links_to_read(&self, Object { paths, stat, .. }: &mut Object) {
        if paths.is_deleted() && paths.is_incomplete() && stat.links > 0 {
            // If this fails, the names stay incomplete.
            let _ =
                self.find_links(paths, stat, |paths| Ok(paths.recount(&stat.identity)?), |_| false);
        }
    }

    /// The check after a read of a file that has lost the name it was opened by. The descriptor cannot
    /// tell whether its other names have moved, so they are found `again`.
    pub(super) fn confirm_other_names(
        &self,
        judged: &FilePaths,
        again: impl FnOnce() -> Result<FilePaths>,
        verdict: impl FnOnce(&Monitor, &FilePaths) -> Verdict,
    ) -> Result<()> {
        if !judged.is_deleted() {
            return Ok(());
        }
        let paths = again()?;
        self.consult(|monitor| verdict(monitor, &paths)).map_err(|_| Error::Again)
    }

    /// Searches for missing names where they could decide a change in place.
    pub(super) fn find_links_to_write(
        &self,
        _: &PathGuard,
        paths: &mut FilePaths,
        stat: &Stat,
        disk: Disk,
    ) -> Result<()> {
        let has_others = stat.links > 0 && (paths.is_incomplete() || !paths.others.is_empty());
        if !has_others || self.consult(|monitor| monitor.write_unknown_name(paths.place())).is_ok()
        {
            return Ok(());
        }
        let recount = |paths: &mut FilePaths| {
            // A name that was added or moved meanwhile must not stand in for one that was not found.
            let _namespace = self.namespace.lock(disk, true)?;
            paths.recount(&stat.identity).map_err(Error::again_if_stale)
        };
        self.find_links(paths, stat, recount, |name| {
            self.consult(|monitor| monitor.is_protected_cache_entry(name))
        })
    }

    /// Once a name is known that `decides` the request, the others are not searched for.
    fn find_links(
        &self,
        paths: &mut FilePaths,
        stat: &Stat,
        recount: impl Fn(&mut FilePaths) -> Result<()>,
        decides: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let known = self.known_links.files.lock().get(&stat.identity).cloned();
        paths.others.extend(known.unwrap_or_default());
        recount(paths)?;
        if paths.is_incomplete() && !paths.others.iter().any(|name| decides(name)) {
            let found = self.search_links(paths.path(), stat, decides);
            paths.others.extend(found);
            recount(paths)?;
        }
        let mut files = self.known_links.files.lock();
        if files.len() >= MAX_FILES {
            files.clear();
        }
        files.insert(
            stat.identity,
            paths.others.iter().cloned().chain([paths.path().to_owned()]).collect(),
        );
        Ok(())
    }

    fn search_links(
        &self,
        near: &Path,
        file: &Stat,
        decides: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let earlier = self.known_links.search.lock().take();
        let (expiry, mut search) = earlier.unwrap_or_else(|| {
            self.queue.push(Task::ForgetLinkSearch.after(SEARCH_LIFETIME));
            (Instant::now() + SEARCH_LIFETIME, LinkSearch::default())
        });
        let searchable = |dir: &Path| self.consult(|monitor| monitor.may_search(dir));
        let found = search.find(file, (near, self.session.policy().home()), searchable, decides);
        if Instant::now() < expiry {
            let _freed_after_the_unlock = self.known_links.search.lock().replace((expiry, search));
        }
        found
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
                let _ = file.note_last_link_removed(path);
            }
        }
    }

    /// A file that was made with no name is about to be given one.
    pub(super) fn note_first_name(&self, node: u64, object: &Object, to: &Path) -> Result<()> {
        self.open_files(node).iter().for_each(|file| file.expect_links());
        if self.consult(|monitor| monitor.moves_up(object.paths.place(), to, |_| None)) {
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
}
