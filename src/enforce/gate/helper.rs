//! Programs that a gate runs outside the sandbox.
//!
//! Nothing that a session could have written may decide what runs. The policy has frozen the program,
//! its script and what that imports; this file chooses the working directory and the environment.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStderr, ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::decide::monitor::gate::may_search_for_programs;
use crate::decide::policy::{Command, Policy};
use crate::os::real;
use crate::os::text::printable;

/// Read-only in a run. npx, uv, git and `python -m` all look for code from here upwards.
const WORKING_DIRECTORY: &str = "/usr";
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// The owner's variables that a helper inherits. None of them names a place to load code from.
#[rustfmt::skip]
const INHERITED_VARIABLES: &[&str] = &[
    "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
];

/// Ends the message for a helper that has failed.
pub const TO_SEE_OUTPUT: &str =
    "To see what it printed, start the session with TAINTFS_LOG=warn and read its server.log";

/// How long a helper has between being asked to end and being killed.
const KILL_DELAY: Duration = Duration::from_millis(500);
const LOGGED_BYTES: u64 = 64 << 10;

/// A command for a program of the system's, such as `secret-tool`.
pub fn system(policy: &Policy, program: impl Into<PathBuf>) -> process::Command {
    let mut command = process::Command::new(program.into());
    command.current_dir(WORKING_DIRECTORY).env_clear().env("PATH", search_path(policy));
    command.envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command
}

/// A command for a program that the policy names.
pub fn named(policy: &Policy, entry: &Command) -> io::Result<process::Command> {
    let program = entry.program.as_deref().ok_or_else(|| {
        let name = printable(&entry.name);
        io::Error::other(format!(
            "`{name}` was not found when the policy was loaded: install it or give its full path, \
             then run `taintfs reload`"
        ))
    })?;
    if let Some(hazard) = entry.hazard() {
        let name = printable(&entry.name);
        let message = format!("`{name}` was not started: {hazard}, then run `taintfs reload`");
        return Err(io::Error::other(message));
    }
    let mut command = system(policy, program);
    command.args(&entry.args);
    Ok(command)
}

/// The owner's `PATH`, less each directory that a run could write. `#!/usr/bin/env` searches it.
fn search_path(policy: &Policy) -> OsString {
    let owners = env::var_os("PATH").unwrap_or_default();
    let all = env::split_paths(&owners).chain(SYSTEM_PATH.map(PathBuf::from));
    let mut kept: Vec<_> = all.filter(|dir| is_searchable(policy, dir)).collect();
    if kept.is_empty() {
        // An empty PATH would mean the working directory.
        kept.push("/nonexistent".into());
    }
    env::join_paths(kept).unwrap_or_default()
}

/// Judges both the name and the directory that it leads to.
pub fn is_searchable(policy: &Policy, dir: &Path) -> bool {
    may_search_for_programs(policy, dir)
        && real::canonical(dir).is_ok_and(|real| may_search_for_programs(policy, &real))
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

/// A running helper, leader of its own process group.
pub struct Helper {
    child: Mutex<Child>,
    exited: OwnedFd,
}

impl Helper {
    pub fn start(command: &mut process::Command) -> io::Result<(Self, Pipes)> {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().map_err(|error| {
            let program = printable(command.get_program());
            io::Error::new(error.kind(), format!("cannot start `{program}`: {error}"))
        })?;
        let exited = pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
        match (exited, child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Ok(exited), Some(input), Some(output), Some(errors)) => {
                Ok((Self { child: Mutex::new(child), exited }, Pipes { input, output, errors }))
            }
            (exited, ..) => {
                child.kill()?;
                child.wait()?;
                Err(exited.err().map_or(io::ErrorKind::BrokenPipe.into(), io::Error::from))
            }
        }
    }

    /// Whether the helper has exited within `limit`. It is not reaped, so its pid cannot be reused.
    pub fn exits_within(&self, limit: Duration) -> bool {
        let limit = Timespec::try_from(limit).ok();
        let mut fds = [PollFd::new(&self.exited, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, limit.as_ref())) == Ok(1)
    }

    /// Waits for the helper, and leaves running what it has started.
    pub fn status(&self) -> io::Result<ExitStatus> {
        self.child.lock().wait()
    }

    /// Kills the helper and its process group, with no time to finish anything. It does not wait.
    pub fn kill(&self) {
        let child = self.child.lock();
        if rustix::process::pidfd_send_signal(&self.exited, Signal::STOP).is_ok() {
            kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
            rustix::process::pidfd_send_signal(&self.exited, Signal::KILL).ok();
        }
    }

    /// Ends the helper and its process group.
    pub fn end(&self) -> io::Result<ExitStatus> {
        let mut child = self.child.lock();
        // Once the leader has been reaped, its id may be another group's.
        if rustix::process::pidfd_send_signal(&self.exited, Signal::TERM).is_ok() {
            let group = Pid::from_child(&child);
            kill_process_group(group, Signal::TERM).ok();
            self.exits_within(KILL_DELAY);
            kill_process_group(group, Signal::KILL).ok();
            child.kill()?;
        }
        child.wait()
    }
}

/// Copies the start of a helper's diagnostics to the owner's log. No session ever sees them.
pub fn log_output(
    source: String,
    stream: impl Read + Send + 'static,
    redact: impl Fn(&str) -> String + Send + 'static,
) -> io::Result<()> {
    super::spawn("gate-log", move || log_lines(&source, stream, redact))
}

/// As [`log_output`], on this thread.
pub fn log_lines(source: &str, stream: impl Read, redact: impl Fn(&str) -> String) {
    let mut start = BufReader::new(stream).take(LOGGED_BYTES);
    let mut line = Vec::new();
    // A line cut by the limit could end in part of a secret.
    while start.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) && start.limit() > 0 {
        let text = redact(&String::from_utf8_lossy(&line));
        log::warn!("{source}: {}", printable(text.trim_end()));
        line.clear();
    }
    io::copy(&mut start.into_inner(), &mut io::sink()).ok();
}
