//! A rule as a person reads it: what was written, and where.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::decide::level::Level;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The path or pattern as written. `None` for the default.
    pub key: Option<Box<str>>,
    pub level: Level,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// Nothing to point at: a default that the policy leaves out, or a policy built in code.
    Unstated,
    /// A line of a policy file, whose name is printable. `index` counts within the mapping or list.
    Line { file: Arc<str>, line: usize, index: usize },
    /// One of the credential rules that hold until the owner says otherwise, or the default level where
    /// there is no policy file.
    BuiltIn,
    /// taintfs adds the rule itself, for this printable reason.
    Implied(Arc<str>),
}

impl Origin {
    /// Whether the rule is the owner's, and not one that taintfs adds.
    pub fn is_stated(&self) -> bool {
        matches!(self, Self::Unstated | Self::Line { .. })
    }
}

impl Rule {
    pub fn new(key: &str, level: Level, origin: Origin) -> Self {
        Self { key: Some(key.into()), level, origin }
    }

    /// Whether it is a `**/NAME` rule.
    pub fn is_for_name(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.starts_with("**/"))
    }
}

/// The rule with the higher level; `first` on a tie.
pub(super) fn higher<'p>(first: Option<&'p Rule>, second: Option<&'p Rule>) -> Option<&'p Rule> {
    let level = |rule: Option<&Rule>| rule.map(|rule| rule.level);
    if level(second) > level(first) { second } else { first }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "\"{}\"", crate::os::text::printable(&**key))?,
            None => f.write_str("default")?,
        }
        write!(f, ": {}{}", self.level, self.origin)
    }
}

/// A suffix for a rule's text: empty, or a space and the origin in parentheses.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstated => Ok(()),
            Self::Line { file, line, .. } => write!(f, " ({file}:{line})"),
            Self::BuiltIn => f.write_str(" (built-in policy)"),
            Self::Implied(reason) => write!(f, " ({reason})"),
        }
    }
}
