//! Why a transfer or a signature failed, in words that a session may read.

use std::io;

use crate::enforce::gate::{Refusal, helper};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    // The command line puts the program's name in front.
    #[error("{}", .0.to_string().trim_start_matches("taintfs "))]
    Refused(Refusal),
    #[error("{what} failed outside the run: {cause}. {advice}", advice = helper::TO_SEE_OUTPUT)]
    Outside { what: String, cause: &'static str },
    #[error("{0}")]
    Other(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// With `#[from]` the refusal would be the error's source too, and be printed twice.
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What the programs print, and what a session is told in its place.
#[rustfmt::skip]
const CAUSES: [(&[&str], &str); 9] = [
    (&["host key verification failed"], "ssh does not know the host's key; the owner can connect once to accept it"),
    (&["permission denied (", "too many authentication failures"], "the host accepted none of the owner's keys; the owner can load one with ssh-add"),
    (&["could not read username", "could not read password", "unable to get password"], "the owner's credential helper has no login for it, and taintfs never prompts"),
    (&["authentication failed", "error: 401"], "the host did not accept the owner's login"),
    (&["error: 403", "permission to", "not allowed", "access denied"], "the host does not give the owner that access"),
    (&["passphrase", "pinentry", "agent refused", "in agent", "agent socket"], "the key is locked or not in the owner's agent, and taintfs never prompts; the owner can unlock it"),
    (&["no secret key", "no private key", "couldn't load public key"], "the owner's key was not found"),
    (&["certificate"], "the host's certificate is not trusted"),
    (&["could not resolve", "connection refused", "timed out", "failed to connect", "unreachable"], "the host cannot be reached"),
];
const NO_REPOSITORY: [&str; 2] = ["not found", "does not appear to be a git repository"];

impl Error {
    /// A program's own words may hold a token or a login, so only fixed ones are passed on.
    pub(super) fn outside(what: String, diagnostics: &str) -> Self {
        let said = diagnostics.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        let cause = match CAUSES.iter().find(|(signs, _)| has(signs)) {
            Some((_, cause)) => cause,
            None if said.contains("repository") && has(&NO_REPOSITORY) => {
                "the host has no such repository, or hides it from the owner"
            }
            None => "the program ended with an error",
        };
        Self::Outside { what, cause }
    }
}
