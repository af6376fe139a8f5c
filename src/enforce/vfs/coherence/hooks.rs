//! What a connection does when its session's taint, policy or runs change.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use foldhash::HashSet;

use super::queue::Task;
use super::worker::BATCH_INTERVAL;
use crate::decide::label::Label;
use crate::enforce::session::Attachment;
use crate::enforce::vfs::Vfs;
use crate::enforce::vfs::tables::Handle;
use crate::enforce::vfs::types::{ROOT, SHORT_TTL};

impl Vfs {
    fn invalidate_all(&self) {
        self.invalidate_tree(ROOT);
        // The second pass is for replies that were on their way. Where directories' dentries cannot be
        // expired, their TTL must also run out, after the kernel has rounded it up to its own ticks.
        thread::sleep(if self.kernel().can_expire() { BATCH_INTERVAL } else { 2 * SHORT_TTL });
        self.invalidate_tree(ROOT);
    }

    /// Whether a mapping through the handle could have dirty pages that `level` would forbid.
    fn needs_flush(&self, handle: &Handle, taint: Option<Label>) -> bool {
        let file = handle.file();
        let judge = || {
            let (paths, (links, _)) = (file.paths().ok()?, file.links_and_size().ok()?);
            Some(self.consult(|monitor| monitor.may_lose_write_access(paths.place(), links, taint)))
        };
        handle.is_read_write() && !file.is_copy_on_write() && judge() == Some(true)
    }
}

impl Attachment for Vfs {
    fn flush(&self, taint: Option<Label>) {
        let handles = self.handles.all();
        let lower = handles.iter().filter(|handle| self.needs_flush(handle, taint));
        let mut nodes: HashSet<_> = lower.map(|handle| handle.node).collect();
        // Waiting for the pages of a read that waits for a raise would never end.
        for handle in handles.iter().filter(|handle| handle.raising.load(SeqCst) > 0) {
            nodes.remove(&handle.node);
        }
        nodes.into_iter().for_each(|node| self.kernel().invalidate_data(node));
    }

    fn reloaded(&self) {
        // Which directories have an upper layer depends on the policy.
        self.close_spare_descriptors();
        self.invalidate_all();
        self.queue.push(Task::ExpireNegative);
    }

    fn upper_layer_changed(&self) {
        self.close_spare_descriptors();
        self.invalidate_all();
        // A name that a whiteout hid must show by the time that the owner's command returns.
        self.expire_negative();
    }

    fn has_writer(&self, path: &std::path::Path) -> bool {
        let writers = self
            .handles
            .all()
            .into_iter()
            .filter(|handle| handle.is_write_only() || handle.is_read_write());
        writers
            .map(|handle| handle.file())
            .any(|file| file.found().in_upper_layer() && file.last_paths().path() == path)
    }

    fn lowered(&self) {
        // A mapping that may never be written again must not share pages with one that may.
        for handle in self.handles.all().into_iter().filter(|handle| handle.is_read_write()) {
            let paths = handle.file().last_paths();
            if self.consult(|monitor| monitor.write(paths.place())).is_err() {
                let dentries = self.nodes.lock().retire(handle.node);
                dentries.iter().for_each(|dentry| self.expire(dentry, false));
            }
        }
        self.invalidate_all();
    }

    fn left(&self) {
        self.release_disks(u64::MAX);
        if self.consult(|monitor| monitor.run.unwrap_or_default().is_empty()) {
            self.maybe_open.clear();
        }
    }
}
