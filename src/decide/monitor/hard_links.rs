//! The rules for a file that has several names, or has lost the one that it was opened by.

use std::path::{Path, PathBuf};

use super::object::{Kind, Place};
use super::verdict::{Objection, Reason, Verdict};
use super::{DRAFT, Monitor};
use crate::decide::label::Label;
use crate::decide::policy::Zone;

/// All that is known of where a file's bytes can be seen.
#[derive(Clone, Copy, Debug)]
pub struct Links<'a> {
    /// The name that the request came through, or that the descriptor was opened by.
    pub place: Place<'a>,
    /// If that name has been removed, where the file was last seen.
    pub last_seen: Option<&'a Path>,
    pub others: &'a [PathBuf],
    /// It has, or may have had, more names than these.
    pub incomplete: bool,
}

impl<'a> Links<'a> {
    fn other_places(self) -> impl Iterator<Item = Place<'a>> {
        self.others.iter().map(move |path| Place { path, ..self.place })
    }

    pub fn places(self) -> impl Iterator<Item = Place<'a>> {
        std::iter::once(self.place).chain(self.other_places())
    }
}

impl Monitor<'_> {
    /// A file reads at the highest of its known names. One that has lost its own may have been filled
    /// through any other, so then they must all be known.
    pub fn read_file(&self, links: Links) -> Verdict {
        links.places().try_for_each(|place| self.read(place))?;
        let Some(last_seen) = links.last_seen else { return Ok(()) };
        self.read(Place { path: last_seen, ..links.place })?;
        if links.incomplete { self.read_unknown_name(links.place) } else { Ok(()) }
    }

    /// A symlink's target never changes, so its other names matter only once its own is gone.
    pub fn read_symlink(&self, links: Links) -> Verdict {
        if links.last_seen.is_some() { self.read_file(links) } else { self.read_link(links.place) }
    }

    /// A change in place shows through every name.
    pub fn write_file(&self, links: Links) -> Verdict {
        links.places().try_for_each(|place| self.write(place))?;
        if links.incomplete { self.write_unknown_name(links.place) } else { Ok(()) }
    }

    /// Gives a file one more name. `nameless` says that it has none now.
    pub fn link_file(&self, links: Links, to: Place, kind: Kind, nameless: bool) -> Verdict {
        let link = |from| self.link(from, to, kind, nameless);
        if links.last_seen.is_none() || nameless {
            return link(links.place);
        }
        // The name that it was opened by is gone, and says nothing of what it holds now.
        links.places().try_for_each(link)?;
        if links.incomplete { self.link_unknown_name(links.place) } else { Ok(()) }
    }

    /// A private copy reads its original, unless it is about to be emptied.
    pub fn copy_up(&self, original: Links, contents: bool) -> Verdict {
        self.write(Place { upper: true, ..original.place })?;
        if contents { self.read_file(original) } else { Ok(()) }
    }

    /// Whether a search for a file's other names may look in this directory. A refusal shows the name
    /// that caused it, so that name must be one that the session could list.
    pub fn may_search(&self, dir: &Path) -> bool {
        !matches!(self.read(Place::dir(dir)), Err(Objection::Deny(..)))
    }

    /// Whether this is a name in a cache, through which no change may show.
    pub fn is_protected_cache_entry(&self, path: &Path) -> bool {
        self.policy.classify(path).zone == Zone::Private && self.write(Place::real(path)).is_err()
    }

    /// Installers such as uv and pnpm link a project's files to their cache. Where that forbids a change
    /// in place, the project's name gets a copy of its own, as it would from an editor.
    pub fn must_unshare(&self, links: Links) -> bool {
        links.last_seen.is_none()
            && links.others.iter().any(|path| self.is_protected_cache_entry(path))
            && !matches!(self.unshare(links), Err(Objection::Deny(..)))
    }

    /// pnpm and its like link an empty file of their own into their store, and choose another store if
    /// that fails. No link can join the real tree to a private place, so that one is answered with a
    /// new empty file there. Links to files with contents still fail, and such tools then copy.
    pub fn is_link_trial(&self, from: Place, to: Place, size: u64, is_sessions_work: bool) -> bool {
        size == 0
            && is_sessions_work
            && !self.writes_to_upper(from)
            && self.writes_to_upper(to)
            && self.policy.classify(to.path).zone == Zone::Private
    }

    /// Replaces a name with a copy of its file. The copy has a draft's name for a moment.
    pub fn unshare(&self, links: Links) -> Verdict {
        let Links { place, .. } = links;
        self.write(place)?;
        self.remove(place)?;
        self.create(place, Kind::Other)?;
        let (own, draft) = (self.object(place), place.path.with_file_name(DRAFT));
        own.refuse_if(
            !own.class.label().flows_to(self.policy.classify(&draft).label()),
            Reason::MovesDown,
        )?;
        self.links_copies(&own)?;
        // The bytes stay at this name's level, so only a higher name makes the copy a read.
        let is_higher =
            |other: &Place| !self.object(*other).class.label().flows_to(own.class.label());
        links.other_places().filter(is_higher).try_for_each(|other| self.read(other))
    }

    /// Whether a raise to `taint`, or with none a new policy, could forbid writes to an open file.
    /// One with other links may have a lower name.
    pub fn may_lose_write_access(
        &self,
        place: Place,
        link_count: u32,
        taint: Option<Label>,
    ) -> bool {
        let is_lower = taint.is_none_or(|taint| !taint.flows_to(self.object(place).class.label()));
        !place.upper && (is_lower || link_count > 1)
    }
}

#[cfg(test)]
mod tests {
    use crate::decide::level::Level::{self, Confidential, Internal, Public, Restricted};

    use super::*;
    use crate::decide::monitor::Subject;
    use crate::decide::policy::{Area, Guard, Policy};

    /// The level that it raises to, or the reason for a refusal.
    type Outcome = Result<Option<Level>, Reason>;

    fn judge(taint: Level, names: &str, question: impl Fn(&Monitor, Links) -> Verdict) -> Outcome {
        let policy = Policy::builder(Internal, "/h")
            .rule("/p", Public)
            .rule("/c", Confidential)
            .rule("/r", Restricted)
            .rule("**/.env", Restricted)
            .area("/h/.cache", Area::Private)
            .build();
        let monitor = Monitor::new(&policy, Subject::new(taint, Restricted));
        // The first name is the file's own, with `-` if it is gone. A `?` stands for names not found.
        let mut words = names.split(' ');
        let own = words.next().unwrap();
        let path = Path::new(own.trim_start_matches('-'));
        let others: Vec<_> = words.filter(|word| *word != "?").map(PathBuf::from).collect();
        let last_seen = own.starts_with('-').then_some(path);
        let links = Links {
            place: Place::real(path),
            last_seen,
            others: &others,
            incomplete: names.ends_with('?'),
        };
        match question(&monitor, links) {
            Ok(()) => Ok(None),
            Err(Objection::Raise(cause)) => Ok(Some(cause.label.level)),
            Err(Objection::Deny(reason, _)) => Err(reason),
            Err(Objection::Unread(_)) => panic!("there is no repository"),
        }
    }

    #[test]
    fn a_read_counts_every_known_name_and_unknown_ones_once_its_own_is_gone() {
        for (names, file, symlink) in [
            ("/p/a /p/b", None, None),
            ("/p/a /c/b", Some(Confidential), None),
            ("/p/a ?", None, None),
            ("-/p/a /c/b", Some(Confidential), Some(Confidential)),
            ("-/p/a ?", Some(Restricted), Some(Restricted)),
        ] {
            assert_eq!(
                judge(Public, names, |monitor, links| monitor.read_file(links)),
                Ok(file),
                "{names}"
            );
            assert_eq!(
                judge(Public, names, |monitor, links| monitor.read_symlink(links)),
                Ok(symlink),
                "{names}"
            );
            assert_eq!(
                judge(Public, names, |monitor, links| monitor.copy_up(links, true)),
                Ok(file),
                "{names}"
            );
            assert_eq!(
                judge(Public, names, |monitor, links| monitor.copy_up(links, false)),
                Ok(None),
                "{names}"
            );
        }
    }

    #[test]
    fn a_tainted_write_needs_every_name_known_and_high_enough() {
        for (taint, names, expected) in [
            (Confidential, "/c/a /r/b", Ok(None)),
            (Confidential, "/c/a /p/b", Err(Reason::WriteDown)),
            (Confidential, "/c/a ?", Err(Reason::UnknownNames)),
            (Public, "/c/a ?", Ok(None)),
        ] {
            assert_eq!(
                judge(taint, names, |monitor, links| monitor.write_file(links)),
                expected,
                "{names}"
            );
        }
    }

    #[test]
    fn a_new_link_to_a_file_that_lost_its_name_is_judged_by_the_rest() {
        let refused = Err(Reason::LinkAcrossLevels);
        for (names, nameless, expected) in [
            ("/p/a /c/b", false, Ok(None)),
            ("-/p/a /p/b", false, Ok(None)),
            ("-/p/a /c/b", false, refused),
            ("-/p/a ?", false, refused),
            ("-/p/a ?", true, Ok(None)),
        ] {
            let to = Place::real(Path::new("/p/new"));
            let link = |monitor: &Monitor, links: Links| {
                monitor.link_file(links, to, Kind::Other, nameless)
            };
            assert_eq!(judge(Public, names, link), expected, "{names}");
        }
    }

    #[test]
    fn a_raise_flushes_what_is_below_it_or_has_other_links() {
        for (name, link_count, level, expected) in [
            ("/p/a", 1, Some(Confidential), true),
            ("/c/a", 1, Some(Confidential), false),
            ("/c/a", 2, Some(Confidential), true),
            ("/r/a", 1, None, true),
        ] {
            let level = level.map(Label::from);
            let check = |monitor: &Monitor, Links { place, .. }: Links| {
                assert_eq!(
                    monitor.may_lose_write_access(place, link_count, level),
                    expected,
                    "{name}"
                );
                assert!(!monitor.may_lose_write_access(
                    Place { upper: true, ..place },
                    link_count,
                    level
                ));
                Ok(())
            };
            judge(Public, name, check).unwrap();
        }
    }

    #[test]
    fn a_search_and_a_listing_keep_out_of_what_would_be_refused() {
        let policy = Policy::builder(Internal, "/h")
            .rule("/r", Restricted)
            .guard("/h/state", Guard::Hidden)
            .build();
        let monitor = Monitor::new(&policy, Subject::new(Public, Internal));
        let searchable = ["/h", "/r", "/h/state"].map(|dir| monitor.may_search(dir.as_ref()));
        assert_eq!(searchable, [true, false, false]);
        assert_eq!(
            ["/h", "/r"].map(|dir| monitor.listing_covers_lookups(dir.as_ref())),
            [false, true]
        );
    }

    #[test]
    fn only_a_writable_name_that_a_cache_holds_back_is_unshared() {
        for (taint, names, expected) in [
            (Confidential, "/c/a /h/.cache/a", true),
            (Confidential, "/c/a /h/.cache/a /p/a ?", true),
            (Internal, "/c/a /h/.cache/a", false),
            (Confidential, "/c/a /p/a", false),
            (Confidential, "/p/a /h/.cache/a", false),
            (Confidential, "-/c/a /h/.cache/a", false),
            (Confidential, "/c/.env /h/.cache/a", false),
        ] {
            let check = |monitor: &Monitor, links: Links| {
                assert_eq!(monitor.must_unshare(links), expected, "{names}");
                Ok(())
            };
            judge(taint, names, check).unwrap();
        }
        let unshare = |monitor: &Monitor, links: Links| monitor.unshare(links);
        assert_eq!(judge(Confidential, "/c/a /h/.cache/a /r/a", unshare), Ok(Some(Restricted)));
    }
}
