//! Why a session could not be opened, joined or changed.

use std::io;

use super::record::Refused;
use crate::decide::label::{Ceiling, Label};
use crate::enforce::{changes, state};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(
        "cannot write to the state directory: {0}; check that its disk is writable and not full"
    )]
    Store(io::Error),
    #[error(
        "session {name} would be at {taint}, above the ceiling {ceiling}; \
         use another session, or `taintfs reset --session {name}`"
    )]
    AboveCeiling { name: String, taint: Label, ceiling: Ceiling },
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    Change(#[from] changes::Error),
}

// Not derived: as a source too, the cause would be printed twice.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Store(error)
    }
}
