//! The replies to the helper's requests.
//!
//! To repeat a change of names, the kernel must first find the names as they were. Those replies have
//! no TTL, and the kernel holds the directory's lock until the call ends, so no other process sees them.

use std::ffi::OsStr;
use std::time::Duration;

use rustix::io::Errno;

use super::script::Before;
use crate::enforce::vfs::store::Stat;
use crate::enforce::vfs::tables::Dentry;
use crate::enforce::vfs::types::{Attributes, Entry, LONG_TTL, Request, Result};
use crate::enforce::vfs::{Opened, Vfs};

impl Vfs {
    pub fn is_replay(&self, request: &Request) -> bool {
        self.replay.helper.get() == Some(&request.caller.pid)
    }

    pub fn replay_lookup(
        &self,
        request: &Request,
        parent: u64,
        name: &OsStr,
    ) -> Result<std::result::Result<Entry, Duration>> {
        let dentry = Dentry::new(parent, name);
        let scripted = self.replay.script.lock().as_mut().and_then(|script| {
            let name = script.names.iter_mut().find(|name| name.dentry == dentry)?;
            name.is_answered = true;
            Some((name.before, script.stat, script.is_removal))
        });
        match scripted {
            None => self.lookup(request, parent, name),
            Some((Before::Absent, ..)) => Ok(Err(Duration::ZERO)),
            Some((Before::StandIn, stat, _)) => Ok(Ok(self.stand_in(stat))),
            Some((Before::Node(node), stat, is_removal)) => {
                let entry = self.former_entry(request, node, &dentry, stat, is_removal);
                Ok(Ok(entry.unwrap_or_else(|| self.stand_in(stat))))
            }
        }
    }

    fn stand_in(&self, stat: Stat) -> Entry {
        let attributes = Attributes { node: self.replay.next_stand_in(), stat, ttl: LONG_TTL };
        Entry { attributes, ttl: Duration::ZERO }
    }

    /// The entry of a node under a name that it has lost.
    fn former_entry(
        &self,
        request: &Request,
        node: u64,
        dentry: &Dentry,
        if_gone: Stat,
        is_removal: bool,
    ) -> Option<Entry> {
        let stat = self.attributes(request, node).map(|attributes| attributes.stat);
        let mut nodes = self.nodes.lock();
        let file_type = nodes.get(node).ok()?.file_type;
        // The kernel would move a directory back if it has found it under another name since.
        if file_type.is_dir() && nodes.dentries(node).any(|known| known != dentry) {
            return None;
        }
        nodes.count_lookup(node);
        if stat.is_err() {
            // The kernel drops the pages, since the size differs.
            nodes.get_mut(node).ok()?.cache.distrust();
        }
        if file_type.is_dir() && is_removal {
            // The kernel marks the inode dead, so no new directory may get its number.
            nodes.retire(node);
        }
        let stat = stat.unwrap_or_else(|_| if_gone.stand_in(file_type));
        let attributes = Attributes { node, stat, ttl: Duration::ZERO };
        Some(Entry { attributes, ttl: Duration::ZERO })
    }

    /// Lets a `mknod`, `mkdir`, `unlink`, `rmdir` or `rename` succeed if it is the one in the script.
    /// The entry is for those that make one.
    pub fn replay_change(&self) -> Result<Entry> {
        let script = self.replay.script.lock().take();
        let script = script.filter(|script| script.names.iter().all(|name| name.is_answered));
        Ok(self.stand_in(script.ok_or(Errno::PERM)?.stat))
    }

    /// A handle through which nothing can be done.
    pub fn replay_open(&self) -> Opened {
        Opened { handle: u64::MAX, keep_pages: true, bypass_cache: true, report_close: false }
    }
}
