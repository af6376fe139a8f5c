//! Entries for the policy, with what the owner must know before saying yes.

use std::fmt;
use std::path::PathBuf;

use crate::load::config::Entry;

/// Its text is printable.
#[derive(Debug)]
pub struct Proposal {
    /// Those of one section stand together.
    pub entries: Vec<Entry>,
    /// What sessions can do once the entries are in force.
    pub opens: String,
    pub warnings: Vec<String>,
    /// The real path that the entry must cover, where it names one.
    pub place: Option<PathBuf>,
}

impl Proposal {
    pub(super) fn new(entry: Entry, opens: impl Into<String>) -> Self {
        Self { entries: vec![entry], opens: opens.into(), warnings: Vec::new(), place: None }
    }

    #[must_use]
    pub fn warn(mut self, warning: Option<String>) -> Self {
        self.warnings.extend(warning);
        self
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut above = ["", ""];
        for entry in &self.entries {
            for (depth, key) in entry.section.iter().enumerate() {
                if entry.section.get(..=depth) != above.get(..=depth) {
                    writeln!(f, "{}{key}:", "  ".repeat(depth + 1))?;
                }
            }
            writeln!(f, "      {entry}")?;
            above = entry.section;
        }
        writeln!(f, "\n{}", self.opens)?;
        for Entry { key, .. } in &self.entries {
            if !key.is_ascii() {
                let spelled = key.escape_default();
                writeln!(f, "Take care: the name has letters that can pass for others: {spelled}")?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Take care: {warning}"))
    }
}
