//! Telling the owner when git has taken a session's version of a file that has a placeholder.

use std::io;
use std::time::SystemTime;

use super::core::Session;
use crate::enforce::changes::{Change, Layers, Listing, Scope, scan};
use crate::load::history::Index;

impl Session {
    /// The placeholders that the session has filled and that are in an index which changed after
    /// `since`. The owner's files are as they were, so git now finds them modified.
    pub fn staged_placeholders(&self, since: SystemTime) -> io::Result<Listing> {
        let policy = self.policy();
        let Some(project) = policy.project() else { return Ok(Listing::default()) };
        let layers = Layers::open(&self.dir)?;
        let is_staged = |change: &Change| {
            let index = Index::of(&change.path, policy.home());
            let index = index.filter(|index| index.changed().is_some_and(|time| time >= since))?;
            let staged = index.files_at(&change.path).ok()?.pop()?;
            let own = layers.sessions_version(&change.path).ok()??;
            let mut contents = Vec::new();
            (own.size == staged.contents.len() as u64).then(|| own.copy_to(&mut contents))?.ok()?;
            if contents == staged.contents {
                // It is what would be made afresh, so it can follow the owner's commits again.
                let _ = own.mark_untouched(&change.path);
            }
            Some(contents == staged.contents)
        };
        let mut changes = scan(&layers, Scope::held(&project.places))?;
        changes.retain(|change| change.is_placeholder(&policy) && is_staged(change) == Some(true));
        Ok(Listing::of(&changes))
    }
}
