//! What a path is to the monitor: its class, and where a write to it would go.

use std::path::Path;

use super::{Cause, Monitor, Objection, Reason, Verdict};
use crate::decide::label::Label;
use crate::decide::policy::{Class, Zone};
use crate::os::text::printable;

/// An absolute path with no symlink above its last component, and what is known of it.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub path: &'a Path,
    /// It exists only in the session's private store, so it holds nothing above the taint.
    pub upper: bool,
    /// Any user of the machine can reach and read it.
    pub world_readable: bool,
    /// Its device and inode numbers.
    pub inode: Option<(u64, u64)>,
    /// It is known to be a directory.
    pub is_dir: bool,
}

impl<'a> Place<'a> {
    /// A place in the real tree of which nothing more is known.
    pub fn real(path: &'a Path) -> Self {
        Self { path, upper: false, world_readable: false, inode: None, is_dir: false }
    }

    /// The same for a directory.
    pub fn dir(path: &'a Path) -> Self {
        Self { is_dir: true, ..Self::real(path) }
    }

    /// This place once an entry of that kind is there.
    pub(super) fn holding(self, kind: Kind) -> Self {
        Self { is_dir: kind == Kind::Directory, ..self }
    }

    /// As far as it is known. An existing symlink is judged as any other file.
    pub(super) fn kind(self) -> Kind {
        if self.is_dir { Kind::Directory } else { Kind::Other }
    }

    pub(super) fn unknown_name(self, label: Label) -> Cause {
        let rule = "a hard link that was not found may be at any level".to_owned();
        Cause { object: printable(self.path), label, rule }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    Symlink,
    Other,
}

/// Where a write would go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteTarget {
    /// To the real tree, if the levels allow it.
    Real,
    /// Nowhere.
    ReadOnly,
    /// To the session's upper layer.
    Upper,
    /// Nowhere, because it would be held and a mount has no upper layer.
    Refused,
}

pub(super) struct Object<'a> {
    pub place: Place<'a>,
    pub class: Class<'a>,
    pub write_target: WriteTarget,
}

impl<'a> Monitor<'a> {
    pub(super) fn object(&self, place: Place<'a>) -> Object<'a> {
        let object = self.object_by_zone(place);
        Object { write_target: self.confine(&object), ..object }
    }

    pub(super) fn object_by_zone(&self, place: Place<'a>) -> Object<'a> {
        let class = self.policy.classify_entry(place.path, place.is_dir);
        let Some(workdirs) = self.run else {
            // A run may read these as PUBLIC, so a mount must not put anything higher in reach.
            let exposed = class.zone == Zone::System && class.label() != Label::PUBLIC;
            let write_target = if exposed { WriteTarget::ReadOnly } else { WriteTarget::Real };
            return Object { place, class, write_target };
        };
        // Standing in the home directory must not exempt every dot entry in it.
        let exempt = || {
            let in_zone = |dir: &Path| dir.components().count() > class.zone_depth;
            let workdirs = self.policy.project().map_or(workdirs, |project| &project.places);
            workdirs.iter().any(|dir| in_zone(dir) && place.path.starts_with(dir))
        };
        let write_target = match class.zone {
            _ if place.upper => WriteTarget::Upper,
            Zone::Ordinary => WriteTarget::Real,
            Zone::System => WriteTarget::ReadOnly,
            Zone::Dot | Zone::Private if exempt() => WriteTarget::Real,
            Zone::Dot => WriteTarget::ReadOnly,
            Zone::Private => WriteTarget::Upper,
        };
        Object { place, class, write_target }
    }

    /// A missing directory on the way to a private place is made privately too.
    pub(super) fn object_to_create(&self, place: Place<'a>, kind: Kind) -> Object<'a> {
        let mut object = self.object(place.holding(kind));
        let on_the_way = kind == Kind::Directory && object.class.leads_to_private;
        if on_the_way && object.write_target == WriteTarget::ReadOnly && self.run.is_some() {
            object.write_target = WriteTarget::Upper;
        }
        object
    }

    pub(super) fn label_to_read(&self, object: &Object) -> Label {
        let Object { place, class, .. } = object;
        let system =
            self.run.is_some() && class.zone == Zone::System && class.compartments.is_empty();
        let is_public = (system && place.world_readable) || self.is_public_in_project(object);
        if place.upper || is_public { Label::PUBLIC } else { class.label() }
    }
}

impl Object<'_> {
    pub fn cause(&self) -> Cause {
        let rule = self.class.rule.to_string();
        Cause { object: printable(self.place.path), label: self.class.label(), rule }
    }

    pub fn refuse_if(&self, refused: bool, reason: Reason) -> Verdict {
        if refused { Err(Objection::Deny(reason, self.cause())) } else { Ok(()) }
    }
}
