//! Files that have names at two labels.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::scan::Entry;
use super::{Finding, Kind, shown};
use crate::decide::label::Label;
use crate::decide::policy::Policy;

type Name = (Label, PathBuf);

/// The lowest and the highest name of each file that has several, by device and inode number.
#[derive(Default)]
pub(super) struct Links(foldhash::HashMap<(u64, u64), (Name, Name)>);

impl Links {
    pub fn see(&mut self, entry: &Entry<'_>) {
        if entry.metadata.is_dir() || entry.metadata.nlink() < 2 {
            return;
        }
        let name = || (entry.class.label(), entry.path.to_owned());
        let file = (entry.metadata.dev(), entry.metadata.ino());
        let (lowest, highest) = self.0.entry(file).or_insert_with(|| (name(), name()));
        let label = entry.class.label();
        if label != lowest.0 && label.flows_to(lowest.0) {
            *lowest = name();
        } else if !label.flows_to(highest.0) {
            *highest = name();
        }
    }

    pub fn findings(self, policy: &Policy) -> impl Iterator<Item = Finding> {
        let across = self.0.into_values().filter(|(lowest, highest)| lowest.0 != highest.0);
        across.map(|((low, lowest), (high, highest))| {
            let detail =
                format!("{low}, but also named {}, which is {high}", shown(policy, &highest));
            Finding::new(Kind::HardLink, shown(policy, &lowest), detail)
        })
    }
}
