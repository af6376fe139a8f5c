//! What a server tells its warden.

use serde::{Deserialize, Serialize};

use super::handover::MountInfo;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Carries the device and, with `info`, the descriptors of a mount's handover.
    Watch { id: u64, connection: u32, info: Option<MountInfo> },
    /// Answered once the descriptors are closed.
    Release { id: u64 },
}
