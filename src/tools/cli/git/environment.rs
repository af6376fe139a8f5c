//! The variables that lead a run's git to the gate. None of them changes a URL.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::enforce::sandbox::GIT_PROGRAMS;
use crate::os::real;

/// Holds the owner's `GIT_SSH_COMMAND`, for remotes that are not the gate's.
pub const OWNERS_SSH_COMMAND: &str = "TAINTFS_GIT_SSH_COMMAND";

pub fn environment() -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    let mut set = |name: &str, value: OsString| variables.push((name.into(), value));

    if let Some(command) = env::var_os("GIT_SSH_COMMAND") {
        set(OWNERS_SSH_COMMAND, command);
    }
    set("GIT_SSH_COMMAND", format!("{GIT_PROGRAMS}/taintfs-ssh").into());
    set("GIT_SSH_VARIANT", "ssh".into());

    // Git puts this value in front of `PATH`, where it is two directories, so ours has the first word on
    // HTTP. Git's scripts use it as one path, and `GIT_PROGRAMS:` is a symlink to `/` for them.
    if let Some(real) = exec_path() {
        let mut both = OsString::from(format!("{GIT_PROGRAMS}:"));
        both.push(real);
        set("GIT_EXEC_PATH", both);
    }

    // This is what `git -c` sets. `GIT_CONFIG_COUNT` would not do: agents keep variables with `KEY` in
    // their names from the commands that they run, and every git would then fail.
    let mut settings = env::var_os("GIT_CONFIG_PARAMETERS").unwrap_or_default();
    for (key, name) in [
        ("gpg.program", "taintfs-gpg"),
        ("gpg.ssh.program", "taintfs-ssh-keygen"),
        ("gpg.x509.program", "taintfs-gpgsm"),
        ("gpg.ssh.defaultKeyCommand", "taintfs-default-key"),
    ] {
        let space = if settings.is_empty() { "" } else { " " };
        settings.push(format!("{space}'{key}={GIT_PROGRAMS}/{name}'"));
    }
    set("GIT_CONFIG_PARAMETERS", settings);
    variables
}

/// What `git --exec-path` would print. It is not asked, since a session may have written that `git`.
fn exec_path() -> Option<PathBuf> {
    let beside = |dir: PathBuf| {
        let git = real::canonical(&dir.join("git")).ok()?;
        let prefix = git.parent()?.parent()?;
        let places = ["libexec/git-core", "lib/git-core", "libexec/git", "lib/git"];
        let mut places = places.into_iter().map(|place| prefix.join(place));
        places.find(|place| real::open(&place.join("git-remote-http")).is_ok())
    };
    let chosen = env::var_os("GIT_EXEC_PATH").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin".into());
    chosen.or_else(|| env::split_paths(&path).filter(|dir| dir.is_absolute()).find_map(beside))
}
