//! What a policy holds for a session of `taintfs enter`. The rules are in the monitor.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::registries::Format;
use super::{Area, Node};
use crate::decide::label::Label;
use crate::decide::paths::is_within;

/// The project that a session belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub root: PathBuf,
    /// The session's taint and ceiling: the label that the root had when the session was made.
    pub label: Label,
    /// Where real writes may land: the root, its git directories, and the `--also` places.
    pub places: Vec<PathBuf>,
}

impl Project {
    pub fn holds(&self, path: &Path) -> bool {
        self.places.iter().any(|place| is_within(path, place))
    }

    /// Whether one of the places is at or below `dir`.
    pub fn lies_below(&self, dir: &Path) -> bool {
        self.places.iter().any(|place| is_within(place, dir))
    }
}

/// What tools keep in a place and all below it. The deepest one above a path holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Unknown,
    /// Installed programs, and harmless settings. A project of any label may read them.
    Public,
    /// A directory whose entries are [`Self::Public`] if they are named as releases of Go are.
    GoReleases,
    /// Caches, profiles and settings, which a tool can do without.
    State,
    /// An agent's instructions, settings or login. It is state that the owner may change outside.
    Settings,
    /// Conversations and histories, which tell of other projects.
    History,
    /// What a tool touches in a higher place even when it is told to use another. No run sees it.
    Incidental,
    /// Git's configuration for the user.
    GitConfig,
    /// An agent's settings, in a file that also has entries for each project.
    AgentIndex,
    /// An agent's file that holds a login or a key. No run sees the real one.
    Keys,
    /// A package manager's settings, which may hold credentials.
    PackageSettings(Format),
}

/// Where package managers keep a registry's credentials inside an installation.
const INSTALLED_SETTINGS: [&str; 12] = [
    "npmrc",
    ".npmrc",
    ".condarc",
    "condarc",
    "condarc.d",
    ".mambarc",
    "pip.conf",
    "uv.toml",
    "settings.xml",
    "settings-security.xml",
    "env_vars.sh",
    "conda-meta/state",
];

impl Purpose {
    /// The purpose of the entry `name` in the directory `parent`, which has this one. `node` is the
    /// entry's. A rule for a path singles it out from what surrounds it.
    pub(super) fn enter(self, parent: &[u8], name: &[u8], node: Option<&Node>) -> Self {
        let is_setting = |setting: &&str| match setting.as_bytes().strip_suffix(name) {
            Some(dir) => dir.is_empty() || dir.strip_suffix(b"/") == Some(parent),
            None => false,
        };
        match (self, node) {
            (_, Some(Node { purpose: Some(purpose), .. })) => *purpose,
            (Self::History | Self::Incidental, _) => self,
            (_, Some(Node { rule: Some(_), .. })) => Self::Unknown,
            (Self::GoReleases, _) if name.starts_with(b"go1.") => Self::Public,
            (Self::GoReleases, _) => Self::Unknown,
            (Self::Public, _) if INSTALLED_SETTINGS.iter().any(is_setting) => Self::State,
            _ => self,
        }
    }
}

impl Node {
    /// Turns the read-only and writable places outside the project into private ones. `path` is this
    /// node's. Returns whether a private place is at or below it.
    pub(super) fn make_private_outside(&mut self, project: &Project, path: &mut PathBuf) -> bool {
        let becomes_private = match self.area {
            Some(Area::Dot) => !project.holds(path),
            Some(Area::Writable) => !project.holds(path) && !project.lies_below(path),
            _ => false,
        };
        if becomes_private {
            self.area = Some(Area::Private);
        }
        for (name, child) in &mut self.children {
            path.push(OsStr::from_bytes(name));
            self.leads_to_private |= child.make_private_outside(project, path);
            path.pop();
        }
        self.leads_to_private || self.area == Some(Area::Private)
    }
}
