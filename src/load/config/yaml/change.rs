//! A change to one value of a document: what it means, and how it is written.

use std::fmt::Write;

use super::data::Data;

/// A value to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewValue {
    Text(String),
    List(Vec<String>),
    Map(Vec<(String, NewValue)>),
}

impl NewValue {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(in crate::load::config) fn data(&self) -> Data {
        match self {
            Self::Text(text) => Data::Text(text.clone()),
            Self::List(items) => Data::List(items.iter().cloned().map(Data::Text).collect()),
            Self::Map(fields) => {
                Data::Map(fields.iter().map(|(key, value)| (key.clone(), value.data())).collect())
            }
        }
    }
}

/// What becomes of the value at a path.
#[derive(Clone, Copy, Debug)]
pub(in crate::load::config) enum Change<'c> {
    Set(&'c NewValue),
    /// It is a list, and gains this item.
    Append(&'c str),
}

impl Change<'_> {
    pub(super) fn apply_to(self, value: &mut Data) -> Option<()> {
        match (self, value) {
            (Self::Set(new), value) => *value = new.data(),
            (Self::Append(item), value @ Data::Null) => {
                *value = Data::List(vec![Data::Text(item.into())]);
            }
            (Self::Append(item), Data::List(items)) => items.push(Data::Text(item.into())),
            (Self::Append(_), _) => return None,
        }
        Some(())
    }

    /// The new value in flow style, inside a mapping for each key of `path`.
    pub(super) fn in_flow(self, path: &[&str]) -> String {
        match (path, self) {
            ([key, rest @ ..], _) => format!("{{{}}}", self.pair(key, rest)),
            ([], Self::Set(NewValue::Text(text))) => scalar(text),
            ([], Self::Set(NewValue::List(items))) => {
                format!("[{}]", items.iter().map(|it| scalar(it)).collect::<Vec<_>>().join(", "))
            }
            ([], Self::Set(NewValue::Map(fields))) => {
                let pairs = fields.iter().map(|(key, value)| Change::Set(value).pair(key, &[]));
                format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            }
            ([], Self::Append(item)) => format!("[{}]", scalar(item)),
        }
    }

    pub(super) fn pair(self, key: &str, rest: &[&str]) -> String {
        format!("{}: {}", scalar(key), self.in_flow(rest))
    }

    /// The same in block style, as lines that start in column `indent`.
    pub fn in_block(self, path: &[&str], indent: usize, step: usize) -> Vec<String> {
        let line = |text: String| format!("{:indent$}{text}", "");
        match (path, self) {
            ([], Self::Append(item)) => vec![line(format!("- {}", scalar(item)))],
            ([], Self::Set(_)) => vec![line(self.in_flow(path))],
            ([key], Self::Set(_)) => vec![line(self.pair(key, &[]))],
            ([key, rest @ ..], _) => {
                let below = self.in_block(rest, indent + step, step);
                [line(format!("{}:", scalar(key)))].into_iter().chain(below).collect()
            }
        }
    }
}

/// A word as it is, and anything else in double quotes, where no character is syntax or invisible.
pub(super) fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let keywords = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    if is_word && !keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(text)) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            _ if c == '\'' || c.escape_debug().len() == 1 => write!(quoted, "{c}"),
            '\0'..='\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => write!(quoted, "\\U{:08x}", u32::from(c)),
        };
    }
    quoted + "\""
}
