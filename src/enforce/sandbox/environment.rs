//! The few variables that differ inside a run.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::Places;
use super::tree::{BIN, HISTORY, PROVIDED_BIN};

/// Reading the owner's history would raise the taint, and writing it would be refused.
const HISTORIES: [(&str, &str); 8] = [
    ("HISTFILE", "shell"),
    ("LESSHISTFILE", "less"),
    ("MYSQL_HISTFILE", "mysql"),
    ("NODE_REPL_HISTORY", "node"),
    ("PSQL_HISTORY", "psql"),
    ("PYTHON_HISTORY", "python"),
    ("REDISCLI_HISTFILE", "redis"),
    ("SQLITE_HISTORY", "sqlite"),
];

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What to set on top of the caller's environment.
pub fn variables(places: &Places, has_provided_files: bool) -> Vec<(OsString, OsString)> {
    let history = |(name, file): (&str, _)| (name.into(), Path::new(HISTORY).join(file).into());
    let mut variables = Vec::from(HISTORIES.map(history));

    let mut path = OsString::from(format!("{BIN}:"));
    if has_provided_files {
        path.push(format!("{PROVIDED_BIN}:"));
    }
    path.push(env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into()));
    variables.push(("PATH".into(), path));

    // Temporary files must be writable at any taint, which the caller's own directory may not be.
    if places.governs("/tmp") {
        variables.push(("TMPDIR".into(), "/var/tmp".into()));
    } else if env::var_os("TMPDIR").is_some() {
        variables.push(("TMPDIR".into(), "/tmp".into()));
    }
    variables
}
