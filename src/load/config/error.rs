//! Why a policy did not load.

use std::fmt::Display;
use std::io;
use std::path::Path;

use super::yaml::Fault;
use crate::os::text::printable;

/// One printable line: the file, then the line and key where there are any, then what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn new(message: &str) -> Self {
        Self(message.to_owned())
    }

    pub(super) fn at(path: &Path, message: impl Display) -> Self {
        Self(format!("{}: {message}", printable(path)))
    }

    pub(super) fn in_file(path: &Path, fault: Fault) -> Self {
        Self(format!("{}:{}: {}", printable(path), fault.line, fault.message))
    }

    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        let cure = match error.kind() {
            io::ErrorKind::NotFound => "; correct the path, or write one with `taintfs init`",
            io::ErrorKind::InvalidData => "; save it as UTF-8",
            _ => "",
        };
        Self::at(path, format!("cannot read the policy: {error}{cure}"))
    }
}
