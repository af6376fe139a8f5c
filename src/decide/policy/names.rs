//! `**/NAME` rules, indexed so that a look-up does not try each of them.

use super::rule::Rule;

type Map<V> = foldhash::HashMap<Box<[u8]>, V>;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Names {
    /// The bytes that a matching name may start with, and those that it may end with instead.
    first_bytes: ByteSet,
    last_bytes: ByteSet,
    /// Every rule, by its NAME.
    rules: Map<Rule>,
    /// Each NAME that holds a `*`, under the longer of its two literal ends.
    heads: Ends,
    tails: Ends,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Ends {
    /// Sorted.
    lengths: Vec<usize>,
    patterns: Map<Vec<Box<[u8]>>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        if let Some(word) = self.0.get_mut(usize::from(byte / 64)) {
            *word |= 1 << (byte % 64);
        }
    }

    fn contains(&self, byte: &u8) -> bool {
        self.0.get(usize::from(byte / 64)).is_some_and(|word| word >> (byte % 64) & 1 != 0)
    }
}

impl Names {
    pub(super) fn get(&self, pattern: &[u8]) -> Option<&Rule> {
        self.rules.get(pattern)
    }

    pub(super) fn insert(&mut self, pattern: &[u8], rule: Rule) {
        let is_new = self.rules.insert(pattern.into(), rule).is_none();
        match *pattern {
            [first, ..] if first != b'*' => self.first_bytes.insert(first),
            [.., last] if last != b'*' => self.last_bytes.insert(last),
            _ => self.first_bytes = ByteSet([u64::MAX; 4]),
        }
        let mut parts = pattern.split(|&byte| byte == b'*');
        if let (true, Some(head), Some(tail)) = (is_new, parts.next(), parts.next_back()) {
            let by_head = head.len() > tail.len();
            let (ends, end) =
                if by_head { (&mut self.heads, head) } else { (&mut self.tails, tail) };
            if let Err(at) = ends.lengths.binary_search(&end.len()) {
                ends.lengths.insert(at, end.len());
            }
            ends.patterns.entry(end.into()).or_default().push(pattern.into());
        }
    }

    /// False for most names that no rule matches, at less cost than [`Self::matching`].
    pub(super) fn may_match(&self, name: &[u8]) -> bool {
        name.first().is_some_and(|byte| self.first_bytes.contains(byte))
            || name.last().is_some_and(|byte| self.last_bytes.contains(byte))
    }

    /// Each rule that matches `name`, with its NAME.
    pub(super) fn matching<'p>(
        &'p self,
        name: &[u8],
    ) -> impl Iterator<Item = (&'p [u8], &'p Rule)> {
        let heads = self.heads.candidates(name.len(), |length| &name[..length]);
        let tails = self.tails.candidates(name.len(), |length| &name[name.len() - length..]);
        let patterns = heads.chain(tails).filter(|pattern| wildcard_match(pattern, name));
        let found = self.rules.get_key_value(name).into_iter();
        found
            .chain(patterns.filter_map(|pattern| self.rules.get_key_value(pattern)))
            .map(|(pattern, rule)| (&**pattern, rule))
    }

    pub(super) fn all(&self) -> Vec<(&[u8], &Rule)> {
        let mut all: Vec<_> = self.rules.iter().map(|(name, rule)| (&**name, rule)).collect();
        all.sort_unstable_by_key(|&(name, _)| name);
        all
    }
}

impl Ends {
    fn candidates<'n>(
        &self,
        longest: usize,
        end: impl Fn(usize) -> &'n [u8],
    ) -> impl Iterator<Item = &[u8]> {
        let lengths = self.lengths.iter().take_while(move |&&length| length <= longest);
        lengths.filter_map(move |&length| self.patterns.get(end(length))).flatten().map(|p| &**p)
    }
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any run of bytes.
pub fn wildcard_match(pattern: &[u8], text: &[u8]) -> bool {
    let mut parts = pattern.split(|&byte| byte == b'*');
    let (Some(head), Some(tail)) = (parts.next(), parts.next_back()) else {
        return pattern == text;
    };
    let middle = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    parts
        .filter(|part| !part.is_empty())
        .fold(middle, |rest, part| {
            let at = rest?.windows(part.len()).position(|window| window == part)?;
            rest?.get(at + part.len()..)
        })
        .is_some()
}
