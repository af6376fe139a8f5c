//! Why stored state could not be used.

use std::io;
use std::path::PathBuf;

use super::name::Name;
use crate::os::text::printable;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the state directory {}: {cause}; repair it, or set TAINTFS_STATE_DIR",
        printable(.path)
    )]
    Unusable { path: PathBuf, cause: io::Error },
    #[error(
        "the taint of session {session} is unknown, because {} is damaged ({cause}); end whatever \
         ran in the session, then run `taintfs reset --session {session}`",
        printable(.path)
    )]
    Damaged { session: Name, path: PathBuf, cause: String },
}
