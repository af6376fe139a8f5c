//! Every rule that taintfs enforces, as pure functions of a policy and a session's levels.

mod activity;
mod backups;
mod copies;
pub mod gate;
mod git_config;
mod git_files;
mod hard_links;
mod held;
mod history;
mod layout;
mod object;
mod object_store;
mod placeholder;
mod project;
mod renames;
mod system;
mod verdict;
mod watchers;

use std::path::{Path, PathBuf};

pub use backups::{can_hide_beside, editors_backups, is_backup_of, is_masked_version, stores};
pub use gate::{Flow, Outlet};
pub use git_config::{Key, Setting, changed_keys, values};
pub use git_files::{is_harmless_common_dir, is_harmless_index_path, is_harmless_todo, local_path};
pub use hard_links::Links;
pub use held::{
    DRAFT, GitFile, HOOK_MANAGERS, HOOKS, Hold, git_dir_entry, hold_in_git_dir, is_setting,
};
pub use history::{
    Contents, History, NoHistory, Original, Question, Repository, Scope, copy_shows_credential,
    has_owners_word, is_credential_file, rule_for_copy,
};
pub use layout::{GIT_DIR_ENTRIES, Layout, NoLayout, Reference, is_git_dir_with, is_named};
pub use object::{Kind, Place};
use object::{Object, WriteTarget};
pub use object_store::{Role, StorePath};
pub use placeholder::{
    are_owners_links, is_derived, is_harmless_file, is_harmless_user_setting, placeholder_names,
    templates_of,
};
pub use project::{
    Presence, Source, filters_listing, has_placeholder, is_listed, is_public, is_really_writable,
    is_writable_in_project, presence,
};
pub use system::{system_exceptions, system_places};
pub use verdict::{Cause, Objection, Reason, Verdict};

use crate::decide::label::{Ceiling, Label};
use crate::decide::paths;
use crate::decide::policy::{Guard, Policy};

/// The labels of the calling session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub taint: Label,
    pub ceiling: Ceiling,
}

/// All that a decision depends on.
#[derive(Clone, Copy)]
pub struct Monitor<'a> {
    pub policy: &'a Policy,
    pub subject: Subject,
    /// The highest taint that a reset removed while the descriptor or cache behind this request
    /// lived on. Refused bytes can wait there, so writes are still held to it.
    pub pre_reset_taint: Label,
    /// Inside a run, the working directories of the live runs. `None` for a mount.
    pub run: Option<&'a [PathBuf]>,
    pub layout: &'a dyn Layout,
    pub history: &'a dyn History,
}

impl<'a> Monitor<'a> {
    /// The monitor of a mount that has never been reset, over a tree of which only names are known.
    pub fn new(policy: &'a Policy, subject: Subject) -> Self {
        Self {
            policy,
            subject,
            pre_reset_taint: Label::PUBLIC,
            run: None,
            layout: &NoLayout,
            history: &NoHistory,
        }
    }
}

impl Monitor<'_> {
    /// Reading raises the taint to the object's level.
    pub fn read(&self, place: Place) -> Verdict {
        self.read_object(&self.object(place))
    }

    fn read_object(&self, object: &Object) -> Verdict {
        object.refuse_if(object.class.guard == Guard::Hidden, Reason::Guarded)?;
        let by_path = self.subject.read(self.label_to_read(object), || object.cause());
        if matches!(by_path, Err(Objection::Deny(..)))
            || self.highest_label().flows_to(self.subject.taint)
        {
            return by_path;
        }
        match self.copies_in(object)? {
            Some(cause) => self.subject.read(cause.label, || cause),
            None => by_path,
        }
    }

    /// Following a symlink that a rule was written through reads nothing.
    pub fn read_link(&self, place: Place) -> Verdict {
        if self.policy.classify(place.path).followed_link { Ok(()) } else { self.read(place) }
    }

    /// Finding an existing name reads its directory, where that is classified above the default.
    pub fn find(&self, dir: Place, entry: Place) -> Verdict {
        let found = self.object(entry);
        found.refuse_if(found.class.guard == Guard::Hidden, Reason::Guarded)?;
        if entry.upper || found.class.named || found.class.followed_link {
            return Ok(());
        }
        let dir = self.object(dir.holding(Kind::Directory));
        if dir.class.label().flows_to(self.policy.default_level().into()) {
            return Ok(());
        }
        self.find_in_passage(&dir, &found)?;
        self.read_object(&dir)
    }

    /// Writing below the taint is refused. Writing does not raise.
    pub fn write(&self, place: Place) -> Verdict {
        let object = self.object_to_change(place, place.kind());
        let frozen = |(device, inode)| self.policy.is_frozen_inode(device, inode);
        object.refuse_if(place.inode.is_some_and(frozen), Reason::Guarded)?;
        // An original in a private place is only ever copied.
        object.refuse_if(
            object.write_target == WriteTarget::Upper && !place.upper,
            Reason::ReadOnly,
        )?;
        self.change(&object)?;
        self.preserves_evidence(&object, true)
    }

    /// A new name is a write to the entry and its directory.
    pub fn create(&self, place: Place, kind: Kind) -> Verdict {
        let entry = self.object_to_change(place, kind);
        // Either could change what a rule covers, or plant a policy, at the next load.
        let plants = entry.class.guard == Guard::Pinned && kind != Kind::Directory;
        let redirects = entry.class.on_rule_path && kind == Kind::Symlink;
        entry.refuse_if(
            entry.write_target != WriteTarget::Upper && (plants || redirects),
            Reason::Guarded,
        )?;
        self.change_name(&entry)?;
        self.keeps_store_in_place(&entry, kind)?;
        self.preserves_evidence(&entry, false)
    }

    /// Removing a name is a write to the entry and its directory.
    pub fn remove(&self, place: Place) -> Verdict {
        let entry = self.object_to_remove(place);
        let pinned = entry.class.guard == Guard::Pinned && entry.write_target != WriteTarget::Upper;
        entry.refuse_if(pinned, Reason::Guarded)?;
        self.change_name(&entry)?;
        self.preserves_evidence(&entry, place.inode.is_some())
    }

    /// A rename is a write at both ends, and may not lower what it moves.
    ///
    /// For a directory, ask this of the directory itself and of each existing entry at
    /// [`Self::boundaries`]. Every other descendant takes its level from one of those.
    pub fn rename(&self, from: Place, to: Place, kind: Kind) -> Verdict {
        let (from, to) = (from.holding(kind), to.holding(kind));
        self.remove(from)?;
        self.remove(to)?;
        self.create(to, kind)?;
        self.keeps_level(from, to)?;
        // A directory called `.env` holds files at the level that a file of its name would have.
        self.keeps_level(from.holding(Kind::Other), to.holding(Kind::Other))?;
        self.moves_copies(&self.object(from), &self.object(to))
    }

    fn keeps_level(&self, from: Place, to: Place) -> Verdict {
        let (from, to) = (self.object(from), self.object_to_change(to, to.kind()));
        let stays_upper = from.place.upper && to.write_target == WriteTarget::Upper;
        let fault = flow_fault(from.class.label(), to.class.label(), Reason::MovesDown);
        fault.filter(|_| !stays_upper).map_or(Ok(()), |reason| from.refuse_if(true, reason))
    }

    /// The relative paths at which the policy may change below either end of a directory's rename.
    pub fn boundaries(&self, from: &Path, to: &Path) -> Vec<PathBuf> {
        [self.policy.rule_paths_below(from), self.policy.rule_paths_below(to)].concat()
    }

    /// A hard link joins two names of one level. A file with no name yet may also go up.
    pub fn link(&self, from: Place, to: Place, kind: Kind, nameless: bool) -> Verdict {
        let (source, target) =
            (self.object_to_change(from, from.kind()), self.object_to_change(to, kind));
        let (old, new) = (source.class.label(), target.class.label());
        let joins = match (source.write_target, target.write_target) {
            (WriteTarget::Upper, WriteTarget::Upper) => from.upper,
            (
                WriteTarget::Real,
                WriteTarget::Real | WriteTarget::ReadOnly | WriteTarget::Refused,
            ) => old == new || (nameless && old.flows_to(new)),
            _ => false,
        };
        source.refuse_if(!joins, Reason::LinkAcrossLevels)?;
        source.refuse_if(source.class.guard != Guard::None, Reason::Guarded)?;
        self.links_copies(&source)?;
        self.create(to, kind)
    }

    /// A file may have been filled through a name that is not known, at any level.
    pub fn read_unknown_name(&self, place: Place) -> Verdict {
        let label = self.highest_label();
        self.subject.read(label, || place.unknown_name(label))
    }

    /// A new link could join a name that is not known, at any level.
    pub fn link_unknown_name(&self, place: Place) -> Verdict {
        Err(Objection::Deny(Reason::LinkAcrossLevels, place.unknown_name(self.highest_label())))
    }

    /// A change would show through a name that is not known, at any level.
    pub fn write_unknown_name(&self, place: Place) -> Verdict {
        if place.upper || self.subject.taint.join(self.pre_reset_taint) == Label::PUBLIC {
            return Ok(());
        }
        Err(Objection::Deny(Reason::UnknownNames, place.unknown_name(Label::PUBLIC)))
    }

    /// Whether changes to this place go to the session's private store, not to the real tree.
    pub fn writes_to_upper(&self, place: Place) -> bool {
        self.creates_in_upper(place, place.kind())
    }

    /// The same for a new entry.
    pub fn creates_in_upper(&self, place: Place, kind: Kind) -> bool {
        self.run.is_some() && self.object_to_change(place, kind).write_target == WriteTarget::Upper
    }

    /// The label of something that could have come from any file.
    fn highest_label(&self) -> Label {
        if self.policy.has_compartments() { Label::TOP } else { Label::TOP.level.into() }
    }

    fn change(&self, object: &Object) -> Verdict {
        let guarded = matches!(object.class.guard, Guard::Frozen | Guard::Hidden);
        object.refuse_if(guarded, Reason::Guarded)?;
        match object.write_target {
            WriteTarget::Upper => Ok(()),
            WriteTarget::ReadOnly => object.refuse_if(true, self.read_only_because(object)),
            WriteTarget::Real | WriteTarget::Refused => {
                object.refuse_if(
                    !self.subject.ceiling.allows(object.class.label()),
                    Reason::AboveCeiling,
                )?;
                self.flows_to(object)?;
                object.refuse_if(object.write_target == WriteTarget::Refused, Reason::RunsOutside)
            }
        }
    }

    fn change_name(&self, entry: &Object) -> Verdict {
        self.change(entry)?;
        match paths::parent(entry.place.path) {
            Some(dir) if entry.write_target != WriteTarget::Upper => {
                let dir = self.object(Place::dir(dir));
                // Only an entry that the policy names can be writable in a read-only directory.
                dir.refuse_if(
                    dir.write_target == WriteTarget::ReadOnly && !entry.class.on_rule_path,
                    Reason::ReadOnly,
                )?;
                dir.refuse_if(
                    !self.subject.ceiling.allows(dir.class.label()),
                    Reason::AboveCeiling,
                )?;
                self.flows_to(&dir)
            }
            _ => Ok(()),
        }
    }

    fn flows_to(&self, object: &Object) -> Verdict {
        self.subject.write(object.class.label(), || object.cause())?;
        object.refuse_if(!self.pre_reset_taint.flows_to(object.class.label()), Reason::BeforeReset)
    }
}

impl Subject {
    pub fn new(taint: impl Into<Label>, ceiling: impl Into<Ceiling>) -> Self {
        Self { taint: taint.into(), ceiling: ceiling.into() }
    }
}

/// The two rules of the lattice, which files and gates share.
impl Subject {
    fn read(self, label: Label, cause: impl FnOnce() -> Cause) -> Verdict {
        if !self.ceiling.allows(label) {
            Err(Objection::Deny(Reason::AboveCeiling, cause()))
        } else if !label.flows_to(self.taint) {
            Err(Objection::Raise(cause()))
        } else {
            Ok(())
        }
    }

    pub(super) fn write(self, label: Label, cause: impl FnOnce() -> Cause) -> Verdict {
        flow_fault(self.taint, label, Reason::WriteDown)
            .map_or(Ok(()), |reason| Err(Objection::Deny(reason, cause())))
    }
}

/// Why data may not go from one label to the other. `lower` is the reason if the level is too low.
fn flow_fault(from: Label, to: Label, lower: Reason) -> Option<Reason> {
    (!from.flows_to(to)).then_some(if to.level < from.level {
        lower
    } else {
        Reason::LeavesCompartment
    })
}
