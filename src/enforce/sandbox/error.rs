//! Why a confinement could not be set up, and what cures it.

use std::fmt::Display;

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

    pub(super) fn has_cure(&self) -> bool {
        self.0.contains('\n')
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
