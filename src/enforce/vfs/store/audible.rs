//! The questions to the monitor about what a run's file watchers may hear.

use super::{ChildPath, EntryStat};
use crate::decide::monitor::{Monitor, Place};

impl ChildPath {
    /// `found` is what is there now, and `is_dir` describes what the change was to.
    pub fn is_name_audible(
        &self,
        monitor: &Monitor,
        found: Option<&EntryStat>,
        is_dir: bool,
    ) -> bool {
        let entry = found.map_or(self.vacancy(), |found| self.place(found));
        monitor.may_hear_of_name(self.dir.place(), Place { is_dir, ..entry })
    }

    pub fn are_contents_audible(&self, monitor: &Monitor, found: &EntryStat) -> bool {
        monitor.may_hear_of_contents(self.dir.place(), self.place(found))
    }
}
