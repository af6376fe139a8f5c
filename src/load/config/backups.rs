//! Finds the backups of credentials that lie where a run cannot hide them.

use std::path::PathBuf;

use super::Loader;
use crate::decide::monitor::{Place, can_hide_beside, editors_backups, is_backup_of, stores};
use crate::decide::policy::{Origin, Policy, Rule};
use crate::os::real;
use crate::os::text::printable;

impl Loader<'_> {
    /// Gives each its store's level, and so the ones that an editor may yet make. Call it once the
    /// stores and the private places are in.
    pub(super) fn classify_backups(&mut self) {
        let policy = self.builder.policy();
        let mut raised = Vec::new();
        for store in stores(policy).filter(|store| !can_hide_beside(policy, store.path)) {
            let level = policy.classify(store.path).level;
            let may_be_edited = !store.is_dir && real::open(store.path).is_ok();
            let foreseen = may_be_edited.then(|| editors_backups(store.path)).into_iter().flatten();
            let lower = backups_of(policy, store).chain(foreseen);
            let lower = lower.filter(|path| policy.classify(path).level < level);
            raised.extend(lower.map(|path| (path, level)));
        }
        for (path, level) in raised {
            let rule = Rule::new(&printable(&path), level, Origin::BuiltIn);
            self.builder.add_built_in_rule(&path.into(), rule);
        }
    }
}

/// The backups that are beside a store now.
pub(super) fn backups_of(policy: &Policy, store: Place) -> impl Iterator<Item = PathBuf> {
    let listing = store.path.parent().and_then(|dir| real::list(dir).ok());
    listing.into_iter().flatten().flatten().filter_map(move |(path, kind)| {
        let place = Place { is_dir: kind.is_dir(), ..Place::real(&path) };
        is_backup_of(policy, place, store).then_some(path)
    })
}
