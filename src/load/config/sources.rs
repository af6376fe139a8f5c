//! All that loading a policy takes from the environment, so that a server can load for a client.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::home::PACKAGE_SETTINGS;
use super::roots::Roots;
use super::{Error, ProjectSource, defaults};
use crate::decide::policy::registries::Format;
use crate::os::real;

const POLICY: &str = "~/.config/taintfs/policy.yaml";
const TRIGGERFISH: &str = "~/.triggerfish/triggerfish.yaml";
const STATE: &str = "~/.local/state/taintfs";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// `--config`, then `$TAINTFS_CONFIG`.
    chosen: Vec<PathBuf>,
    home: Option<PathBuf>,
    /// The home in the user database, where that differs.
    account_home: Option<PathBuf>,
    triggerfish_dir: Option<PathBuf>,
    state_dir: PathBuf,
    /// The value of each variable in [`defaults::MOVED_BY`] that is set.
    moved: BTreeMap<String, PathBuf>,
    search_path: Vec<PathBuf>,
    executable: Option<PathBuf>,
    #[serde(default)]
    roots: Roots,
    /// Each usual place in [`defaults::NAMED_BY`] with what a variable names instead.
    #[serde(default)]
    named: BTreeSet<(String, OsString)>,
    #[serde(default)]
    project: Option<ProjectSource>,
}

impl Sources {
    pub fn from_env(config_flag: Option<PathBuf>) -> Self {
        let account = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let account_home = account.map(|user| user.dir).filter(|dir| dir.is_absolute());
        let mut sources = Self::from_variables(config_flag, |name| {
            let value = env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
            value.or_else(|| account_home.clone().filter(|_| name == "HOME"))
        });
        sources.account_home = account_home.filter(|home| sources.home.as_ref() != Some(home));
        sources.executable = env::current_exe().ok();
        sources
    }

    /// As [`Self::from_env`], with nothing but the given variables.
    pub fn from_variables(
        config_flag: Option<PathBuf>,
        variable: impl Fn(&str) -> Option<PathBuf>,
    ) -> Self {
        let from_here = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        let absolute = |name: &str| variable(name).filter(|path| path.is_absolute());
        let moved = |&(name, _): &(&str, _)| Some((name.to_owned(), absolute(name)?));
        let named = |&(name, usual): &(&str, &'static str)| {
            let paths = variable(name).map_or_else(Vec::new, |value| match name {
                defaults::LIST_OF_FILES => env::split_paths(&value).collect(),
                _ => vec![value],
            });
            // A value may also be a word such as `off`, or the credential itself.
            let is_place = |path: &PathBuf| match path.is_absolute() {
                true => path != Path::new("/dev/null"),
                false => std::path::absolute(path).is_ok_and(|path| real::open(&path).is_ok()),
            };
            paths.into_iter().filter(is_place).map(move |it| (usual.into(), from_here(it).into()))
        };
        let search_path = variable("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut sources = Self {
            chosen: config_flag
                .into_iter()
                .chain(variable("TAINTFS_CONFIG"))
                .map(from_here)
                .collect(),
            home: absolute("HOME"),
            triggerfish_dir: variable("TRIGGERFISH_DATA_DIR"),
            moved: defaults::MOVED_BY.iter().filter_map(moved).collect(),
            search_path: env::split_paths(&search_path).filter(|dir| dir.is_absolute()).collect(),
            roots: Roots::from_variables(&variable),
            named: defaults::NAMED_BY.iter().flat_map(named).collect(),
            ..Self::default()
        };
        sources.state_dir =
            variable("TAINTFS_STATE_DIR").map_or_else(|| sources.in_force(STATE), from_here);
        sources
    }

    /// These sources with `file`, if there is one, in place of the file that they lead to.
    #[must_use]
    pub fn with_policy_file(mut self, file: Option<&Path>) -> Self {
        if let Some(file) = file {
            self.chosen.retain(|chosen| chosen != file);
            self.chosen.insert(0, file.to_owned());
        }
        self
    }

    #[must_use]
    pub fn with_project(self, project: Option<ProjectSource>) -> Self {
        Self { project, ..self }
    }

    /// Adds the credentials that the variables of `other` name, and the places that its project may write.
    pub fn keep_places_of(&mut self, other: &Self) {
        self.named.extend(other.named.iter().cloned());
        if let (Some(ours), Some(theirs)) = (&mut self.project, &other.project) {
            ours.others.extend(theirs.others.iter().cloned());
        }
    }

    pub fn project(&self) -> Option<&ProjectSource> {
        self.project.as_ref()
    }

    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// Where a new policy belongs.
    pub fn preferred_place(&self) -> PathBuf {
        self.chosen.first().cloned().unwrap_or_else(|| self.in_force(POLICY))
    }

    /// The absolute directories of `PATH`.
    pub fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    pub fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The user's files of package managers' settings that are in force.
    pub fn package_settings(&self, home: &Path) -> Vec<(PathBuf, Format)> {
        let files = |&(key, format): &(&'static str, Format)| {
            self.named(key).chain(self.moved(key, home).pop()).map(move |path| (path, format))
        };
        PACKAGE_SETTINGS.iter().flat_map(files).collect()
    }

    pub fn home(&self) -> Result<&Path, Error> {
        self.home.as_deref().ok_or_else(|| Error::new("set HOME to an absolute path"))
    }

    pub(super) fn executable(&self) -> Option<&Path> {
        self.executable.as_deref()
    }

    /// The places to try, in order, each with whether it must exist.
    pub(super) fn candidates(&self) -> Result<Vec<(PathBuf, bool)>, Error> {
        if let Some(chosen) = self.chosen.first() {
            return Ok(vec![(chosen.clone(), true)]);
        }
        let triggerfish = self.triggerfish_file().unwrap_or_else(|| self.in_force(TRIGGERFISH));
        if triggerfish.is_relative() {
            return Err(Error::new("set TRIGGERFISH_DATA_DIR to an absolute path"));
        }
        Ok(vec![(self.in_force(POLICY), false), (triggerfish, false)])
    }

    /// Every place that a later load could read, whichever of today's variables it has.
    pub(super) fn policy_places(&self) -> Vec<PathBuf> {
        let usual = [POLICY, TRIGGERFISH].into_iter().flat_map(|key| self.in_every_home(key));
        let places = self.chosen.iter().cloned().chain(self.triggerfish_file()).chain(usual);
        places.filter(|place| place.is_absolute()).collect()
    }

    /// Every place where a later command could look for state.
    pub(super) fn state_places(&self) -> Vec<PathBuf> {
        self.in_every_home(STATE).chain([self.state_dir.clone()]).collect()
    }

    /// The usual place `key`, which starts with `~/`, and then each place that a variable moves it to.
    pub fn spellings(&self, key: &str, home: &Path) -> Vec<PathBuf> {
        let mut places = self.moved(key, home);
        for named in self.named(key) {
            // A longer path would beat the owner's rule for the place that holds it.
            if !places.iter().any(|place| named.starts_with(place)) {
                places.push(named);
            }
        }
        places
    }

    fn moved(&self, key: &str, home: &Path) -> Vec<PathBuf> {
        let usual = home.join(key.trim_start_matches("~/"));
        let moved = defaults::MOVED_BY
            .iter()
            .filter_map(|&(variable, from)| rebase(key, from, self.moved.get(variable)?));
        let moved: Vec<_> = moved.filter(|place| *place != usual).collect();
        [usual].into_iter().chain(moved).collect()
    }

    fn named(&self, key: &str) -> impl Iterator<Item = PathBuf> {
        self.named.iter().filter_map(move |(from, to)| rebase(key, from, Path::new(to)))
    }

    fn in_force(&self, key: &str) -> PathBuf {
        let home = self.home.as_deref().unwrap_or(Path::new("/nonexistent"));
        self.spellings(key, home).pop().unwrap_or_default()
    }

    fn in_every_home(&self, key: &str) -> impl Iterator<Item = PathBuf> {
        self.home.iter().chain(&self.account_home).flat_map(move |home| self.spellings(key, home))
    }

    fn triggerfish_file(&self) -> Option<PathBuf> {
        self.triggerfish_dir.as_ref().map(|dir| dir.join("triggerfish.yaml"))
    }
}

/// Where `key` is if `from`, which is at or above it, has moved to `to`.
fn rebase(key: &str, from: &str, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(Path::new(key).strip_prefix(from).ok()?).collect())
}
