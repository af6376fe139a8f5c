//! What a path is to the monitor: its class, and inside a run its standing.

use std::path::Path;

use super::{Ground, Monitor, Objection, Reason, Verdict};
use crate::level::Level;
use crate::policy::{Class, Zone};
use crate::text::printable;

/// An absolute path with no symlink above its last component, and what is known of it.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub path: &'a Path,
    /// It exists only in the session's private store, so it holds nothing above the taint.
    pub own: bool,
    /// Any user of the machine can reach and read it.
    pub world_readable: bool,
    /// Its device and inode numbers.
    pub inode: Option<(u64, u64)>,
}

impl<'a> Place<'a> {
    /// A place in the real tree of which nothing more is known.
    pub fn real(path: &'a Path) -> Self {
        Self { path, own: false, world_readable: false, inode: None }
    }

    pub(super) fn unknown_name(self, level: Level) -> Ground {
        let rule = "a hard link that was not found may be at any level".to_owned();
        Ground { object: printable(self.path), level, rule }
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
pub(super) enum Standing {
    /// To the real tree, if the levels allow it.
    Governed,
    /// Nowhere.
    ReadOnly,
    /// To the session's private store.
    Own,
}

pub(super) struct Object<'a> {
    pub place: Place<'a>,
    pub class: Class<'a>,
    pub standing: Standing,
}

impl<'a> Monitor<'a> {
    pub(super) fn object(&self, place: Place<'a>) -> Object<'a> {
        let class = self.policy.classify(place.path);
        let Some(workdirs) = self.run else {
            // A run may read these as PUBLIC, so a mount must not put anything higher in reach.
            let exposed = class.zone == Zone::System && class.level > Level::Public;
            let standing = if exposed { Standing::ReadOnly } else { Standing::Governed };
            return Object { place, class, standing };
        };
        // Standing in the home directory must not exempt every dot entry in it.
        let exempt = || {
            let in_zone = |dir: &Path| dir.components().count() > class.zone_depth;
            workdirs.iter().any(|dir| in_zone(dir) && place.path.starts_with(dir))
        };
        let standing = match class.zone {
            _ if place.own => Standing::Own,
            Zone::Ordinary => Standing::Governed,
            Zone::System => Standing::ReadOnly,
            Zone::Dot | Zone::Private if exempt() => Standing::Governed,
            Zone::Dot => Standing::ReadOnly,
            Zone::Private => Standing::Own,
        };
        Object { place, class, standing }
    }

    /// A missing directory on the way to a private place is made privately too.
    pub(super) fn object_to_create(&self, place: Place<'a>, kind: Kind) -> Object<'a> {
        let mut object = self.object(place);
        let on_the_way = kind == Kind::Directory && object.class.leads_to_private;
        if on_the_way && object.standing == Standing::ReadOnly && self.run.is_some() {
            object.standing = Standing::Own;
        }
        object
    }

    pub(super) fn level_to_read(&self, Object { place, class, .. }: &Object) -> Level {
        let system = self.run.is_some() && class.zone == Zone::System;
        if place.own || (system && place.world_readable) { Level::Public } else { class.level }
    }
}

impl Object<'_> {
    pub fn ground(&self) -> Ground {
        let rule = self.class.rule.to_string();
        Ground { object: printable(self.place.path), level: self.class.level, rule }
    }

    pub fn refuse_if(&self, refused: bool, reason: Reason) -> Verdict {
        if refused { Err(Objection::Deny(reason, self.ground())) } else { Ok(()) }
    }
}
