//! taintfs mounts as the kernel sees them: finding, making and removing them.

mod attach;
mod obstacles;
mod source;
mod table;

pub use attach::{Detached, fusermount, privileged, unmount};
pub use obstacles::{CONTAINER_CURE, open_device, usable_helper};
pub use source::{Kind, Source};
pub use table::{Mount, device_of, table, taintfs_mount_of};

/// The filesystem type in the mount table.
pub const FS_TYPE: &str = "fuse.taintfs";
