//! The text of package managers' settings: what it names, and the versions of it that a run is shown.

mod authority;
mod format;
mod shown;
mod strip;
mod url;
mod xml;

pub(super) use format::Repository;
pub use shown::{addresses, for_plain_run, without_credentials};
pub(super) use strip::holds_credential;
