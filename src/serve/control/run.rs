//! A run's conversation with its server: [`Run`], [`Admitted`], `Some(FileStream)` and its answer for
//! each stream that is a regular file, `None` when the command has ended, then [`RunSummary`]. The run's
//! ceiling holds until that message, or until it hangs up, and then until its last process has gone.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::gate::Variable;
use crate::enforce::audit::Event;
use crate::enforce::changes::Listing;
use crate::enforce::gate::git;
use crate::enforce::gate::keys::Offered;
use crate::enforce::gate::net::{Ports, Upstream};
use crate::enforce::sandbox::{Ids, Places};
use crate::enforce::session::retention::Expiring;
use crate::load::config::Sources;

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub sources: Sources,
    /// False when the session was made for this run, and ends with it.
    pub named: bool,
    pub program: OsString,
    /// A real path.
    pub workdir: OsString,
    /// The caller's `$XDG_RUNTIME_DIR`.
    pub runtime: Option<OsString>,
    pub start: Label,
    pub ceiling: Ceiling,
    pub channel: Option<String>,
    pub upstream: Upstream,
    #[serde(default)]
    pub git: git::Owner,
    pub forwards: Vec<Ports>,
    pub variables: Vec<Variable>,
    #[serde(default)]
    pub keys: Offered,
}

/// Carries the descriptors of the sandbox's namespaces, then the reaper's link to the server.
#[derive(Debug, Serialize, Deserialize)]
pub struct Admitted {
    pub ids: Ids,
    pub places: Places,
    /// The host names that mean the run's own loopback.
    pub own_loopback: Vec<String>,
    pub withheld: Withheld,
    /// A line for the owner about the command's login.
    #[serde(default)]
    pub login_note: Option<String>,
    /// The file for git to read in place of the owner's configuration.
    #[serde(default)]
    pub git_config: Option<OsString>,
}

/// What a run must take out of its environment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Withheld {
    pub names: Vec<OsString>,
    /// The variables to set to placeholders, for which the gate puts in a key.
    #[serde(default)]
    pub placeholders: Vec<String>,
    /// Directories of `PATH`.
    pub path: Vec<OsString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunSummary {
    /// Standard error is a file below the taint, so `run` must print nothing that the session chose.
    pub is_stderr_lower: bool,
    /// A line for each file that could not be read or written to the end.
    pub failed_streams: Vec<String>,
    /// How many requests of the session were refused during the run, and the last of them.
    pub refusals: u64,
    pub refusal: Option<Event>,
    #[serde(default)]
    pub cure: Option<crate::decide::cure::Cure>,
    /// The raise that brought the taint to its level.
    pub cause: Option<Event>,
    /// Why the server ended the session's processes, if it did.
    pub cut_short: Option<String>,
    /// An unnamed session is kept, because it has private files.
    pub kept: bool,
    /// The session's held changes.
    #[serde(default)]
    pub held: Listing,
    /// The filled placeholders that git's index took during the run.
    #[serde(default)]
    pub staged_placeholders: Listing,
    /// The old unnamed sessions whose files are deleted to make room for this one.
    #[serde(default)]
    pub expiring: Vec<Expiring>,
}
