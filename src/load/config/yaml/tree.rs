//! Builds the tree as serde_yaml walks a document, and stops at a limit.

use std::borrow::Cow;
use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::lines::Lines;
use super::{Node, Value};
use crate::load::config::{MAX_DEPTH, MAX_ENTRIES, MAX_EXPANSION};

/// One pass over a text.
///
/// Asked for any value, serde_yaml turns `1.10` or `0x1F` into a number and drops its spelling. The
/// first pass notes where that happens, and a second asks for a string there.
pub(super) struct Reader<'t> {
    pub text: &'t str,
    /// The last line reached. Following an alias does not move it back.
    pub furthest_line: usize,
    /// The limit that ended the pass.
    pub past_limit: Option<String>,
    lines: Lines<'t>,
    depth: usize,
    /// Bytes left for the tree, with every alias expanded.
    budget: usize,
    /// How many nodes have been asked for, and the numbers of those that serde_yaml converted.
    count: usize,
    converted: Vec<usize>,
}

pub(super) fn too_many_aliases() -> String {
    let size = MAX_EXPANSION >> 20;
    format!("aliases may add at most {size} MiB, and be followed 100 times for each value written")
}

impl<'t> Reader<'t> {
    pub fn new(text: &'t str) -> Self {
        let (lines, budget) = (Lines::new(text), text.len() + MAX_EXPANSION);
        let (past_limit, depth, count, converted) = Default::default();
        Self { text, furthest_line: 1, past_limit, lines, depth, budget, count, converted }
    }

    pub fn second_pass(self) -> Option<Self> {
        (!self.converted.is_empty())
            .then(|| Self { converted: self.converted, ..Self::new(self.text) })
    }

    fn refuse<T, E: Error>(&mut self, limit: String) -> Result<T, E> {
        Err(E::custom(self.past_limit.insert(limit)))
    }

    fn node<E: Error>(&mut self, line: usize, value: Value<'t>) -> Result<Node<'t>, E> {
        let size = if let Value::Scalar(text, _) = &value { text.len() } else { 0 };
        self.furthest_line = self.furthest_line.max(line);
        match self.budget.checked_sub(size.max(1)) {
            Some(left) => self.budget = left,
            None => return self.refuse(too_many_aliases()),
        }
        Ok(Node { line, value })
    }

    /// Stands in for a scalar until the second pass.
    fn placeholder<E: Error>(&mut self, text: &'static str) -> Result<Node<'t>, E> {
        self.converted.push(self.count);
        self.node(self.furthest_line, Value::Scalar(text.into(), true))
    }

    /// Reads a list or mapping, whose items `next` yields.
    fn collect<E: Error>(
        &mut self,
        most: usize,
        wrap: fn(Vec<Node<'t>>) -> Value<'t>,
        mut next: impl FnMut(&mut Self, usize) -> Result<Option<Node<'t>>, E>,
    ) -> Result<Node<'t>, E> {
        if self.depth == MAX_DEPTH {
            return self.refuse(format!(
                "a policy may nest at most {MAX_DEPTH} deep, and no alias may stand inside its own anchor"
            ));
        }
        self.depth += 1;
        let mut items = Vec::new();
        while let Some(item) = next(self, items.len())? {
            if items.len() == most {
                return self
                    .refuse(format!("a mapping or list may hold at most {MAX_ENTRIES} entries"));
            }
            items.push(item);
        }
        self.depth -= 1;
        self.node(items.first().map_or(self.furthest_line, |first| first.line), wrap(items))
    }
}

impl<'t> DeserializeSeed<'t> for &mut Reader<'t> {
    type Value = Node<'t>;

    fn deserialize<D: Deserializer<'t>>(self, source: D) -> Result<Node<'t>, D::Error> {
        self.count += 1;
        match self.converted.binary_search(&self.count) {
            Ok(_) => source.deserialize_str(self),
            Err(_) => source.deserialize_any(self),
        }
    }
}

macro_rules! placeholders {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E: Error>(self, _: $kind) -> Result<Node<'t>, E> {
            self.placeholder("0")
        }
    )*};
}

impl<'t> Visitor<'t> for &mut Reader<'t> {
    type Value = Node<'t>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    placeholders!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: Error>(self) -> Result<Node<'t>, E> {
        self.placeholder("")
    }

    /// An empty file.
    fn visit_none<E: Error>(self) -> Result<Node<'t>, E> {
        Ok(Node::null(1))
    }

    fn visit_borrowed_str<E: Error>(self, text: &'t str) -> Result<Node<'t>, E> {
        let start = text.as_ptr().addr() - self.text.as_ptr().addr();
        let is_quoted = matches!(self.text.as_bytes().get(start + text.len()), Some(b'"' | b'\''));
        self.node(self.lines.of_offset(start), Value::Scalar(Cow::Borrowed(text), !is_quoted))
    }

    /// A scalar with an escape, or of several lines.
    fn visit_str<E: Error>(self, text: &str) -> Result<Node<'t>, E> {
        let line = self.lines.of_value(text, self.furthest_line);
        self.node(line, Value::Scalar(text.to_owned().into(), false))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<Node<'t>, A::Error> {
        self.collect(MAX_ENTRIES, Value::List, |reader, _| list.next_element_seed(reader))
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Node<'t>, A::Error> {
        self.collect(2 * MAX_ENTRIES, Value::Map, |reader, index| match index % 2 {
            0 => map.next_key_seed(reader),
            _ => map.next_value_seed(reader).map(Some),
        })
    }

    /// A value with a `!tag`, which means nothing here.
    fn visit_enum<A: EnumAccess<'t>>(self, tagged: A) -> Result<Node<'t>, A::Error> {
        tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self)
    }
}
