//! Entries added up, so that each file or party appears once.

use std::collections::hash_map;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::contact::Traffic;
use super::entry::{Entry, How, Kind, Time};
use crate::decide::label::Label;
use crate::os::text::printable;

/// Traffic is added up for each period of this length, so that a report can begin at one. Every time
/// zone's midnight starts one.
const PERIOD: Time = 15 * 60;

/// What the items of a group share. All text is printable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    /// A directory, or a party. The name of a party is empty if it was dropped.
    pub name: String,
    pub label: Option<Label>,
    /// A read has none, so that a file is listed once whatever the taint was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<Label>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    pub first: Time,
    pub last: Time,
    pub how: How,
    /// For a file, `calls` counts the opens and other requests that used it.
    pub traffic: Traffic,
}

impl Counts {
    /// Adds what came after these.
    pub fn add(&mut self, later: Self) {
        (self.first, self.last) = (self.first.min(later.first), self.last.max(later.last));
        self.how = self.how.then(later.how);
        self.traffic += later.traffic;
    }
}

/// Counts as they are stored: calls, the first time, the seconds from that to the last, how, and bytes.
#[derive(Deserialize)]
struct Stored(
    u64,
    Time,
    #[serde(default)] u64,
    #[serde(default)] u16,
    #[serde(default)] u64,
    #[serde(default)] u64,
);

impl Serialize for Counts {
    /// Zeros at the end are left out.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { first, last, how, traffic: Traffic { calls, sent, received } } = *self;
        let numbers = [calls, first, last - first, how.bits().into(), sent, received];
        let end = numbers.iter().rposition(|&number| number > 0).unwrap_or(0).max(1);
        numbers[..=end].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored(calls, first, span, how, sent, received) = Stored::deserialize(deserializer)?;
        let (last, how) = (first.saturating_add(span), How::from_bits_retain(how));
        Ok(Self { first, last, how, traffic: Traffic { calls, sent, received } })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Group {
    /// By a file's name in the directory, or by a party's detail.
    pub items: HashMap<Box<str>, Counts>,
    /// How many items have lost their names, and their sum. For files they lie anywhere below the
    /// directory. One that was used again after that counts again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<(u64, Counts)>,
}

/// About what a group and an item take, besides their text. Neither takes more on disk in ordinary use.
const GROUP_SIZE: usize = 256;
const ITEM_SIZE: usize = 40;

impl Group {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.dropped.is_none()
    }

    pub fn items_size(&self) -> usize {
        self.items.keys().map(|item| ITEM_SIZE + item.len()).sum()
    }

    pub fn drop_items(&mut self) {
        for counts in std::mem::take(&mut self.items).into_values() {
            self.add_dropped((1, counts));
        }
    }

    fn add_dropped(&mut self, (number, counts): (u64, Counts)) {
        match &mut self.dropped {
            Some((known, sum)) => {
                *known = known.saturating_add(number);
                sum.add(counts);
            }
            None => self.dropped = Some((number, counts)),
        }
    }

    fn add_item(&mut self, item: Box<str>, counts: Counts) {
        self.items.entry(item).and_modify(|known| known.add(counts)).or_insert(counts);
    }
}

impl Key {
    pub fn size(&self) -> usize {
        let labels = self.label.iter().chain(&self.taint);
        let compartments = labels.flat_map(|label| label.compartments.names());
        GROUP_SIZE + self.name.len() + compartments.map(|name| name.len()).sum::<usize>()
    }
}

#[derive(Debug, Default)]
pub struct Tally(pub HashMap<Key, Group>);

impl Tally {
    pub fn counts(&self) -> impl Iterator<Item = &Counts> {
        let groups = self.0.values();
        groups.flat_map(|it| it.items.values().chain(it.dropped.as_ref().map(|(_, sum)| sum)))
    }

    pub fn add_entry(&mut self, Entry { facts, name, item }: Entry) {
        let text = |bytes| printable(OsStr::from_bytes(bytes));
        let (kind, time) = (facts.kind, facts.time);
        let key = Key {
            kind,
            name: text(name),
            label: facts.label,
            taint: (!matches!(kind, Kind::Read | Kind::PrivateRead)).then_some(facts.taint),
            period: matches!(kind, Kind::Gate(_)).then_some(time - time % PERIOD),
        };
        let how = How::from_bits_retain(facts.how);
        let counts = Counts { first: time, last: time, how, traffic: facts.traffic };
        self.0.entry(key).or_default().add_item(text(item).into(), counts);
    }

    /// Adds what came after all that is here.
    pub fn add_group(&mut self, key: Key, group: Group) {
        match self.0.entry(key) {
            hash_map::Entry::Vacant(vacant) => drop(vacant.insert(group)),
            hash_map::Entry::Occupied(mut known) => {
                let known = known.get_mut();
                group.items.into_iter().for_each(|(item, counts)| known.add_item(item, counts));
                group.dropped.into_iter().for_each(|dropped| known.add_dropped(dropped));
            }
        }
    }
}

impl Extend<(Key, Group)> for Tally {
    fn extend<I: IntoIterator<Item = (Key, Group)>>(&mut self, groups: I) {
        groups.into_iter().for_each(|(key, group)| self.add_group(key, group));
    }
}

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de> Deserialize<'de> for Tally {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tally = Self::default();
        tally.extend(Vec::<(Key, Group)>::deserialize(deserializer)?);
        Ok(tally)
    }
}
