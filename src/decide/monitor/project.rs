//! The rules of a project's session, which `taintfs enter` starts.
//!
//! Its taint and ceiling are the project's label, so the lattice alone would refuse every look at a
//! higher place. These rules keep such looks from failing, by showing less and never more. The one
//! exception is [`Purpose::Public`], which no session may really write.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::backups::{is_hidden_version, is_version_of_credentials, may_hold_hidden_version};
use super::object::{Object, WriteTarget};
use super::{Monitor, Place, Reason, Subject, Verdict};
use crate::decide::label::{Ceiling, Label};
use crate::decide::policy::registries::Format;
use crate::decide::policy::{Class, Guard, Policy, Project, Purpose, Zone, wildcard_match};

/// The entries of home in which shells and other programs record what was typed or visited.
const HISTORIES: [&str; 7] =
    [".*hist*", ".*hst*", ".*_sessions", ".viminf*", ".z", ".zsh*.z", ".claude.json.*"];

/// What a run finds where the real tree has an entry and its upper layer has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Real,
    /// Nothing. The session may make an entry of its own there.
    Absent,
    /// A private file, made when it is first looked up.
    Placeholder(Source),
}

/// What a placeholder is filled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Git's version if the session may read that, else the file's template, else nothing.
    Project,
    /// The real `info/exclude`, and the names of placeholders, so that git never adds one.
    GitExclude,
    /// The harmless settings in the real file.
    GitConfig,
    /// The real file without its entries for other projects.
    AgentIndex,
    /// The real file with placeholders for its keys and tokens.
    Keys,
    /// The real file without its credentials, or only its mirrors if the project may not read it.
    PackageSettings(Format),
}

/// What a run finds at the place of a real entry. It depends on nothing that a run can change.
pub fn presence(policy: &Policy, place: Place) -> Presence {
    match InProject::of(policy) {
        _ if place.upper => Presence::Real,
        _ if is_hidden_version(policy, place) => Presence::Absent,
        Some(rules) => rules.presence(&rules.monitor.object(place)),
        None => match policy.classify(place.path).purpose {
            Purpose::Incidental => Presence::Absent,
            Purpose::Keys => presence_of_keys(policy, place),
            Purpose::PackageSettings(format) => {
                Presence::Placeholder(Source::PackageSettings(format))
            }
            _ => Presence::Real,
        },
    }
}

fn presence_of_keys(policy: &Policy, place: Place) -> Presence {
    match policy.environment().key_file_at(place.path) {
        Some(_) if !place.is_dir => Presence::Placeholder(Source::Keys),
        _ => Presence::Absent,
    }
}

/// Whether a run's listing of `dir` may leave out real entries.
pub fn filters_listing(policy: &Policy, dir: &Path) -> bool {
    let class = policy.classify_entry(dir, true);
    match InProject::of(policy) {
        _ if (class.leads_to_private || policy.project().is_some())
            && may_hold_hidden_version(policy, dir) =>
        {
            true
        }
        _ if is_version_of_credentials(policy, Place::dir(dir)) => true,
        Some(rules) => {
            !rules.project.holds(dir) && (class.zone == Zone::Private || rules.is_on_the_way(dir))
        }
        None => {
            class.purpose == Purpose::Incidental
                || (class.zone == Zone::Private && class.leads_to_named)
        }
    }
}

/// Whether such a listing has this real entry.
pub fn is_listed(policy: &Policy, entry: Place) -> bool {
    let key_file = policy.environment().key_file_at(entry.path);
    if key_file.is_some_and(|file| file.shows_nothing())
        && presence(policy, entry) != Presence::Real
    {
        return false;
    }
    let Some(rules) = InProject::of(policy) else {
        return presence(policy, entry) != Presence::Absent;
    };
    let object = rules.monitor.object(entry);
    match rules.presence(&object) {
        _ if is_hidden_version(policy, entry) => false,
        Presence::Absent => false,
        Presence::Placeholder(_) => true,
        Presence::Real if object.class.guard == Guard::Hidden => false,
        // The owner's rules may name a client on their way to a place.
        Presence::Real if object.class.named && !rules.project.lies_below(entry.path) => {
            rules.may_read_contents(&object)
        }
        Presence::Real => rules.may_read(&object),
    }
}

/// Whether the owner's file at this place has a placeholder, so that nothing may replace it.
pub fn has_placeholder(policy: &Policy, place: Place) -> bool {
    matches!(presence(policy, Place { upper: false, ..place }), Presence::Placeholder(_))
}

/// Whether a session of the policy's project can really make a file in `dir`.
pub fn is_writable_in_project(policy: &Policy, dir: &Path) -> bool {
    let file = dir.join("file");
    InProject::of(policy).is_some_and(|rules| rules.monitor.land(Place::real(&file)).is_ok())
}

/// Whether a run that works in one of `workdirs`, at some taint, writes to the real file at `path`.
pub fn is_really_writable(policy: &Policy, workdirs: &[PathBuf], path: &Path) -> bool {
    let subject = Subject { taint: Label::PUBLIC, ceiling: Ceiling(Label::PUBLIC) };
    let monitor = Monitor { run: Some(workdirs), ..Monitor::new(policy, subject) };
    // A placeholder for settings does not stand in a project that holds them, so the name beside it counts.
    let beside = matches!(policy.classify(path).purpose, Purpose::PackageSettings(_))
        .then(|| path.with_extension("beside"));
    let path = beside.as_deref().unwrap_or(path);
    monitor.object_by_zone(Place::real(path)).write_target == WriteTarget::Real
}

/// A monitor at the project's label.
struct InProject<'a> {
    monitor: Monitor<'a>,
    project: &'a Project,
}

impl<'a> InProject<'a> {
    fn of(policy: &'a Policy) -> Option<Self> {
        let project = policy.project()?;
        let subject = Subject { taint: project.label, ceiling: Ceiling(project.label) };
        Some(Self { monitor: Monitor { run: Some(&[]), ..Monitor::new(policy, subject) }, project })
    }

    fn presence(&self, object: &Object) -> Presence {
        let Object { place, class, .. } = object;
        if class.purpose == Purpose::Keys {
            return presence_of_keys(self.monitor.policy, *place);
        }
        if class.guard >= Guard::Frozen {
            return Presence::Real;
        }
        if self.project.holds(place.path) {
            return self.placeholder(object).map_or(Presence::Real, Presence::Placeholder);
        }
        // Tools search for a `.env` in each directory above their own.
        let is_above = place.path.parent().is_some_and(|dir| self.project.lies_below(dir));
        if is_above && class.rule.is_for_name() && !self.may_read(object) {
            return Presence::Absent;
        }
        let has_harmless_part = || {
            let file = self.monitor.policy.environment().key_file_at(place.path);
            file.is_some_and(|file| !file.harmless.is_empty())
        };
        match self.purpose(object) {
            _ if self.is_passage(object) => Presence::Real,
            Purpose::History | Purpose::Incidental | Purpose::Keys => Presence::Absent,
            Purpose::AgentIndex if self.may_read(object) || has_harmless_part() => {
                Presence::Placeholder(Source::AgentIndex)
            }
            Purpose::PackageSettings(format) => {
                Presence::Placeholder(Source::PackageSettings(format))
            }
            Purpose::Unknown | Purpose::GoReleases => Presence::Real,
            _ if self.may_read(object) => Presence::Real,
            Purpose::GitConfig => Presence::Placeholder(Source::GitConfig),
            Purpose::Public | Purpose::State | Purpose::Settings | Purpose::AgentIndex => {
                Presence::Absent
            }
        }
    }

    /// For a place that the project holds.
    fn placeholder(&self, Object { place, class, .. }: &Object) -> Option<Source> {
        if class.guard != Guard::None {
            return None;
        }
        if self.allows(class.label()) {
            let is_own = |git_dir: &Path| {
                git_dir != self.project.root && self.project.places.iter().any(|own| own == git_dir)
            };
            let is_exclude = place.path.ends_with("info/exclude")
                && place.path.ancestors().nth(2).is_some_and(is_own);
            return is_exclude.then_some(Source::GitExclude);
        }
        // A name in a directory that is itself too high is refused with the rest of that directory.
        let mut above =
            place.path.ancestors().skip(1).map(|dir| self.monitor.policy.classify_entry(dir, true));
        let is_by_name_alone = class.rule.is_for_name()
            && above
                .find(|dir| !dir.rule.is_for_name())
                .is_some_and(|dir| self.allows(dir.label()));
        is_by_name_alone.then_some(Source::Project)
    }

    /// The owner's ordinary files inherit home's purpose in the policy's tree, and have none.
    fn purpose(&self, Object { place, class, .. }: &Object) -> Purpose {
        let top = place.path.strip_prefix(self.monitor.policy.home()).ok();
        let top = top.and_then(|below| below.iter().next()).unwrap_or_default().as_bytes();
        match class.purpose {
            _ if HISTORIES.iter().any(|name| wildcard_match(name.as_bytes(), top)) => {
                Purpose::History
            }
            Purpose::State | Purpose::Settings if class.zone == Zone::Ordinary => Purpose::Unknown,
            purpose => purpose,
        }
    }

    /// Whether a directory leads to something that the session may see, whatever its own label. It
    /// can be listed, and shows only such entries.
    fn is_passage(&self, object: &Object) -> bool {
        let Object { place, class, .. } = object;
        let leads_to_state = || {
            class.zone == Zone::Private
                && class.leads_to_named
                && self.purpose(object) != Purpose::Unknown
        };
        place.is_dir
            && !self.project.holds(place.path)
            && (self.is_on_the_way(place.path) || leads_to_state())
    }

    fn is_on_the_way(&self, dir: &Path) -> bool {
        self.project.lies_below(dir) || self.monitor.policy.home().starts_with(dir)
    }

    fn may_read(&self, object: &Object) -> bool {
        self.allows(self.monitor.label_to_read(object))
    }

    /// As above, but a passage counts as the directory that it really is.
    fn may_read_contents(&self, object: &Object) -> bool {
        self.allows(object.class.label()) || (!self.is_passage(object) && self.may_read(object))
    }

    fn allows(&self, label: Label) -> bool {
        label.flows_to(self.project.label)
    }
}

/// Whether every project may read a place as PUBLIC.
pub fn is_public(class: &Class) -> bool {
    class.purpose == Purpose::Public && !class.rule.is_for_name() && class.compartments.is_empty()
}

/// Where the monitor's other rules consult these.
impl Monitor<'_> {
    fn in_project(&self) -> Option<InProject<'_>> {
        self.run.and_then(|_| InProject::of(self.policy))
    }

    pub(super) fn is_public_in_project(&self, object: &Object) -> bool {
        self.in_project().is_some_and(|rules| is_public(&object.class) || rules.is_passage(object))
    }

    /// Finding a name that a passage does not list reads that directory at its real label.
    pub(super) fn find_in_passage(&self, dir: &Object, found: &Object) -> Verdict {
        match self.in_project() {
            Some(rules) if rules.is_passage(dir) && !rules.may_read(found) => {
                self.subject.read(dir.class.label(), || dir.cause())
            }
            _ => Ok(()),
        }
    }

    /// Where a write goes, given where it would go in a session with no project.
    pub(super) fn confine(&self, object: &Object) -> WriteTarget {
        let Object { place, class, write_target } = object;
        match (write_target, self.policy.project()) {
            (WriteTarget::Real, _) if is_public(class) && class.label() != Label::PUBLIC => {
                WriteTarget::ReadOnly
            }
            (WriteTarget::Real, Some(project)) if !project.holds(place.path) => {
                WriteTarget::ReadOnly
            }
            // A private `~/.ssh/config` would let a write that can have no effect seem to succeed.
            (WriteTarget::Upper, Some(project))
                if !place.upper
                    && class.purpose == Purpose::Unknown
                    && !class.label().flows_to(project.label) =>
            {
                WriteTarget::ReadOnly
            }
            _ => *write_target,
        }
    }

    /// Whether a change to this place goes to a placeholder, whether or not the owner has a file there.
    pub(super) fn is_placeholder(&self, object: &Object) -> bool {
        self.in_project().is_some_and(|rules| rules.placeholder(object).is_some())
    }

    /// Why a read-only place is so.
    pub(super) fn read_only_because(&self, Object { place, class, .. }: &Object) -> Reason {
        match self.policy.project() {
            Some(project) if class.zone != Zone::System && !project.holds(place.path) => {
                Reason::OutsideProject
            }
            _ => Reason::ReadOnly,
        }
    }
}
