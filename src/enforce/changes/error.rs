//! Why a change was not applied or discarded.

use std::io;
use std::path::{Path, PathBuf};

use crate::os::text::printable;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", printable(.path))]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("the session has no change there")]
    Unchanged,
    #[error(
        "this change has not been shown in full; review it with `taintfs diff --all PATH` first"
    )]
    NotShown,
    #[error("the session's version has changed since `taintfs diff` showed it; review it again")]
    SessionsChanged,
    #[error("your version has changed since `taintfs diff` showed it; review it again")]
    OwnersChanged,
    #[error("the session has removed or replaced this as a whole; name it instead of a path in it")]
    Whole,
    #[error("only files, directories and symlinks can be applied")]
    Special,
    #[error("{0}")]
    Io(io::Error),
}

impl Problem {
    pub fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}

/// Says which path a failed system call was about.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| Problem::Io(error.into()).at(path))
    }
}
