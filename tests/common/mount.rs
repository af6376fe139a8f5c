//! One live mount of a workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Level, Outcome, Run, Workspace, contents, file, mounts_below, within};

/// Unmounts when dropped. Close its files first: a mount that stays busy fails the test.
pub struct Mount<'w> {
    pub ws: &'w Workspace,
    pub session: String,
    pub point: PathBuf,
}

impl Mount<'_> {
    /// A path through the mount.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.point.join(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    #[track_caller]
    pub fn write(&self, relative: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(relative), bytes).unwrap();
    }

    /// Runs a script with `sh -e` at the top of the mount.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        // The shell changes directory itself, so that spawning never waits for the mount.
        self.ws
            .command("sh")
            .args(["-ec", &format!("cd \"$0\"\n{script}")])
            .arg(&self.point)
            .outcome()
    }

    #[track_caller]
    pub fn taint(&self) -> Level {
        self.ws.taint(&self.session)
    }

    /// Reads the sample file at `level`.
    #[track_caller]
    pub fn raise(&self, level: Level) {
        assert_eq!(self.read(file(level)), contents(level));
    }

    #[track_caller]
    pub fn reset(&self) {
        self.ws.reset(&self.session);
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        // A child that another test is starting holds copies of our descriptors for a moment.
        within(Duration::from_secs(5), || {
            !mounts_below(&self.point).contains(&self.point)
                || self.ws.taintfs(&["unmount"]).arg(&self.point).outcome().succeeded()
        });
    }
}
