//! taintfs mounts as the kernel sees them: finding, making and removing them.

mod attach;
mod source;
mod table;

pub use attach::{Detached, fusermount, privileged, unmount};
pub use source::{Kind, Source};
pub use table::{Mount, device_of, table};

/// The filesystem type in the mount table.
pub const FS_TYPE: &str = "fuse.taintfs";
