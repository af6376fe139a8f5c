//! The labels under which a session's reads and changes are recorded. They decide nothing.

use super::{Links, Monitor, Place};
use crate::decide::label::Label;
use crate::decide::policy::Zone;

impl Monitor<'_> {
    /// The label at which an allowed read was judged. `None` for a system file that anyone may read,
    /// which a run reads unrecorded.
    pub fn label_of_read(&self, links: Links) -> Option<Label> {
        let object = self.object(links.place);
        let by_path = self.label_to_read(&object);
        let is_system = self.run.is_some() && object.class.zone == Zone::System;
        if is_system && links.place.world_readable && by_path == Label::PUBLIC {
            return None;
        }
        // The read was allowed, so the taint is as high as anything that is not known.
        let taint = self.subject.taint;
        if by_path == taint || (links.last_seen.is_some() && links.incomplete) {
            return Some(taint);
        }
        let last_seen = links.last_seen.map(|path| Place { path, ..links.place });
        let label = |place| {
            let object = self.object(place);
            self.label_with_copies(&object, self.label_to_read(&object))
        };
        let others = links.places().skip(1).chain(last_seen).map(label);
        Some(others.fold(self.label_with_copies(&object, by_path), Label::join))
    }

    fn label_with_copies(&self, object: &super::Object, by_path: Label) -> Label {
        let copies = self.copies_in(object);
        copies.map_or(self.subject.taint, |cause| cause.map_or(by_path, |cause| cause.label))
    }

    pub fn label_of_place(&self, place: Place) -> Label {
        self.policy.classify_entry(place.path, place.is_dir).label()
    }
}
