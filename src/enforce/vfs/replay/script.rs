//! Who the helper is, and what its present call is to be told.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::enforce::vfs::store::Stat;
use crate::enforce::vfs::tables::Dentry;

/// The node table hands out no number from here on.
const FIRST_STAND_IN: u64 = 1 << 63;

/// What a name led to before the change that is being replayed.
#[derive(Clone, Copy)]
pub(super) enum Before {
    Absent,
    /// A file that nothing watches, for which a number that is in no table will do.
    StandIn,
    /// A file that has watchers of its own.
    Node(u64),
}

pub(super) struct Name {
    pub dentry: Dentry,
    pub before: Before,
    /// The kernel has been given `before`, and so does not act on a cached dentry of another file.
    pub is_answered: bool,
}

/// One call that changes names.
pub(super) struct Script {
    pub names: Vec<Name>,
    /// The attributes of a stand-in, and of a file that is gone.
    pub stat: Stat,
    pub is_removal: bool,
}

#[derive(Default)]
pub struct Replay {
    /// The helper is outside the run's PID namespace, and its id stays taken until that has ended.
    pub(super) helper: OnceLock<u32>,
    pub(super) script: Mutex<Option<Script>>,
    stand_ins: AtomicU64,
}

impl Replay {
    pub(super) fn next_stand_in(&self) -> u64 {
        FIRST_STAND_IN + self.stand_ins.fetch_add(1, Relaxed)
    }
}
