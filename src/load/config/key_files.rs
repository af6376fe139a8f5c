//! Finds the agents' files that hold a login or a key, so that a run is shown placeholders for them.

use std::fs::{self, File};
use std::path::Path;

use memchr::memmem;

use super::Loader;
use crate::decide::policy::key_files::{self, KeyFile, MAX_SIZE, Role};
use crate::decide::policy::{Area, Guard, Place, Purpose, Zone};
use crate::decide::secret;
use crate::os::real;

impl Loader<'_> {
    /// Call it once the other purposes are in.
    pub(super) fn add_key_files(&mut self) {
        for file in key_files::ALL {
            for path in self.sources.spellings(file.place, &self.home) {
                self.add_key_file(
                    file,
                    &path,
                    file.role != Role::Settings || has_secret(file, &path),
                );
            }
            if let Some(backups) = file.backups {
                self.mark(backups, Purpose::Incidental);
            }
        }
    }

    /// Makes a file private, so that a placeholder can stand there.
    pub(super) fn stand_in_for(&mut self, target: &Place, purpose: Purpose) {
        if self.builder.policy().classify(&target.path).zone != Zone::Private {
            self.builder.add_area(target, Area::Private);
            // Under a renamed directory it would be an ordinary file. No run can rename home.
            if target.path.parent() != Some(&self.home) {
                self.builder.add_guard(target, Guard::Pinned);
            }
        }
        self.builder.set_purpose(target, purpose);
    }

    /// If the name is a symlink, the placeholder stands where that leads.
    fn add_key_file(&mut self, file: &'static KeyFile, path: &Path, holds_key: bool) {
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { return };
        let entry = self.resolver.resolve_as_far_as_possible(dir).path.join(name);
        let target = self.resolver.resolve_as_far_as_possible(path);
        if self.home.starts_with(&target.path) {
            return;
        }
        if holds_key {
            self.stand_in_for(&target, Purpose::Keys);
        }
        let target = (target.path != entry).then_some(target.path);
        let paths = target.into_iter().chain([entry]);
        self.builder.environment().key_files.extend(paths.map(|path| (path, file)));
    }
}

/// Whether the file has a secret, or the name of one of its fields for a key. If it cannot be read, it
/// may have. This holds of every file that a run would see masked, so `apply` replaces none of those.
fn has_secret(file: &KeyFile, path: &Path) -> bool {
    let Ok(entry) = real::open(path).map(File::from) else { return false };
    let size = entry.metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len());
    let mut names = file.names();
    size.is_some_and(|size| {
        let text = (size <= MAX_SIZE).then(|| fs::read(real::proc_path(&entry)).ok()).flatten();
        text.is_none_or(|text| {
            names.any(|name| memmem::find(&text, name.as_bytes()).is_some())
                || secret::withhold(&text, file.is_json()) != text
        })
    })
}
