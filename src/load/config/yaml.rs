//! YAML as a tree that knows its lines, within the stated limits.

mod change;
mod data;
mod edit;
mod lines;
mod parse;
mod spans;
mod tree;

use std::borrow::Cow;
use std::fmt::Display;
use std::rc::Rc;

use foldhash::HashMap;

pub(super) use change::Change;
pub use change::NewValue;
pub(super) use data::Data;
pub(super) use edit::edit;
pub(super) use parse::parse;

use crate::decide::level::Level;
use crate::os::text::printable;

/// The longest key and value that taintfs reads. No path is as long as the first, and the kernel
/// passes no argument or variable as long as the second.
const MAX_KEY: usize = 16 << 10;
const MAX_VALUE: usize = 128 << 10;

/// What is wrong at a line of the file.
#[derive(Debug)]
pub(super) struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    fn new(line: usize, message: impl Display) -> Self {
        Self { line, message: abridged(&message.to_string(), 400) }
    }
}

/// `text`, with no more than `kept` bytes from each end.
fn abridged(text: &str, kept: usize) -> String {
    let start = (0..=kept).rev().find_map(|end| text.get(..end));
    match (start, (text.len().saturating_sub(kept)..).find_map(|start| text.get(start..))) {
        (Some(start), Some(end)) if text.len() > 2 * kept => format!("{start}…{end}"),
        _ => text.to_owned(),
    }
}

pub(super) struct Node<'t> {
    line: usize,
    value: Value<'t>,
}

enum Value<'t> {
    /// Text, and whether it was written without quotes.
    Scalar(Cow<'t, str>, bool),
    List(Vec<Node<'t>>),
    /// Keys and values in turn.
    Map(Vec<Node<'t>>),
}

impl Node<'_> {
    fn null(line: usize) -> Self {
        Self { line, value: Value::Scalar("".into(), true) }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(text, true) if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }
}

/// A value, with the keys that lead to it.
#[derive(Clone)]
pub(super) struct Field<'d> {
    parents: Rc<str>,
    /// Empty for the document and for the items of a list.
    pub key: &'d str,
    /// How many entries or items come before it.
    pub index: usize,
    line: usize,
    node: &'d Node<'d>,
}

impl<'d> Field<'d> {
    pub fn document(node: &'d Node<'d>) -> Self {
        Self { parents: "".into(), key: "", index: 0, line: node.line, node }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    /// The dotted keys, such as `filesystem.paths."~/legal"`.
    fn name(&self) -> String {
        let is_word = self.key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let quote = if is_word { "" } else { "\"" };
        let dot = if self.parents.is_empty() || self.key.is_empty() { "" } else { "." };
        format!("{}{dot}{quote}{}{quote}", self.parents, printable(abridged(self.key, 100)))
    }

    pub fn fault(&self, message: impl Display) -> Fault {
        let name = self.name();
        let colon = if name.is_empty() { "" } else { ": " };
        Fault::new(self.line, format_args!("{name}{colon}{message}"))
    }

    /// `None` when the key has no value.
    pub fn stated(self) -> Option<Self> {
        (!self.node.is_null()).then_some(self)
    }

    pub fn text(&self) -> Result<&'d str, Fault> {
        match &self.node.value {
            Value::Scalar(text, _) if text.contains('\0') => Err(self.fault("holds a NUL")),
            Value::Scalar(text, _) if text.len() > MAX_VALUE => {
                Err(self.fault(format!("a value may hold at most {} KiB", MAX_VALUE >> 10)))
            }
            Value::Scalar(text, _) => Ok(text),
            _ => Err(self.fault("expected one value, not a list or mapping")),
        }
    }

    pub fn level(&self) -> Result<Level, Fault> {
        let text = if self.node.is_null() { "" } else { self.text()? };
        text.parse().map_err(|error| self.fault(error))
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        self.text()?.to_ascii_lowercase().parse().map_err(|_| self.fault("expected true or false"))
    }

    /// The items of a list. No value is an empty list.
    pub fn items(&self) -> Result<Vec<Self>, Fault> {
        let parents: Rc<str> = self.name().into();
        let item = |(index, node): (usize, &'d Node<'d>)| Self {
            index,
            parents: parents.clone(),
            key: "",
            line: node.line,
            node,
        };
        match &self.node.value {
            Value::List(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ if self.node.is_null() => Ok(Vec::new()),
            _ => Err(self.fault("expected a list, such as [\"a\", \"b\"]")),
        }
    }

    /// The entries of a mapping, with `<<` merged in. No value is an empty mapping.
    pub fn entries(&self) -> Result<Vec<Self>, Fault> {
        let pairs = match &self.node.value {
            Value::Map(pairs) => pairs.as_chunks().0,
            _ if self.node.is_null() => &[],
            _ => return Err(self.fault("expected a mapping, with a `key: value` on each line")),
        };
        let parents: Rc<str> = self.name().into();
        let mut lines: HashMap<&str, usize> = HashMap::default();
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        for [key, node] in pairs {
            let line = key.line;
            let name = match &key.value {
                Value::Scalar(name, _) if name.len() > MAX_KEY => name,
                _ => Self { line, node: key, ..self.clone() }.text()?,
            };
            let entry =
                Self { parents: parents.clone(), key: name, index: entries.len(), line, node };
            if name.len() > MAX_KEY {
                return Err(entry.fault(format!("a key may hold at most {} KiB", MAX_KEY >> 10)));
            }
            // Indentation pasted from a web page would otherwise move a key out of its section.
            if name.starts_with(char::is_whitespace) {
                return Err(
                    entry.fault("the key starts with a space; indent with plain spaces only")
                );
            }
            if let Some(first) = lines.insert(name, line) {
                return Err(entry.fault(format!("this key is already on line {first}; keep one")));
            }
            match (&key.value, &node.value) {
                (Value::Scalar(_, true), Value::List(nodes)) if name == "<<" => {
                    merged.extend(nodes)
                }
                (Value::Scalar(_, true), _) if name == "<<" => merged.push(node),
                _ => entries.push(entry),
            }
        }
        for node in merged {
            let inherited = Self { line: node.line, node, ..self.clone() }.entries()?;
            entries.extend(inherited.into_iter().filter(|e| lines.insert(e.key, e.line).is_none()));
        }
        Ok(entries)
    }
}
