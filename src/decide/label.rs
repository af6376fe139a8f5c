//! A label is a level and a set of compartments. Labels form a lattice: data flows to a label that is at
//! least as high and has all of its compartments.
//!
//! Two labels need not be comparable, so [`Label`] has no `<` or `>`.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::LazyLock;

use dashmap::{DashMap, DashSet};
use foldhash::fast::RandomState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::level::{Level, UnknownLevel};
use crate::os::text::printable;

/// A larger set counts as every compartment. That bounds the number of raises and their size, and
/// refuses nothing more, since no place is in so many.
pub const MAX_COMPARTMENTS: usize = 64;
/// How every compartment is written. A compartment of that very name is written `\*`.
const EVERY: &str = "*";

/// A set of compartments, by their printable names.
///
/// Each distinct set is stored once and never freed, so that a label is as cheap to copy as a level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Compartments(&'static [&'static str]);

static BY_FILE_NAME: LazyLock<DashMap<Box<[u8]>, Compartments, RandomState>> =
    LazyLock::new(DashMap::default);
static NAMES: LazyLock<DashSet<&'static str, RandomState>> = LazyLock::new(DashSet::default);
static SETS: LazyLock<DashSet<Compartments, RandomState>> = LazyLock::new(DashSet::default);

impl Compartments {
    pub const NONE: Self = Self(&[]);
    pub const ALL: Self = Self(&[EVERY]);

    /// The one compartment that a file of this name is.
    pub fn named(file_name: &[u8]) -> Self {
        if let Some(known) = BY_FILE_NAME.get(file_name) {
            return *known;
        }
        let name = printable(OsStr::from_bytes(file_name));
        let set = Self::from_iter([if name == EVERY { r"\*" } else { &name }]);
        BY_FILE_NAME.insert(file_name.into(), set);
        set
    }

    pub fn names(self) -> &'static [&'static str] {
        self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_subset(self, other: Self) -> bool {
        other == Self::ALL || self.0.iter().all(|name| other.0.binary_search(name).is_ok())
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        match (self.is_subset(other), other.is_subset(self)) {
            (true, _) => other,
            (_, true) => self,
            _ => self.0.iter().chain(other.0).copied().collect(),
        }
    }

    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        match (self.is_subset(other), other.is_subset(self)) {
            (true, _) => self,
            (_, true) => other,
            _ => self.0.iter().copied().filter(|name| other.0.contains(name)).collect(),
        }
    }
}

/// From printable names.
impl<'n> FromIterator<&'n str> for Compartments {
    fn from_iter<I: IntoIterator<Item = &'n str>>(names: I) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_unstable();
        names.dedup();
        if names.len() > MAX_COMPARTMENTS || names.contains(&EVERY) {
            return Self::ALL;
        }
        let stored = |name: &str| {
            NAMES.get(name).map(|known| *known).unwrap_or_else(|| {
                let name: &'static str = String::leak(name.to_owned());
                NAMES.insert(name);
                name
            })
        };
        let names: Vec<_> = names.into_iter().map(stored).collect();
        SETS.get(names.as_slice()).map(|known| *known).unwrap_or_else(|| {
            let set = Self(names.leak());
            SETS.insert(set);
            set
        })
    }
}

impl std::borrow::Borrow<[&'static str]> for Compartments {
    fn borrow(&self) -> &[&'static str] {
        self.0
    }
}

impl fmt::Display for Compartments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.join(","))
    }
}

impl Serialize for Compartments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Compartments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::<String>::deserialize(deserializer)?.iter().map(String::as_str).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub level: Level,
    pub compartments: Compartments,
}

impl Label {
    /// It flows to every label.
    pub const PUBLIC: Self = Self { level: Level::Public, compartments: Compartments::NONE };
    /// Every label flows to it.
    pub const TOP: Self = Self { level: Level::Restricted, compartments: Compartments::ALL };

    pub fn flows_to(self, other: Self) -> bool {
        self.level <= other.level && self.compartments.is_subset(other.compartments)
    }

    /// The lowest label that both flow to.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        Self {
            level: self.level.max(other.level),
            compartments: self.compartments.union(other.compartments),
        }
    }
}

impl From<Level> for Label {
    fn from(level: Level) -> Self {
        Self { level, compartments: Compartments::NONE }
    }
}

impl PartialEq<Level> for Label {
    fn eq(&self, level: &Level) -> bool {
        *self == Self::from(*level)
    }
}

/// Such as `INTERNAL` or `CONFIDENTIAL{acme}`.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { level, compartments } = self;
        if compartments.is_empty() {
            level.fmt(f)
        } else {
            f.pad(&format!("{level}{compartments}"))
        }
    }
}

impl FromStr for Label {
    type Err = UnknownLevel;

    fn from_str(text: &str) -> Result<Self, UnknownLevel> {
        let (level, names) =
            text.strip_suffix('}').and_then(|text| text.split_once('{')).unwrap_or((text, ""));
        let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(Self { level: level.parse()?, compartments: names.collect() })
    }
}

/// The highest label that a session may reach. One that is given as a level allows every compartment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ceiling(pub Label);

impl Ceiling {
    pub const NONE: Self = Self(Label::TOP);

    pub fn allows(self, label: Label) -> bool {
        label.flows_to(self.0)
    }

    /// The ceiling that allows only what both do.
    #[must_use]
    pub fn meet(self, Self(other): Self) -> Self {
        let compartments = self.0.compartments.intersection(other.compartments);
        Self(Label { level: self.0.level.min(other.level), compartments })
    }
}

impl From<Level> for Ceiling {
    fn from(level: Level) -> Self {
        Self(Label { level, compartments: Compartments::ALL })
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Label { level, compartments } = self.0;
        if compartments == Compartments::ALL {
            level.fmt(f)
        } else {
            f.pad(&format!("{level}{compartments}"))
        }
    }
}

impl FromStr for Ceiling {
    type Err = UnknownLevel;

    fn from_str(text: &str) -> Result<Self, UnknownLevel> {
        if text.contains('{') {
            text.parse().map(Self)
        } else {
            text.parse::<Level>().map(Self::from)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    fn label() -> impl Strategy<Value = Label> {
        let some = subsequence(vec!["a", "b", "c", "d"], 0..=4).prop_map(Compartments::from_iter);
        let compartments = prop_oneof![9 => some, 1 => Just(Compartments::ALL)];
        (select(Level::ALL.to_vec()), compartments)
            .prop_map(|(level, compartments)| Label { level, compartments })
    }

    proptest! {
        #[test]
        fn flowing_is_a_partial_order(a in label(), b in label(), c in label()) {
            prop_assert!(a.flows_to(a) && Label::PUBLIC.flows_to(a) && a.flows_to(Label::TOP));
            prop_assert_eq!(a.flows_to(b) && b.flows_to(a), a == b);
            prop_assert!(!(a.flows_to(b) && b.flows_to(c)) || a.flows_to(c));
        }

        #[test]
        fn a_join_flows_exactly_where_both_do(a in label(), b in label(), c in label()) {
            prop_assert_eq!(a.join(b).flows_to(c), a.flows_to(c) && b.flows_to(c));
            prop_assert_eq!(a.join(b), b.join(a));
            prop_assert_eq!(a.join(b).join(c), a.join(b.join(c)));
        }

        #[test]
        fn a_meet_allows_exactly_what_both_do(a in label(), b in label(), c in label()) {
            let (a, b) = (Ceiling(a), Ceiling(b));
            prop_assert_eq!(a.meet(b).allows(c), a.allows(c) && b.allows(c));
        }

        #[test]
        fn text_and_json_give_the_label_back(a in label()) {
            prop_assert_eq!(a.to_string().parse(), Ok(a));
            prop_assert_eq!(Ceiling(a).to_string().parse(), Ok(Ceiling(a)));
            prop_assert_eq!(serde_json::from_value::<Label>(serde_json::to_value(a)?)?, a);
        }
    }

    #[test]
    fn very_many_compartments_count_as_all() {
        let mut sets = (0..).map(|number| Compartments::named(format!("c{number}").as_bytes()));
        let most =
            sets.by_ref().take(MAX_COMPARTMENTS).fold(Compartments::NONE, Compartments::union);
        assert_eq!(most.names().len(), MAX_COMPARTMENTS);
        assert_eq!(most.union(sets.next().unwrap()), Compartments::ALL);
    }

    #[test]
    fn a_name_is_text_and_never_means_all() {
        assert_eq!(Compartments::named(b"a\n\xff").to_string(), r"{a\n\xff}");
        assert!(!Compartments::named(b"a").is_subset(Compartments::named(b"*")));
    }
}
