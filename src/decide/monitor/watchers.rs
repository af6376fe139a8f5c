//! Which changes to the real tree a run's file watchers hear of.
//!
//! Adding a watch sends no FUSE request, so a run can watch a place that it has never been allowed to
//! read. An event raises no taint. It is sent only if the session could learn as much by looking, at
//! the taint that it already has.

use super::{DRAFT, Monitor, Place, Presence, filters_listing, is_listed, presence};

impl Monitor<'_> {
    /// Whether the session may hear that the name of `entry` has appeared in `dir` or left it.
    pub fn may_hear_of_name(&self, dir: Place, entry: Place) -> bool {
        let name = entry.path.file_name().unwrap_or_default();
        !entry.upper
            && !name.as_encoded_bytes().starts_with(DRAFT.as_bytes())
            && presence(self.policy, entry) == Presence::Real
            && (!filters_listing(self.policy, dir.path) || is_listed(self.policy, entry))
            && self.read(dir).is_ok()
            && self.find(dir, entry).is_ok()
    }

    /// Whether it may hear that the contents or attributes of `entry` have changed.
    pub fn may_hear_of_contents(&self, dir: Place, entry: Place) -> bool {
        self.may_hear_of_name(dir, entry) && self.read(entry).is_ok()
    }
}
