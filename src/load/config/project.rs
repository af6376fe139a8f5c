//! What a load adds for projects: the purposes of places in home, and a session's own project.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Loader, defaults, home};
use crate::decide::label::Label;
use crate::decide::policy::{Area, Guard, Place, Project, Purpose, Zone};
use crate::load::agents::AGENTS;

/// A project as a load is told of it. Each path is real.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectSource {
    pub root: OsString,
    pub label: Label,
    /// The other places where real writes may land.
    pub others: BTreeSet<OsString>,
}

impl Loader<'_> {
    /// Every policy has these, because no session may put anything where a project reads it as PUBLIC.
    /// Call it once the rules are added.
    pub(super) fn add_shared_purposes(&mut self) {
        for key in home::PROGRAMS.iter().chain(AGENTS.iter().flat_map(|agent| agent.programs)) {
            for (place, zone) in self.unruled_places_of(key) {
                self.builder.freeze_links(&place);
                self.builder.set_purpose(&place, Purpose::Public);
                if zone == Zone::Ordinary {
                    self.builder.add_area(&place, Area::Private);
                }
            }
        }
        for (place, _) in self.unruled_places_of(home::GO_RELEASES) {
            self.builder.add_guard(&place, Guard::Pinned);
            self.builder.set_purpose(&place, Purpose::GoReleases);
        }
        for (dir, settings) in AGENTS.iter().flat_map(|agent| agent.state) {
            settings.iter().for_each(|name| self.mark(&format!("{dir}/{name}"), Purpose::Settings));
        }
        for key in home::INCIDENTAL {
            for place in self.places_of(key) {
                self.builder.add_area(&place, Area::Private);
                self.builder.set_purpose(&place, Purpose::Incidental);
            }
        }
    }

    /// Lets any tool keep private state in its dot directory. The dot files that the owner has, and the
    /// places that run programs or hold credentials, stay read-only: a private change there would seem to
    /// have an effect, and have none.
    pub(super) fn add_dot_directories(&mut self) {
        let listed = home::XDG_PARENTS.iter().chain(home::OBEYED).chain(&["~/.local"]).copied();
        let listed = listed
            .chain(defaults::credential_stores())
            .flat_map(|key| self.sources.spellings(key, &self.home));
        for path in
            self.resolver.dot_entries(&self.home, |kind| !kind.is_dir()).into_iter().chain(listed)
        {
            self.builder.keep_read_only(&path);
        }
        self.builder.add_private_stem(&self.home.as_path().into(), b".");
        for key in home::XDG_PARENTS {
            // What a symlink leads to is usually a repository of dotfiles.
            for dir in self
                .places_of(key)
                .iter()
                .filter(|dir| dir.links.iter().all(|link| !link.starts_with(&self.home)))
            {
                if self.builder.policy().classify(&dir.path).zone == Zone::Dot {
                    self.builder.add_private_stem(dir, b"");
                }
            }
        }
    }

    pub(super) fn add_project(&mut self, source: &ProjectSource) {
        home::STATE.iter().for_each(|key| self.mark(key, Purpose::State));
        home::HISTORIES.iter().for_each(|key| self.mark(key, Purpose::History));
        AGENTS
            .iter()
            .flat_map(|agent| agent.state)
            .for_each(|(dir, _)| self.mark(dir, Purpose::History));
        let git_configs = home::GIT_CONFIGS.iter().map(|key| (*key, Purpose::GitConfig));
        let indexes = AGENTS.iter().flat_map(|agent| agent.indexes);
        let indexes = indexes.map(|key| (*key, Purpose::AgentIndex));
        let packages = home::PACKAGE_SETTINGS.map(|(key, it)| (key, Purpose::PackageSettings(it)));
        for (key, purpose) in git_configs.chain(indexes).chain(packages) {
            // The placeholder stands at the name that the tool opens, which may be a symlink.
            if purpose != Purpose::GitConfig {
                self.mark(key, Purpose::History);
            }
            for path in self.sources.spellings(key, &self.home) {
                let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { continue };
                let dir = self.resolver.resolve_as_far_as_possible(dir).path;
                let path = dir.join(name);
                if purpose != Purpose::GitConfig || !self.builder.has_rule(&path) {
                    self.builder.set_purpose(&path.into(), purpose);
                }
            }
        }
        // Git changes a file through a lock beside it, which is elsewhere if the file is a symlink.
        for config in
            home::GIT_CONFIGS.iter().flat_map(|key| self.places_of(key)).collect::<Vec<_>>()
        {
            let mut places = [&source.root].into_iter().chain(&source.others);
            if !config.links.is_empty() && !places.any(|place| config.path.starts_with(place)) {
                self.add_stem(&config.path);
            }
        }
        let places = [&source.root].into_iter().chain(&source.others).map(PathBuf::from);
        let places = places.filter(|place| !self.home.starts_with(place)).collect();
        let root = Path::new(&source.root).to_owned();
        self.builder.set_project(Project { root, label: source.label, places });
    }

    pub(super) fn mark(&mut self, key: &str, purpose: Purpose) {
        for place in self.places_of(key) {
            self.builder.set_purpose(&place, purpose);
        }
    }

    /// Those of a usual place's places that the policy treats as it does home, with their zones.
    fn unruled_places_of(&mut self, key: &str) -> Vec<(Place, Zone)> {
        let places = self.places_of(key);
        let policy = self.builder.policy();
        let home = policy.classify(&self.home);
        let if_unruled = |place: Place| {
            let class = policy.classify(&place.path);
            let is_listed_as_writable =
                class.zone == Zone::Ordinary && class.zone_depth > home.zone_depth;
            let is_unruled = std::ptr::eq(class.rule, home.rule) && class.label() == home.label();
            (is_unruled && !is_listed_as_writable && class.zone != Zone::System)
                .then_some((place, class.zone))
        };
        places.into_iter().filter_map(if_unruled).collect()
    }

    /// Where a usual place is, unless a variable or a symlink has made it all of home.
    fn places_of(&mut self, key: &str) -> Vec<Place> {
        let spellings = self.sources.spellings(key, &self.home);
        let places = spellings.iter().map(|path| self.resolver.resolve_as_far_as_possible(path));
        places.filter(|place| !self.home.starts_with(&place.path)).collect()
    }
}
