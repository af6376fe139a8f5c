//! Reading on a run's system connection, where the kernel opens and closes files without a request.

use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Vfs;
use super::coherence::Task;
use super::io::Buffer;
use super::store::{File, Open, Stat};
use super::types::{Error, Request, Result};

impl Vfs {
    /// The kernel drops pages by itself only when the size or the modification time differs, and no open
    /// checks the rest of the version.
    pub(super) fn drop_pages_if_changed(&self, stat: &Stat) {
        if self.kind.is_system() && !stat.is_dir() {
            let nodes = self.nodes.lock();
            let has_changed = |node: &u64| {
                nodes.get(*node).is_ok_and(|it| !it.cache.has_attributes(stat.version()))
            };
            let changed = nodes.find(&stat.identity).filter(has_changed);
            drop(nodes);
            changed.into_iter().for_each(|node| self.queue.push(Task::InvalidateData(node)));
        }
    }

    /// Each read is judged as an open of the node's name is, so no verdict outlasts its request.
    pub fn read_unopened(
        &self,
        request: &Request,
        node: u64,
        offset: u64,
        size: usize,
    ) -> Result<Buffer> {
        let file = self.file_to_read(request, node)?;
        self.read_file(request, node, &file, offset, size)
    }

    fn file_to_read(&self, request: &Request, node: u64) -> Result<Arc<File>> {
        let guard = self.lock_node(node);
        let Some(object) = self.confirm_dentries(&guard, node)?.into_object() else {
            // An upgrade has replaced it, and a program still runs the old one.
            let file = self.maybe_open.get(node).ok_or(Errno::STALE)?;
            file.follow()?;
            return if file.has_been_closed_to_others()? {
                Err(Errno::ACCESS.into())
            } else {
                Ok(file)
            };
        };

        let permit = self.permit(request, Open { object: &object, flags: OFlags::RDONLY })?;
        let file = Arc::new(permit.open(&self.store, false).map_err(Error::again_if_stale)?);
        let name = object.paths.path().file_name().unwrap_or_default().as_encoded_bytes();
        let is_code =
            object.stat.permissions & 0o111 != 0 || memchr::memmem::find(name, b".so").is_some();
        self.maybe_open.insert(node, (is_code, object.stat.size), Arc::clone(&file));
        Ok(file)
    }
}
