//! What a document means, apart from how it is written.

use std::collections::BTreeMap;

use super::parse::parse;
use super::{Fault, Field, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::load::config) enum Data {
    Null,
    Text(String),
    List(Vec<Data>),
    Map(BTreeMap<String, Data>),
}

impl Data {
    /// The document in `text`, with its aliases followed and each `<<` merged in.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        Ok(Self::of(&Field::document(&parse(text)?)))
    }

    fn of(field: &Field<'_>) -> Self {
        match (&field.node.value, field.entries()) {
            _ if field.node.is_null() => Self::Null,
            (Value::Scalar(text, _), _) => Self::Text(text.to_string()),
            (Value::Map(_), Ok(entries)) => Self::Map(
                entries.iter().map(|entry| (entry.key.to_owned(), Self::of(entry))).collect(),
            ),
            // A mapping with keys that taintfs would refuse can be in a section that it does not read.
            (Value::List(nodes) | Value::Map(nodes), _) => {
                Self::List(nodes.iter().map(|node| Self::of(&Field::document(node))).collect())
            }
        }
    }

    pub fn get(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |data, key| match data {
            Self::Map(entries) => entries.get(*key),
            _ => None,
        })
    }

    /// The value at `path`, which is made if it is missing. `None` if the way leads through a list or a
    /// scalar.
    pub(super) fn make(&mut self, path: &[&str]) -> Option<&mut Self> {
        path.iter().try_fold(self, |data, key| {
            if *data == Self::Null {
                *data = Self::Map(BTreeMap::new());
            }
            let Self::Map(entries) = data else { return None };
            Some(entries.entry((*key).to_owned()).or_insert(Self::Null))
        })
    }
}
