//! The places that every policy has: the areas of a run, and what no session may touch.

mod expand;
mod start_up;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Error, Loader, defaults};
use crate::decide::level::Level;
use crate::decide::policy::{Area, Guard, Origin, Place, Rule, Zone};
use crate::os::sys;

/// Where systemd-coredump stores a crash, and where ABRT, apport and DrKonqi copy it to.
const CRASH_RECORDS: [&str; 6] = [
    "/var/lib/systemd/coredump",
    "/var/log/journal",
    "/run/log/journal",
    "/var/spool/abrt",
    "/var/crash",
    "~/.cache/drkonqi",
];

impl Loader<'_> {
    /// Where two areas are the same place, the later one here holds.
    pub(super) fn add_usual_areas(&mut self) {
        let config = self.sources.spellings("~/.config", &self.home).into_iter().skip(1);
        for path in self
            .resolver
            .dot_entries(&self.home, |kind| kind.is_symlink())
            .into_iter()
            .chain(config)
        {
            let place = self.resolver.resolve_as_far_as_possible(&path);
            if !self.home.starts_with(&place.path) {
                self.builder.add_area(&place, Area::Dot);
                self.hold_the_way(&place);
            }
        }
        for dir in defaults::SYSTEM {
            self.add_with_links(Path::new(dir), Area::System);
        }
        for path in defaults::SYSTEM_LINKS.iter().map(Path::new) {
            if self.resolver.resolve_as_far_as_possible(path).links.iter().any(|link| link == path)
            {
                self.builder.add_area(&path.into(), Area::System);
            }
        }
        for key in defaults::PRIVATE {
            let stem = key.strip_suffix('*');
            for path in self.sources.spellings(stem.unwrap_or(key), &self.home) {
                let place = self.resolver.resolve_as_far_as_possible(&path);
                if !self.home.starts_with(&place.path) {
                    self.builder.add_area(&place, Area::Private);
                }
                if stem.is_some() {
                    self.add_stem(&path);
                }
            }
        }
        // Go makes this at any taint. One that the owner has may hold source, so only its `pkg` is private.
        let go = self.resolver.resolve_as_far_as_possible(&self.home.join("go"));
        if self.resolver.is_absent(&go.path) {
            self.builder.add_area(&go, Area::Private);
        }
        for key in defaults::START_UP {
            for path in self.sources.spellings(key, &self.home) {
                let place = self.add_with_links(&path, Area::StartUp);
                self.hold_the_way(&place);
            }
        }
    }

    /// Makes private every entry beside `stem` whose name starts with its name.
    pub(super) fn add_stem(&mut self, stem: &Path) {
        if let (Some(dir), Some(name)) = (stem.parent(), stem.file_name()) {
            let dir = self.resolver.resolve_as_far_as_possible(dir);
            self.builder.add_private_stem(&dir, name.as_bytes());
        }
    }

    /// The links belong to the area too, or following them would be a read at the default level.
    fn add_with_links(&mut self, path: &Path, area: Area) -> Place {
        let place = self.resolver.resolve_as_far_as_possible(path);
        for link in &place.links {
            self.builder.add_area(&link.into(), area);
        }
        self.builder.add_area(&place, area);
        place
    }

    /// A run must not swap a link or directory on the way to a place that it may not write.
    fn hold_the_way(&mut self, place: &Place) {
        for path in place.links.iter().chain([&place.path]) {
            let Some(dir) = path.parent() else { continue };
            let is_dot = dir == self.home
                && path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
            if is_dot || self.builder.policy().classify(dir).zone != Zone::Ordinary {
                continue;
            }
            self.builder.add_guard(&dir.into(), Guard::Pinned);
            if *path != place.path {
                self.builder.freeze_links(&Place { links: vec![path.clone()], ..Place::default() });
            }
        }
    }

    /// Guards what the next load depends on. `loaded` is the real path of the policy file.
    pub(super) fn protect(&mut self, loaded: Option<&Path>) -> Result<(), Error> {
        for path in self.sources.policy_places() {
            let place = self.resolve(&path)?;
            self.freeze(&place);
        }
        for path in self.sources.state_places() {
            let place = self.resolve(&path)?;
            self.builder.add_guard(&place, Guard::Hidden);
        }
        let named = self.builder.environment().authorities.clone();
        for path in self.sources.roots().places().chain(&named) {
            let place = self.resolver.resolve_as_far_as_possible(path);
            // A directory that sessions work in cannot be frozen.
            if !self.home.starts_with(&place.path) {
                self.freeze(&place);
            }
        }
        if let Some(path) = self.sources.executable() {
            let place = self.resolver.resolve_as_far_as_possible(path);
            self.freeze(&place);
            self.builder.add_area(&place, Area::System);
        }

        let always =
            |key: &str| Rule::new(key, Level::Restricted, Origin::Implied("always".into()));
        for name in defaults::PROTECTED_NAMES {
            self.builder.set_name_rule(name.as_bytes(), always(&format!("**/{name}")));
        }
        // Triggerfish keeps its secrets and conversations here, so its policies need no rule for it.
        let data = self.resolve(&self.home.join(".triggerfish"))?.path;
        if !self.builder.has_rule(&data) && !self.home.starts_with(&data) {
            let origin = Origin::Implied("Triggerfish's data".into());
            self.builder.set_implied_rule(&data, Rule { origin, ..always("~/.triggerfish") });
        }
        if let Some(path) = loaded {
            let name = path.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
            let origin = Origin::Implied("the loaded policy".into());
            self.builder.set_implied_rule(path, Rule { origin, ..always(&name) });
        }
        self.protect_crash_records();
        self.add_start_up_files();
        Ok(())
    }

    /// No limit keeps the kernel from reporting a crash to a core dump socket, so what a session has
    /// read may be in the report.
    fn protect_crash_records(&mut self) {
        if !sys::setting::core_pattern().starts_with(b"@") {
            return;
        }
        for key in CRASH_RECORDS {
            let path = self.resolver.resolve_as_far_as_possible(&self.absolute(key)).path;
            if !self.builder.has_rule(&path) {
                let origin = Origin::Implied("it records the crashes of sessions".into());
                self.builder.set_implied_rule(&path, Rule::new(key, Level::Restricted, origin));
            }
        }
    }

    /// Freezes a file under this name, and under its other hard links.
    pub(super) fn freeze(&mut self, place: &Place) {
        self.builder.add_guard(place, Guard::Frozen);
        if let Some(file) = self.resolver.file(&place.path).filter(|file| file.nlink() > 1) {
            self.builder.freeze_inode(file.dev(), file.ino());
        }
    }
}
