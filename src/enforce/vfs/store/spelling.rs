//! The names that a directory has listed, kept so that each lookup need not list it again.

use std::ffi::OsStr;
use std::time::Instant;

use foldhash::HashSet;

/// In a directory that keeps changing, a listing vouches for its names for this many times as long as
/// it took to make. That bounds the share of time spent listing, however large the directory. Only a
/// rename from outside that changes nothing but letter case can go unseen meanwhile.
const REUSE_RATIO: u32 = 10;

pub(super) struct Spellings {
    names: HashSet<Box<OsStr>>,
    /// The directory's version, if any later change is sure to change it.
    version: Option<u64>,
    trusted_until: Instant,
}

impl Spellings {
    pub fn new(
        names: HashSet<Box<OsStr>>,
        version: Option<u64>,
        started: Instant,
        ended: Instant,
    ) -> Self {
        Self { names, version, trusted_until: ended + (ended - started) * REUSE_RATIO }
    }

    pub fn contains(&self, name: &OsStr) -> bool {
        self.names.contains(name)
    }

    pub fn insert(&mut self, name: &OsStr) {
        self.names.insert(name.into());
    }

    /// Whether the directory, now at `version`, lists the name. `None` if it must be listed again.
    pub fn lists(&self, name: &OsStr, version: u64, now: Instant) -> Option<bool> {
        let listed = self.contains(name);
        (self.version == Some(version) || (listed && now < self.trusted_until)).then_some(listed)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_listing_serves_an_unchanged_directory_for_good_and_a_busy_one_briefly() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut kept =
            Spellings::new([OsStr::new("old").into()].into_iter().collect(), Some(1), start, at(5));
        kept.insert("own".as_ref());
        for (name, version, now, expected) in [
            ("old", 1, 9000, Some(true)),
            ("OLD", 1, 9000, Some(false)),
            ("old", 2, 54, Some(true)),
            ("own", 2, 54, Some(true)),
            ("new", 2, 54, None),
            ("old", 2, 55, None),
        ] {
            assert_eq!(kept.lists(name.as_ref(), version, at(now)), expected, "{name} at {now}");
        }
    }
}
