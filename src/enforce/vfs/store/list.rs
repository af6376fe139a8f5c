//! Listing directories.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType};

use super::dir::Dir;
use super::scan::{Entry, Listed, entries, scan};
use super::stat::Stat;
use super::{Result, Store, private};
use crate::decide::monitor::{Monitor, Place, Verdict, filters_listing, is_listed};
use crate::decide::policy::Policy;
use crate::enforce::session::{Action, Permit};
use crate::enforce::state::upper::is_reserved;

/// The offsets that `.` and `..` take in a merged listing.
const DOTS: [(&str, u64); 2] = [(".", 1), ("..", 2)];

impl Store {
    pub(super) fn merge(&self, dir: &Dir, policy: &Policy) -> Result<Vec<Entry>> {
        let mut merged = dir.real().map_or(Ok(Vec::new()), entries)?;
        if self.filters(dir, policy) {
            merged.retain(|entry| is_real_entry_listed(dir, &entry.name, policy));
        }
        if let Some(upper_dir) = dir.upper()? {
            let mut upper = entries(upper_dir)?;
            upper.retain(|entry| private::is_shown(dir, upper_dir, &entry.name, policy));
            let hidden: foldhash::HashSet<&OsStr> =
                upper.iter().map(|entry| &*entry.name).collect();
            merged.retain(|entry| !hidden.contains(&*entry.name));
            merged.extend(upper.into_iter().filter(|entry| {
                let maybe_link = matches!(entry.file_type, FileType::Symlink | FileType::Unknown);
                let whiteout = maybe_link && private::is_whiteout(upper_dir, &entry.name);
                !whiteout && !is_reserved(&entry.name)
            }));
        }
        merged.sort_unstable_by_key(|entry| entry.order);
        Ok(merged)
    }

    fn filters(&self, dir: &Dir, policy: &Policy) -> bool {
        self.shared.upper.is_some() && filters_listing(policy, &dir.path)
    }
}

fn is_real_entry_listed(dir: &Dir, name: &OsStr, policy: &Policy) -> bool {
    let stat = dir.real().and_then(|real| Stat::at(real, name, AtFlags::STATX_DONT_SYNC));
    stat.is_ok_and(|stat| {
        let world_readable = dir.world_searchable && stat.permissions & 0o004 != 0;
        let path = dir.path.join(name);
        is_listed(policy, Place { world_readable, is_dir: stat.is_dir(), ..Place::real(&path) })
    })
}

pub struct List<'a>(pub &'a Dir);

impl Action for List<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read(self.0.place())
    }
}

impl Permit<'_, List<'_>> {
    /// Calls `each` on the entries from `offset` until it breaks.
    pub fn list(
        &self,
        store: &Store,
        offset: u64,
        mut each: impl FnMut(Listed) -> ControlFlow<()>,
    ) -> Result<()> {
        let dir = self.0;
        if !dir.is_layered() && !dir.is_sealed() && !store.filters(dir, self.monitor().policy) {
            return scan(dir.real()?, offset, each);
        }
        let merged = match dir.listing.lock().take() {
            Some(merged) if offset != 0 => merged,
            _ => Arc::new(store.merge(dir, self.monitor().policy)?),
        };
        let inode = dir.found.stat.identity.inode;
        let dots = DOTS.into_iter().filter(|&(_, next)| next > offset).map(|(name, next)| Listed {
            name: OsStr::new(name),
            inode,
            file_type: FileType::Directory,
            next,
        });
        let rest = merged.iter().skip(merged.partition_point(|entry| entry.order <= offset));
        let rest = rest.map(|Entry { name, inode, file_type, order }| Listed {
            name,
            inode: *inode,
            file_type: *file_type,
            next: *order,
        });
        if dots.chain(rest).try_for_each(&mut each).is_break() {
            *dir.listing.lock() = Some(Arc::clone(&merged));
        }
        Ok(())
    }
}
