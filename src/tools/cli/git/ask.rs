//! Whom git's helpers ask: the session's server, and git itself.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context as _, Result};

use crate::enforce::sandbox::GIT_PROGRAMS;
use crate::serve::control::{Client, Git, GitAsk, Request};

/// A connection to the server, and the request to make on it.
pub fn server(ask: GitAsk) -> Result<(Client, Request)> {
    let client = Client::inside_run()?.context("this program is for git in a run")?;
    let cwd = env::current_dir().unwrap_or_default().into();
    Ok((client, Request::Git(Box::new(Git { cwd, ask }))))
}

/// The command that git's configuration in the run gives for the keys that `pattern` matches, apart
/// from taintfs's own.
pub fn configured(pattern: &str) -> Option<OsString> {
    let mut git = Command::new("git");
    git.args(["config", "--null", "--get-regexp", pattern]);
    let printed = git.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?.stdout;
    let entries = printed.split(|&byte| byte == 0);
    let mut values = entries.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\n').nth(1));
    let value = values.rfind(|value| !value.starts_with(GIT_PROGRAMS.as_bytes()))?;
    Some(OsStr::from_bytes(value).to_owned())
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
