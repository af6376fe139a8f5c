//! The owner's view of a session's upper layer: how it differs from the real tree, and making one
//! agree with the other. [`crate::enforce::state::upper`] describes the layer.
//!
//! The session shaped the upper layer, may have shaped the real tree, and may still be running. So no
//! symlink is followed in either, and contents are trusted only once their digest has been checked.

mod apply;
mod discard;
mod error;
mod scan;
mod shown;
mod tree;
mod version;

pub use apply::Staged;
pub use discard::discard;
pub use error::{At, Error, Problem};
pub use scan::{Change, Listing, Scope, scan};
pub use shown::Shown;
pub use tree::{Kind, Layers};
pub use version::{Fingerprint, Version};
