//! One entry of a policy, and putting it into a policy's text.

use std::fmt;
use std::path::Path;

use super::yaml::{Change, Data, NewValue, edit};
use crate::decide::level::Level;

/// The keys that lead to a mapping or list of a policy.
pub type Section = [&'static str; 2];

pub const PATHS: Section = ["filesystem", "paths"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub section: Section,
    pub key: String,
    /// `level`, and what stands beside it, such as a host's `kind`. With none, the key is an item of a list.
    fields: Vec<(String, NewValue)>,
}

impl Entry {
    pub fn new(section: Section, key: impl Into<String>, level: Level) -> Self {
        Self::item(section, key).with("level", NewValue::text(level))
    }

    pub fn item(section: Section, key: impl Into<String>) -> Self {
        Self { section, key: key.into(), fields: Vec::new() }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: NewValue) -> Self {
        self.fields.push((name.to_owned(), value));
        self
    }

    /// `text` with this entry, and otherwise as it was written. An entry with the same key takes the new
    /// fields, and keeps its others. `None` if the text is not YAML, or has no place where the entry would
    /// change nothing else.
    pub fn put_in(&self, text: &str) -> Option<String> {
        let (document, value) = (Data::parse(text).ok()?, self.value());
        let (path, change) = self.change(value.as_ref());
        match (document.get(&path), change) {
            (Some(Data::List(items)), Change::Append(item))
                if items.contains(&Data::Text(item.to_owned())) =>
            {
                Some(text.to_owned())
            }
            (Some(Data::Text(old)), Change::Set(NewValue::Text(new)))
                if old.eq_ignore_ascii_case(new) =>
            {
                Some(text.to_owned())
            }
            (Some(Data::Map(old)), Change::Set(_)) => {
                let mut new =
                    self.fields.iter().filter(|(name, new)| old.get(name) != Some(&new.data()));
                new.try_fold(text.to_owned(), |text, (name, value)| {
                    edit(&text, &[&path[..], &[name]].concat(), Change::Set(value))
                })
            }
            _ => edit(text, &path, change),
        }
    }

    fn value(&self) -> Option<NewValue> {
        match &self.fields[..] {
            [] => None,
            [(_, level)] => Some(level.clone()),
            fields => Some(NewValue::Map(fields.to_owned())),
        }
    }

    fn change<'e>(&'e self, value: Option<&'e NewValue>) -> (Vec<&'e str>, Change<'e>) {
        match value {
            None => (self.section.into(), Change::Append(&self.key)),
            Some(value) => ([&self.section[..], &[&self.key]].concat(), Change::Set(value)),
        }
    }
}

/// The entry's line in block style, without indentation. It is printable.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value();
        let (path, change) = self.change(value.as_ref());
        f.write_str(&change.in_block(path.get(2..).unwrap_or_default(), 0, 0).concat())
    }
}

/// How a policy writes exactly this absolute path, so that no character of it is a pattern. `None` if
/// the path is not UTF-8.
pub fn written_path(path: &Path, home: &Path) -> Option<String> {
    let (mut written, rest) = match path.strip_prefix(home).map(Path::to_str) {
        Ok(Some("")) => ("~".to_owned(), ""),
        Ok(rest) => ("~/".to_owned(), rest?),
        Err(_) => (String::new(), path.to_str()?),
    };
    for c in rest.chars() {
        written.extend("*?[]{}".contains(c).then_some('\\').into_iter().chain([c]));
    }
    Some(written)
}
