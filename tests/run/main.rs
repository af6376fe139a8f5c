//! `taintfs run`, through the real binary and real namespaces.

#[path = "../common/mod.rs"]
mod common;

mod ceiling;
mod channel;
mod copy_up;
mod files;
mod host;
mod old_kernels;
mod private;
mod process;
mod redirections;
mod sessions;
mod start_up;
mod streams;
mod system;
mod terminal;
mod tools;
mod variables;
mod watchers;

use std::process::Command;

use common::{Level, Outcome, Run, Workspace, contents};

/// Reads the RESTRICTED sample into `$SECRET`, which is exported.
const TAINT: &str = "SECRET=$(cat \"$WORK/restricted/file\"); export SECRET\n";

/// The system's interpreter. Another one on `PATH` may lie in a place that raises the taint.
const PYTHON: &str = "/usr/bin/python3";

/// Runs a script that has read the RESTRICTED sample.
#[track_caller]
fn tainted(ws: &Workspace, flags: &[&str], script: &str) -> Outcome {
    ws.run(flags, &format!("{TAINT}{script}"))
}

/// A shell command that runs a Python program.
fn python(program: &str) -> String {
    format!("{PYTHON} -c '{}'", program.replace('\'', r"'\''"))
}

/// A script outside any run, standing in `work`.
fn outside(ws: &Workspace, script: &str) -> Command {
    let mut command = ws.command("sh");
    command.args(["-ec", script]).current_dir(ws.work());
    command
}

/// The secret is in no real file but its own and the session's state.
#[track_caller]
fn assert_secret_stayed_in(ws: &Workspace) {
    let secret = contents(Level::Restricted);
    let mut search = ws.command("grep");
    search.args(["-rlF", "-D", "skip", "--exclude-dir=state", "--exclude-dir=restricted"]);
    let found = search.arg(secret.trim()).arg(ws.root()).outcome();
    assert_eq!(found.stdout, "");
    assert_eq!(found.code, Some(1), "{}", found.stderr);
}
