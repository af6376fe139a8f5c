//! Session names, which become file names, socket names and mount options.

use std::str::FromStr;
use std::{fmt, io};

const MAX_LENGTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "a session name is 1 to {MAX_LENGTH} ASCII letters, digits, '.', '_' or '-', and starts with a \
     letter or digit"
)]
pub struct BadName;

impl Name {
    /// A name for a run that was given none.
    pub fn fresh() -> io::Result<Self> {
        Ok(Self(format!("run-{}", random_id()?)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Name {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let valid = text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        valid.then(|| Self(text.to_owned())).ok_or(BadName)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Twelve random hexadecimal digits.
pub fn random_id() -> io::Result<String> {
    let mut bytes = [0; 6];
    io::Read::read_exact(&mut std::fs::File::open("/dev/urandom")?, &mut bytes)?;
    Ok(hex::encode(bytes))
}
