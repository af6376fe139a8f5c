//! Reading on a run's system connection, where the kernel opens and closes files without a request.

use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Vfs;
use super::io::Buffer;
use super::store::{File, Open};
use super::types::{Error, Request, Result};

impl Vfs {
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
            return Ok(file);
        };
        // It may have been closed to others since it was last read.
        self.maybe_open.remove(node);
        let permit = self.permit(request, Open { object: &object, flags: OFlags::RDONLY })?;
        let file = Arc::new(permit.open(&self.store, false).map_err(Error::again_if_stale)?);
        let name = object.paths.path().file_name().unwrap_or_default().as_encoded_bytes();
        let is_code =
            object.stat.permissions & 0o111 != 0 || memchr::memmem::find(name, b".so").is_some();
        self.maybe_open.insert(node, (is_code, object.stat.size), Arc::clone(&file));
        Ok(file)
    }
}
