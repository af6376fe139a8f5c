//! Finding git's own programs, which ours come before on `PATH`.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result};

use crate::enforce::sandbox::GIT_PROGRAMS;

/// Becomes the program `name`. Returns only on failure.
pub fn exec(name: &str, args: &[OsString]) -> Result<ExitCode> {
    let program = (name == "git").then(parent_git).flatten().or_else(|| on_path(name));
    let program = program.with_context(|| format!("git's own {name} is not on PATH"))?;
    Err(Command::new(program).args(args).exec()).with_context(|| format!("cannot start {name}"))
}

/// Git starts `git` for parts of its work, with options that only its own version is sure to know.
/// `GIT_EXEC_PATH` is that of one installation, and the run may be using another.
fn parent_git() -> Option<PathBuf> {
    fs::read_link(format!("/proc/{}/exe", parent_id())).ok().filter(|exe| exe.ends_with("git"))
}

fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let others = env::split_paths(&path).filter(|dir| dir != Path::new(GIT_PROGRAMS));
    others.map(|dir| dir.join(name)).find(|program| program.is_file())
}
