//! Why a confinement could not be set up, and what cures it.

use std::fmt::Display;
use std::fs;

use serde::{Deserialize, Serialize};

/// The step that failed and its cause. It is text because it travels between processes.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }

    pub(super) fn cure(self, cure: &str) -> Self {
        Self(format!("{self}\n{cure}"))
    }
}

pub(super) trait Step<T> {
    /// Names what was being done: `cannot {what}: {cause}`.
    fn step(self, what: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<std::io::Error>> Step<T> for Result<T, E> {
    fn step(self, what: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error(format!("cannot {what}: {}", cause.into())))
    }
}

/// The setting of this machine that keeps ordinary users from using user namespaces, with its cure.
pub fn namespace_obstacle() -> Option<&'static str> {
    const OBSTACLES: [(&str, &str, &str); 3] = [
        (
            "user/max_user_namespaces",
            "0",
            "User namespaces are switched off. Switch them on with \
             `sudo sysctl user.max_user_namespaces=15000`.",
        ),
        (
            "kernel/unprivileged_userns_clone",
            "0",
            "Only root may make user namespaces. Allow them with \
             `sudo sysctl kernel.unprivileged_userns_clone=1`.",
        ),
        (
            "kernel/apparmor_restrict_unprivileged_userns",
            "1",
            "AppArmor allows user namespaces only to programs with a profile. Install taintfs's: \
             `taintfs doctor` prints the commands.",
        ),
    ];
    OBSTACLES.into_iter().find_map(|(setting, blocking, cure)| {
        let value = fs::read_to_string(format!("/proc/sys/{setting}")).ok()?;
        (value.trim() == blocking).then_some(cure)
    })
}
