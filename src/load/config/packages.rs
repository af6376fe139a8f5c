//! What a policy takes from package managers' settings: their certificate authorities, and the
//! places where they and their backups may hold a credential.

use std::path::{Path, PathBuf};

use super::Loader;
use super::backups::backups_of;
use super::defaults::{CREDENTIAL_DIRECTORIES, credential_stores};
use super::file::read_at_most;
use super::home::{PACKAGE_SETTINGS, SYSTEM_PACKAGE_SETTINGS};
use super::resolve::real_place;
use crate::decide::level::Level;
use crate::decide::monitor::{Place, can_hide_beside, is_really_writable};
use crate::decide::policy::registries::Format;
use crate::decide::policy::{Policy, Purpose, Zone};
use crate::load::package_settings::holds_credential;
use crate::os::real;

/// A larger file is no tool's settings.
const MAX_SIZE: u64 = 4 << 20;

/// Whether no session can have chosen what is at `path`. Any repository around it may have been entered.
pub fn is_owners_settings(policy: &Policy, path: &Path) -> bool {
    let place = real_place(path);
    let is_writable = |path: &PathBuf| {
        let repositories = path.ancestors().filter(|dir| real::open(&dir.join(".git")).is_ok());
        is_really_writable(policy, &Vec::from_iter(repositories.map(Path::to_owned)), path)
    };
    path.is_absolute() && !place.links.iter().chain([&place.path]).any(is_writable)
}

impl Loader<'_> {
    /// Call it once the owner's areas are in.
    pub(super) fn add_authorities(&mut self) {
        let system = SYSTEM_PACKAGE_SETTINGS.map(|(path, format)| (path.into(), format));
        for (path, format) in self.sources.package_settings(&self.home).into_iter().chain(system) {
            let named = format.authorities(&path, &read(&path).unwrap_or_default(), &self.home);
            if !named.is_empty() && is_owners_settings(self.builder.policy(), &path) {
                self.builder.environment().authorities.extend(named);
            }
        }
    }

    /// Names the files whose backups no run sees. A run with no project also gets a placeholder for each
    /// file of settings, since a credential may be added at any time. A RESTRICTED one stays, since a
    /// session that may read it may see secrets. So does one that shows no credential and that the
    /// owner may mean a run to edit, since a placeholder would swallow the edit.
    pub(super) fn hide_package_credentials(&mut self) {
        let settings = PACKAGE_SETTINGS.map(|(key, format)| (key, Some(format)));
        for (key, format) in credential_stores().map(|key| (key, None)).chain(settings) {
            for path in self.sources.spellings(key, &self.home) {
                let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { continue };
                let entry = self.resolver.resolve_as_far_as_possible(dir).path.join(name);
                let target = self.resolver.resolve_as_far_as_possible(&path);
                if self.home.starts_with(&target.path) {
                    continue;
                }
                let class = self.builder.policy().classify(&target.path);
                // A link to `/dev/null` is a usual way to have no settings.
                let needs_placeholder = self.sources.project().is_none()
                    && class.rule.level < Level::Restricted
                    && !target.path.starts_with("/dev/null");
                let is_linked =
                    target.path != entry || (class.zone == Zone::Dot && !target.links.is_empty());
                let may_be_edited = class.zone == Zone::Ordinary || is_linked;
                let mut hides_beside_target = target.path != entry;
                if let Some(format) = format.filter(|_| needs_placeholder) {
                    if may_be_edited && !self.shows_credential(format, &entry, &target.path) {
                        // An editor in the run must find the backup that it has just made.
                        hides_beside_target = false;
                    } else {
                        self.stand_in_for(&target, Purpose::PackageSettings(format));
                    }
                }
                let environment = self.builder.environment();
                let stores = match CREDENTIAL_DIRECTORIES.contains(&key) {
                    true => &mut environment.credential_dirs,
                    false => &mut environment.credential_files,
                };
                stores
                    .extend(hides_beside_target.then_some(target.path).into_iter().chain([entry]));
            }
        }
    }

    /// Whether the settings at `target` have a credential, or a backup has one that a run would see.
    fn shows_credential(&self, format: Format, entry: &Path, target: &Path) -> bool {
        let policy = self.builder.policy();
        // Vim's swap file ends each line with a zero byte.
        let holds = |mut text: Vec<u8>| {
            text.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b'\n');
            holds_credential(format, &text)
        };
        let are_hidden = entry == target && can_hide_beside(policy, target);
        let backups =
            (!are_hidden).then(|| backups_of(policy, Place::real(target))).into_iter().flatten();
        [target.to_owned()].into_iter().chain(backups).filter_map(|path| read(&path)).any(holds)
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    read_at_most(path, MAX_SIZE)
}
