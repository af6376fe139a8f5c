//! From a YAML file, or none, to a validated [`Policy`].
//!
//! Every path is resolved in the real tree, under any taintfs mount, so loading raises no taint.

mod aliases;
mod backups;
mod commands;
mod compartments;
pub mod defaults;
mod entry;
mod error;
mod file;
mod filesystem;
mod gates;
mod home;
mod hosts;
mod imports;
mod key_files;
mod packages;
mod places;
mod project;
mod remotes;
mod resolve;
pub mod roots;
mod sections;
mod sockets;
mod sources;
mod yaml;

use std::path::{Path, PathBuf};

pub use entry::{Entry, PATHS, Section, written_path};
pub use error::Error;
pub use file::{read, replace};
pub use home::{PACKAGE_SETTINGS, SYSTEM_PACKAGE_SETTINGS};
pub use packages::is_owners_settings;
pub use project::ProjectSource;
pub use resolve::{real_path, real_place, shown_path};
pub use sources::Sources;
pub use yaml::NewValue;

use crate::decide::level::Level;
use crate::decide::policy::{Builder, Origin, Place, Policy, Rule};
use crate::os::mounts;
use crate::os::real;
use crate::os::text::printable;
use resolve::Resolver;
use yaml::Field;

/// The largest policy file, in bytes.
pub const MAX_SIZE: u64 = 32 << 20;
/// The most entries in any one mapping or list, such as `filesystem.paths`.
pub const MAX_ENTRIES: usize = 250_000;
/// The deepest nesting of mappings and lists.
pub const MAX_DEPTH: usize = 64;
/// The most that aliases may add to a document, in bytes.
pub const MAX_EXPANSION: usize = 1 << 20;

/// Loads the first policy that `sources` lead to, or the built-in one.
pub fn load(sources: &Sources) -> Result<Policy, Error> {
    let mut resolver = Resolver::default();
    let file = find(sources, &mut resolver)?;
    let text = file.as_deref().map_or(Ok(String::new()), read)?;
    load_from(sources, resolver, file, &text)
}

/// The policy that `sources` would give if the file at the real path `file` held `text`.
pub fn load_draft(sources: &Sources, file: &Path, text: &str) -> Result<Policy, Error> {
    load_from(sources, Resolver::default(), Some(file.to_owned()), text)
}

fn load_from(
    sources: &Sources,
    mut resolver: Resolver,
    file: Option<PathBuf>,
    text: &str,
) -> Result<Policy, Error> {
    let home = sources.home()?;
    let home = resolver.resolve(home).map_err(|stuck| Error::at(home, stuck))?;
    let in_file = |fault| Error::in_file(file.as_deref().unwrap_or(Path::new("")), fault);

    let document = yaml::parse(text).map_err(in_file)?;
    if let Some(file) = file.as_ref().filter(|_| document.is_null()) {
        log::warn!("{} is empty, so everything but credentials is CONFIDENTIAL", printable(file));
    }
    let sections = sections::split(&document).map_err(in_file)?;
    let absent = if file.is_some() { Level::Confidential } else { defaults::LEVEL };
    let default = sections.default.as_ref().map_or(Ok(absent), Field::level).map_err(in_file)?;

    let mut loader = Loader {
        sources,
        resolver,
        builder: Policy::builder(default, home.clone()),
        dir: file.as_deref().and_then(Path::parent).unwrap_or(&home.path).to_owned(),
        file_name: file
            .as_deref()
            .and_then(Path::file_name)
            .map_or_else(String::new, printable)
            .into(),
        home: home.path,
    };
    loader.add_usual_areas();
    match file {
        Some(_) => loader.add_sections(&sections).map_err(in_file)?,
        None => loader.builder.set_default_origin(Origin::BuiltIn),
    }
    loader.add_built_in_rules()?;
    loader.add_authorities();
    loader.protect(file.as_deref())?;
    loader.add_dot_directories();
    loader.add_shared_purposes();
    loader.add_key_files();
    loader.hide_package_credentials();
    loader.classify_backups();
    if let Some(project) = sources.project() {
        loader.add_project(project);
    }
    let mounts = mounts::table().map_err(|error| Error::at(Path::new("/proc"), error))?;
    aliases::equalise(&mut loader.builder, &mounts);
    Ok(loader.builder.build())
}

/// The real path of the file that [`load`] reads. `None` means the built-in policy.
pub fn locate(sources: &Sources) -> Result<Option<PathBuf>, Error> {
    find(sources, &mut Resolver::default())
}

/// A place that cannot be examined, or a dangling link, is an error: passing over it would put a
/// weaker policy in force.
fn find(sources: &Sources, resolver: &mut Resolver) -> Result<Option<PathBuf>, Error> {
    for (path, is_required) in sources.candidates()? {
        let place = resolver.resolve(&path).map_err(|stuck| Error::at(&path, stuck))?;
        let is_link = place.links.iter().any(|link| link.file_name() == path.file_name());
        match real::open(&place.path) {
            Ok(_) => return Ok(Some(place.path)),
            Err(error) if resolve::is_absent(&error) && !is_required && !is_link => {}
            Err(error) => return Err(Error::unreadable(&path, &error)),
        }
    }
    Ok(None)
}

/// One load in progress. Each sibling module adds its part of the policy.
struct Loader<'s> {
    sources: &'s Sources,
    resolver: Resolver,
    builder: Builder,
    /// The real home directory.
    home: PathBuf,
    /// The real directory of the policy file, where relative paths start.
    dir: PathBuf,
    file_name: std::sync::Arc<str>,
}

impl Loader<'_> {
    fn add_sections(&mut self, sections: &sections::Sections<'_>) -> Result<(), yaml::Fault> {
        if let Some(default) = &sections.default {
            self.builder.set_default_origin(self.origin(default));
        }
        sections.paths.iter().try_for_each(|entry| self.add_rule(entry))?;
        self.add_own_areas(&sections.private, &sections.writable)?;
        self.add_gates(sections)?;
        self.add_remotes(&sections.remotes)?;
        for item in &sections.acknowledged {
            self.builder.acknowledge(item.text()?);
        }
        sections.compartments.iter().try_for_each(|item| self.add_compartments(item))?;
        sections.compartments.iter().try_for_each(|item| self.add_linked_compartments(item))?;
        sections.shared.iter().try_for_each(|item| self.add_shared(item))
    }

    /// Call it after the owner's rules are added: one for the same place or name stays.
    fn add_built_in_rules(&mut self) -> Result<(), Error> {
        let rule = |key: &str| Rule::new(key, Level::Restricted, Origin::BuiltIn);
        for name in defaults::CREDENTIAL_NAMES {
            self.builder.add_built_in_name_rule(name.as_bytes(), rule(&format!("**/{name}")));
        }
        for key in defaults::credential_stores() {
            for path in self.sources.spellings(key, &self.home) {
                let place = self.resolve(&path)?;
                self.builder.add_built_in_rule(&place, rule(key));
            }
        }
        Ok(())
    }

    fn origin(&self, field: &Field<'_>) -> Origin {
        Origin::Line { file: self.file_name.clone(), line: field.line(), index: field.index }
    }

    fn resolve(&mut self, path: &Path) -> Result<Place, Error> {
        self.resolver.resolve(path).map_err(|stuck| Error::at(path, stuck))
    }

    /// The absolute form of a path in the policy.
    fn absolute(&self, written: &str) -> PathBuf {
        match Path::new(written).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.dir.join(written),
        }
    }
}
