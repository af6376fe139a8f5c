//! The rules for moving a directory with all that is in it, and for telling which moves raise a level.
//!
//! `kind_below` says what is at a path below the directory that moves, if anything is.

use std::path::Path;

use super::Monitor;
use super::object::{Kind, Place};
use super::verdict::Verdict;
use crate::decide::policy::Guard;

impl Monitor<'_> {
    /// Judges the rename of an entry, and of each entry below it at which the policy changes. Every
    /// other one takes its level from one of those.
    pub fn rename_tree(
        &self,
        from: Place,
        to: Place,
        kind: Kind,
        kind_below: impl Fn(&Path) -> Option<Kind>,
    ) -> Verdict {
        self.rename(from, to, kind)?;
        if kind != Kind::Directory || from.upper {
            return Ok(());
        }
        self.boundaries(from.path, to.path).iter().try_for_each(|below| {
            let (old, new) = (from.path.join(below), to.path.join(below));
            kind_below(below)
                .map_or(Ok(()), |kind| self.rename(Place::real(&old), Place::real(&new), kind))
        })
    }

    /// Whether the entry, or anything below it, would end at a higher level where others can see it.
    pub fn moves_up(
        &self,
        from: Place,
        to: &Path,
        kind_below: impl Fn(&Path) -> Option<Kind>,
    ) -> bool {
        let rises = |from: &Path, to: &Path, is_dir| {
            let label = |path| self.policy.classify_entry(path, is_dir).label();
            !label(to).flows_to(label(from))
        };
        let rises_below = |below: &Path| {
            rises(&from.path.join(below), &to.join(below), false) && kind_below(below).is_some()
        };
        let holds_one_that_rises = || {
            rises(from.path, to, true)
                || self.boundaries(from.path, to).iter().any(|below| rises_below(below))
        };
        !from.upper && (rises(from.path, to, false) || (from.is_dir && holds_one_that_rises()))
    }

    /// Whether anything that moves between the two paths may change its level, whatever it is.
    pub fn may_change_level(&self, one: &Path, other: &Path) -> bool {
        [false, true].into_iter().any(|is_dir| {
            let [one, other] = [one, other].map(|path| self.policy.classify_entry(path, is_dir));
            one.label() != other.label() || one.on_rule_path || other.on_rule_path
        })
    }

    /// Whether whoever may list this directory may also look up each of its entries.
    pub fn listing_covers_lookups(&self, dir: &Path) -> bool {
        self.policy.classify(dir).guard == Guard::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::level::Level::{Internal, Public, Restricted};
    use crate::decide::monitor::Subject;
    use crate::decide::policy::Policy;

    #[test]
    fn a_directory_moves_with_each_entry_that_a_rule_names_and_that_exists() {
        let policy = Policy::builder(Internal, "/h")
            .rule("/w/a/vault", Restricted)
            .rule("/w/p", Public)
            .rule("/w/r", Restricted)
            .build();
        let monitor = Monitor::new(&policy, Subject::new(Public, Restricted));
        // Whether it is allowed, moves something up, and may change a level.
        for (from, to, has_vault, expected) in [
            ("/w/x", "/w/y", true, (true, false, false)),
            ("/w/x", "/w/r/x", false, (true, true, true)),
            ("/w/x", "/w/p/x", false, (false, false, true)),
            ("/w/a", "/w/y", true, (false, false, true)),
            ("/w/a", "/w/y", false, (true, false, true)),
            ("/w/x", "/w/a", true, (true, true, true)),
            ("/w/x", "/w/a", false, (true, false, true)),
        ] {
            let (from, to) = (Place::dir(Path::new(from)), Place::real(Path::new(to)));
            let below =
                |path: &Path| (has_vault && path == Path::new("vault")).then_some(Kind::Other);
            let allowed = monitor.rename_tree(from, to, Kind::Directory, below).is_ok();
            let outcome = (
                allowed,
                monitor.moves_up(from, to.path, below),
                monitor.may_change_level(from.path, to.path),
            );
            assert_eq!(outcome, expected, "{from:?} to {to:?}");
        }
    }
}
