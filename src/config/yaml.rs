//! YAML as a tree that knows its lines, within the stated limits.

use std::borrow::Cow;
use std::fmt::Display;
use std::rc::Rc;

use foldhash::HashMap;
use saphyr_parser::{Event, Parser, ScalarStyle};

use super::{MAX_DEPTH, MAX_ENTRIES, MAX_EXPANSION};
use crate::level::Level;
use crate::text::printable;

/// What is wrong at a line of the file.
#[derive(Debug)]
pub(super) struct Fault {
    pub line: usize,
    pub message: String,
}

#[derive(Clone)]
pub(super) struct Node<'t> {
    line: usize,
    value: Value<'t>,
    /// Roughly its size in bytes, and its depth, with every alias expanded.
    weight: usize,
    height: usize,
}

#[derive(Clone)]
enum Value<'t> {
    /// Text, and whether it was written without quotes.
    Scalar(Cow<'t, str>, bool),
    List(Rc<Vec<Node<'t>>>),
    /// Keys and values in turn.
    Map(Rc<Vec<Node<'t>>>),
}

/// A list or mapping whose end has not come yet.
struct Open<'t> {
    line: usize,
    anchor: usize,
    is_map: bool,
    items: Vec<Node<'t>>,
}

pub(super) fn parse(text: &str) -> Result<Node<'_>, Fault> {
    // The parser takes a NUL for the end of the file, and would drop the rules after it.
    if let Some((before, _)) = text.split_once('\0') {
        let message = "the file holds a NUL byte; save it as UTF-8 text".to_owned();
        return Err(Fault { line: before.split('\n').count(), message });
    }
    let mut open: Vec<Open<'_>> = Vec::new();
    let mut anchors: HashMap<usize, Node<'_>> = HashMap::default();
    let mut expansion = 0;
    let mut document = Node::scalar(1, "".into(), true);

    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        let (event, span) = event.map_err(|error| syntax_fault(text, &error))?;
        let line = span.start.line();
        let fault = |message: String| Err(Fault { line, message });
        let too_deep = || fault(format!("a policy may nest at most {MAX_DEPTH} deep"));
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                (Node::scalar(line, text, style == ScalarStyle::Plain), anchor)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if open.len() == MAX_DEPTH {
                    return too_deep();
                }
                let is_map = matches!(event, Event::MappingStart(..));
                open.push(Open { line, anchor, is_map, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => match open.pop() {
                Some(ended) => ended.close(),
                None => continue,
            },
            Event::Alias(anchor) => {
                let Some(node) = anchors.get(&anchor) else {
                    return fault("an alias may not stand inside its own anchor".to_owned());
                };
                expansion += node.weight;
                if expansion > MAX_EXPANSION {
                    return fault(format!("aliases may add at most {} MiB", MAX_EXPANSION >> 20));
                }
                if open.len() + node.height > MAX_DEPTH {
                    return too_deep();
                }
                (Node { line, ..node.clone() }, 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) if parent.is_full() => {
                return fault(format!("a mapping or list may hold at most {MAX_ENTRIES} entries"));
            }
            Some(parent) => parent.items.push(node),
            None if node.is_null() => {}
            None if document.is_null() => document = node,
            None => {
                let message = "a policy is one YAML document; remove the `---` above".to_owned();
                return Err(Fault { line: node.line, message });
            }
        }
    }
    Ok(document)
}

/// The line itself is not quoted: it may hold a secret.
fn syntax_fault(text: &str, error: &saphyr_parser::ScanError) -> Fault {
    let line = error.marker().line();
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let cure = match source.trim_start_matches([' ', '-']).chars().next() {
        Some('*') => "; put quotes around a pattern that starts with `*`",
        Some('\t') => "; indent with spaces, not tabs",
        Some('`') => "; remove the Markdown fence",
        _ if text.contains('\u{a0}') => {
            "; the file holds no-break spaces, which are not spaces to YAML"
        }
        _ => "",
    };
    Fault { line, message: format!("not valid YAML: {}{cure}", error.info()) }
}

impl<'t> Open<'t> {
    fn is_full(&self) -> bool {
        self.items.len() == if self.is_map { 2 * MAX_ENTRIES } else { MAX_ENTRIES }
    }

    fn close(self) -> (Node<'t>, usize) {
        let weight = 1 + self.items.iter().map(|item| item.weight).sum::<usize>();
        let height = 1 + self.items.iter().map(|item| item.height).max().unwrap_or(0);
        let items = Rc::new(self.items);
        let value = if self.is_map { Value::Map(items) } else { Value::List(items) };
        (Node { line: self.line, value, weight, height }, self.anchor)
    }
}

impl<'t> Node<'t> {
    fn scalar(line: usize, text: Cow<'t, str>, is_plain: bool) -> Self {
        Self { line, weight: 1 + text.len(), height: 0, value: Value::Scalar(text, is_plain) }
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
        format!("{}{dot}{quote}{}{quote}", self.parents, printable(self.key))
    }

    pub fn fault(&self, message: impl Display) -> Fault {
        let name = self.name();
        let colon = if name.is_empty() { "" } else { ": " };
        Fault { line: self.line, message: format!("{name}{colon}{message}") }
    }

    /// `None` when the key has no value.
    pub fn stated(self) -> Option<Self> {
        (!self.node.is_null()).then_some(self)
    }

    pub fn text(&self) -> Result<&'d str, Fault> {
        match &self.node.value {
            Value::Scalar(text, _) if text.contains('\0') => Err(self.fault("holds a NUL")),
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
            let name = Self { line, node: key, ..self.clone() }.text()?;
            let entry =
                Self { parents: parents.clone(), key: name, index: entries.len(), line, node };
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
                    merged.extend(&**nodes)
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
