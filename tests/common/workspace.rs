//! A temporary world for one test.
//!
//! ```text
//! ROOT/home/          HOME
//! ROOT/state/         TAINTFS_STATE_DIR
//! ROOT/policy.yaml    TAINTFS_CONFIG: default INTERNAL, and a rule for each directory below
//! ROOT/work/{public,internal,confidential,restricted}/file
//! ROOT/mnt/N/         mount points for `--at`
//! ```

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{env, iter, thread};

use super::{Label, Level, Mount, Outcome, Run, binary, cleanup, eventually, scaled, size};

/// The name of the directory at `level`.
pub fn dir(level: Level) -> String {
    level.name().to_lowercase()
}

/// The relative path of the sample file at `level`.
pub fn file(level: Level) -> String {
    format!("{}/file", dir(level))
}

/// What the sample file at `level` holds at first.
pub fn contents(level: Level) -> String {
    format!("{level} data\n")
}

/// When dropped: ends its processes, deletes itself, and fails the test if a mount was left.
/// A test that keeps one past `TAINTFS_TEST_DEADLINE` seconds (180) fails.
pub struct Workspace {
    root: PathBuf,
    /// Opened before any mount, so it stays on the real directory.
    real: File,
    variables: Vec<(OsString, Option<OsString>)>,
    points: AtomicUsize,
    deadline: Option<Sender<()>>,
}

impl Workspace {
    pub fn new() -> Self {
        Self::with_policy("")
    }

    /// See [`Self::extend_policy`].
    pub fn with_policy(more: &str) -> Self {
        // A run relays the descriptors that it inherits, and those of whatever started the tests
        // are no part of any test.
        static CLOSE_ON_EXEC: std::sync::Once = std::sync::Once::new();
        CLOSE_ON_EXEC
            .call_once(|| std::mem::forget(taintfs::os::sys::inherited::take_descriptors()));
        let root = tempfile::Builder::new()
            .prefix("taintfs-test-")
            .tempdir()
            .unwrap()
            .keep()
            .canonicalize()
            .unwrap();
        fs::set_permissions(&root, Permissions::from_mode(0o755)).unwrap();
        for name in ["home", "work", "mnt"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let limit = scaled(Duration::from_secs(size("DEADLINE", 180) as u64));
        let ws = Self {
            real: File::open(root.join("work")).unwrap(),
            variables: Vec::new(),
            points: AtomicUsize::new(0),
            deadline: Some(cleanup::deadline(root.clone(), limit)),
            root,
        };
        for level in Level::ALL {
            ws.write(file(level), contents(level));
        }
        ws.extend_policy(more);
        ws
    }

    /// Writes the standard policy followed by `more`. The standard part ends inside `paths`, so `more` may
    /// hold rules (indented by four spaces) and then other sections.
    pub fn extend_policy(&self, more: &str) {
        let rules =
            Level::ALL.map(|level| format!("    \"$WORK/{}\": {level}\n", dir(level))).concat();
        self.write_policy(&format!("filesystem:\n  default: INTERNAL\n  paths:\n{rules}{more}\n"));
    }

    /// Replaces the whole policy. `$WORK` and `$ROOT` stand for those directories.
    pub fn write_policy(&self, text: &str) {
        let text =
            text.replace("$WORK", "$ROOT/work").replace("$ROOT", self.root.to_str().unwrap());
        fs::write(self.policy(), text).unwrap();
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.push((name.into(), Some(value.as_ref().into())));
    }

    pub fn unset_env(&mut self, name: &str) {
        self.variables.push((name.into(), None));
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn policy(&self) -> PathBuf {
        self.root.join("policy.yaml")
    }

    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    /// The usual path of something in `work`: through the filter while a mount is over it.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.work().join(relative)
    }

    /// A path to the real thing in `work`, even while a mount is over it.
    pub fn real(&self, relative: impl AsRef<Path>) -> PathBuf {
        PathBuf::from(format!("/proc/{}/fd/{}", process::id(), self.real.as_raw_fd()))
            .join(relative)
    }

    /// The real file's text.
    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.real(relative)).unwrap()).into_owned()
    }

    /// Writes the real file, making its directories. An absolute path is taken as it is.
    #[track_caller]
    pub fn write(&self, relative: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.real(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Whether the real name exists.
    pub fn exists(&self, relative: impl AsRef<Path>) -> bool {
        fs::symlink_metadata(self.real(relative)).is_ok()
    }

    /// A command that stands in `ROOT`, with no input and a small environment: `taintfs` first on `PATH`,
    /// `ROOT`, `WORK`, and the workspace's own home, state and policy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = env::var_os("PATH").unwrap();
        let path =
            iter::once(binary().parent().unwrap().to_owned()).chain(env::split_paths(&inherited));
        let kept =
            ["TAINTFS_LOG", "RUST_BACKTRACE", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "USER", "LOGNAME"];
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.envs(kept.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command
            .env("PATH", env::join_paths(path).unwrap())
            .env("LC_ALL", "C.UTF-8")
            .env("HOME", self.home());
        command.env("TAINTFS_CONFIG", self.policy()).env("TAINTFS_STATE_DIR", self.state());
        command.env(cleanup::MARKER, &self.root).env("ROOT", &self.root).env("WORK", self.work());
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub fn taintfs(&self, args: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(args);
        command
    }

    /// Runs `taintfs ARGS`, asserts success and gives standard output.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.taintfs(args).outcome().ok()
    }

    /// Runs `taintfs ARGS`, asserts failure and gives standard error.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        self.taintfs(args).outcome().fails()
    }

    /// Runs a script with `sh -e` in `ROOT`, outside any session.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        self.command("sh").args(["-ec", script]).outcome()
    }

    /// `taintfs run FLAGS -- sh -ec SCRIPT`, standing in `work`.
    pub fn run_command(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.taintfs(&["run"]);
        command.args(flags).args(["--", "sh", "-ec", script]).current_dir(self.work());
        command
    }

    #[track_caller]
    pub fn run(&self, flags: &[&str], script: &str) -> Outcome {
        self.run_command(flags, script).outcome()
    }

    /// Mounts `work` beside itself, with `--at`.
    #[track_caller]
    pub fn mount(&self, session: &str) -> Mount<'_> {
        self.mount_with(session, &[])
    }

    #[track_caller]
    pub fn mount_with(&self, session: &str, flags: &[&str]) -> Mount<'_> {
        let point = self.mount_point();
        self.taintfs(&["mount", "--session", session])
            .args(flags)
            .arg(self.work())
            .arg("--at")
            .arg(&point)
            .outcome()
            .ok();
        Mount { ws: self, session: session.into(), point }
    }

    /// Mounts over `work`.
    #[track_caller]
    pub fn mount_over(&self, session: &str) -> Mount<'_> {
        self.taintfs(&["mount", "--session", session]).arg(self.work()).outcome().ok();
        Mount { ws: self, session: session.into(), point: self.work() }
    }

    /// A new, empty directory outside `work`.
    pub fn mount_point(&self) -> PathBuf {
        let point = self.root.join(format!("mnt/{}", self.points.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir(&point).unwrap();
        point
    }

    #[track_caller]
    pub fn status(&self, session: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&["status", "--session", session, "--json"])).unwrap()
    }

    #[track_caller]
    pub fn taint(&self, session: &str) -> Level {
        self.status(session)["taint"].as_str().unwrap().parse().unwrap()
    }

    /// The taint with its compartments.
    #[track_caller]
    pub fn label(&self, session: &str) -> Label {
        let status = self.status(session);
        let [level, compartments] = ["taint", "compartments"].map(|field| status[field].clone());
        serde_json::from_value(serde_json::json!({"level": level, "compartments": compartments}))
            .unwrap()
    }

    #[track_caller]
    pub fn reset(&self, session: &str) {
        self.ok(&["reset", "--session", session]);
    }

    /// The process id of the session's server, if it has one.
    pub fn server(&self, session: &str) -> Option<u32> {
        let status = self.taintfs(&["status", "--session", session, "--json"]).outcome();
        let status: serde_json::Value = serde_json::from_str(&status.stdout).ok()?;
        status["pid"].as_u64()?.try_into().ok()
    }

    /// Waits until no server holds the session, not even one that is tidying up.
    #[track_caller]
    pub fn await_server_exit(&self, session: &str) {
        let dir = fs::File::open(self.state().join("sessions").join(session)).unwrap();
        eventually("the server exits", || dir.try_lock_shared().is_ok());
        dir.unlock().unwrap();
    }

    /// Kills the session's server with `SIGKILL` and waits until it is gone.
    #[track_caller]
    pub fn kill_server(&self, session: &str) {
        let mut server = None;
        eventually("the session has a server", || {
            server = self.server(session);
            server.is_some()
        });
        let pid = server.unwrap();
        cleanup::kill(pid);
        eventually("the server ends", || !cleanup::is_alive(pid));
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let left = cleanup::mounts_below(&self.root);
        cleanup::end_processes(&self.root);
        left.iter().rev().for_each(|point| cleanup::detach(point));
        // Deleting a large tree is slow, but cannot hang.
        drop(self.deadline.take());
        if cleanup::mounts_below(&self.root).is_empty() && fs::remove_dir_all(&self.root).is_err() {
            let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root).output();
            let _ = fs::remove_dir_all(&self.root);
        }
        assert!(thread::panicking() || left.is_empty(), "the test left mounts behind: {left:?}");
    }
}
