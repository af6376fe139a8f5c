//! How a session tells its connections, sandboxes and gates of a change.

use std::path::Path;

use crate::decide::label::Label;

/// Something that holds data or processes for a session: a FUSE connection, a sandbox, a gate.
///
/// Hooks run with no lock held that a request needs, and may wait for requests to be served.
pub trait Attachment: Send + Sync {
    /// Writes that `taint` may not make, or all if it is `None`, are about to be judged anew: send on those
    /// that are already accepted.
    fn flush(&self, _taint: Option<Label>) {}
    /// Nothing of the new taint has been released yet, and gates already judge what is sent by it.
    fn rising(&self) {}
    fn reloaded(&self) {}
    /// The owner has removed entries from the upper layer, so real ones may show in their place.
    fn upper_layer_changed(&self) {}
    /// Whether the session has its copy of this real path open for writing.
    fn has_writer(&self, _path: &Path) -> bool {
        false
    }
    /// A mount or run has left the session.
    fn left(&self) {}
    /// A reset begins: end every process. The private files are deleted next.
    fn resetting(&self) {}
    /// The taint has dropped: forget all that was released under the old one.
    fn lowered(&self) {}
}
