//! The rules for what a run starts with: its variables, and its streams that are regular files.

use std::path::Path;

use super::{Variable, keys};
use crate::decide::monitor::{Cause, Links, Monitor, Place, Verdict};
use crate::decide::policy::key_files::KeyFile;
use crate::decide::policy::{Guard, Zone, providers};
use crate::os::text::printable;

/// The temporary directories that all users share on a host.
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

impl Monitor<'_> {
    /// Whether a run starts without the variable. Otherwise [`Self::read_variable`] decides, so
    /// `--env` never gets a classified variable past the ceiling.
    pub fn withholds(&self, variable: &Variable) -> bool {
        let name = variable.name.as_encoded_bytes();
        match self.policy.environment().variables.get(name) {
            _ if variable.is_requested => false,
            Some(rule) => !self.subject.ceiling.allows(rule.level.into()),
            None if keys::keeps(self.policy, variable) => true,
            None => variable.looks_secret && !self.is_key_of_listed_provider(variable),
        }
    }

    /// Whether a variable that is withheld has a placeholder, for which the gate puts in its value.
    pub fn replaces(&self, variable: &Variable) -> bool {
        self.withholds(variable) && keys::keeps(self.policy, variable)
    }

    /// Getting a variable that `taintfs.env` classifies raises the taint to its level.
    pub fn read_variable(&self, variable: &Variable) -> Verdict {
        let listed = self.policy.environment().variables.get(variable.name.as_encoded_bytes());
        listed.map_or(Ok(()), |rule| {
            let object = format!("${}", printable(&variable.name));
            self.subject.read(rule.level.into(), || Cause {
                object,
                label: rule.level.into(),
                rule: rule.to_string(),
            })
        })
    }

    /// Whether a directory is left off a run's `PATH`. Every search for a command would look into it,
    /// and be raised above what the run was started for.
    pub fn withholds_from_path(&self, dir: &Path, workdir: &Path) -> bool {
        let label = |path| self.policy.classify_entry(path, true).label();
        !label(dir).flows_to(
            label(workdir).join(self.subject.taint).join(self.policy.default_level().into()),
        )
    }

    /// Whether the file is shown without its secrets.
    pub fn masks(&self, links: Links) -> bool {
        let environment = self.policy.environment();
        self.run.is_some()
            && links.places().any(|place| environment.is_start_up_file(place.path, place.inode))
    }

    /// The agent's settings that this file is, if they are the owner's own. They had no secret when
    /// the policy was loaded, or they would have a placeholder, so one that has come since is masked.
    pub fn masks_keys_of(&self, links: Links) -> Option<&'static KeyFile> {
        let mut real = links.places().filter(|place| self.run.is_some() && !place.upper);
        real.find_map(|place| self.policy.environment().key_file_like(place.path))
    }

    /// An input is read as any file is, unless all its names are the owner's own business.
    pub fn read_stream(&self, links: Links) -> Verdict {
        if self.is_owners_input(links) { Ok(()) } else { self.read_file(links) }
    }

    pub fn is_owners_input(&self, links: Links) -> bool {
        let mut places = links.places().chain(links.last_seen.map(Place::real));
        let has_lost_names = links.last_seen.is_some() && links.incomplete;
        !has_lost_names && places.all(|place| self.is_owners_stream(place))
    }

    /// The owner chose the file, so it is written as through a mount: really, and in a dot entry too.
    pub fn write_stream(&self, links: Links) -> Verdict {
        let unconfined = Self { run: None, ..*self };
        let mut judged = links.places().filter(|place| !self.is_owners_stream(*place));
        judged.try_for_each(|place| unconfined.write(place))?;
        if links.incomplete { self.write_unknown_name(links.place) } else { Ok(()) }
    }

    /// Whether a stream at this place is the owner's own business, as a pipe is: it lies in a
    /// temporary directory of the host, and the policy says nothing of it.
    pub fn is_owners_stream(&self, place: Place) -> bool {
        let (class, home) = (self.policy.classify(place.path), self.policy.home());
        let holds = |dir: &&str| {
            place.path.starts_with(dir) && !(home.starts_with(dir) && place.path.starts_with(home))
        };
        TEMPORARY.iter().any(holds)
            && class.rule.key.is_none()
            && class.compartments.is_empty()
            && (class.guard, class.zone) == (Guard::None, Zone::Ordinary)
    }

    /// A provider that is reached through a tunnel needs the real key in the run.
    fn is_key_of_listed_provider(&self, variable: &Variable) -> bool {
        let is_listed = |name: &str, port| {
            let host = self.policy.host(name, port);
            host.listed.is_some() && host.named
        };
        providers::of_key(&variable.name).is_some_and(|provider| {
            provider.hosts.first().is_some_and(|api| is_listed(api, 443))
                || variable.endpoint.as_ref().is_some_and(|(host, port)| is_listed(host, *port))
        })
    }
}
