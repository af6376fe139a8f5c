//! Where each node of a document is written.

use std::borrow::Cow;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

/// A node, and its bytes in the text. Those of an empty scalar mean nothing.
pub(super) struct Span<'t> {
    pub start: usize,
    pub end: usize,
    pub shape: Shape<'t>,
}

pub(super) enum Shape<'t> {
    /// A key with no value.
    Empty,
    /// `~` or `null`.
    Null,
    Scalar(Cow<'t, str>),
    Alias,
    /// A mapping's children are its keys and values in turn.
    Collection {
        is_map: bool,
        is_flow: bool,
        children: Vec<Span<'t>>,
    },
}

impl Span<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Empty | Shape::Null)
    }
}

/// The root of each document. `None` if this parser does not accept the text.
pub(super) fn documents(text: &str) -> Option<Vec<Span<'_>>> {
    let (mut open, mut roots) = (Vec::<Span<'_>>::new(), Vec::new());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let (start, end) = (span.start.byte_offset()?, span.end.byte_offset()?);
        let collection = |is_map, style| {
            let is_flow = matches!(style, StructureStyle::Flow);
            Span { start, end, shape: Shape::Collection { is_map, is_flow, children: Vec::new() } }
        };
        let node = match event {
            Event::MappingStart { style, .. } => {
                open.push(collection(true, style));
                continue;
            }
            Event::SequenceStart { style, .. } => {
                open.push(collection(false, style));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let node = open.pop()?;
                match &node.shape {
                    Shape::Collection { is_flow: false, children, .. } => {
                        Span { end: end_of(text, children)?, ..node }
                    }
                    _ => Span { end: start + 1, ..node },
                }
            }
            Event::Alias { .. } => Span { start, end, shape: Shape::Alias },
            Event::Scalar { value, style, .. } => {
                let written = text.get(start..end).unwrap_or_default().trim_end();
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let shape = match &*value {
                    "" | "~" if is_plain && written != "~" => Shape::Empty,
                    "~" | "null" | "Null" | "NULL" if is_plain => Shape::Null,
                    _ => Shape::Scalar(value),
                };
                Span { start, end: start + written.len(), shape }
            }
            _ => continue,
        };
        match open.last_mut().map(|parent| &mut parent.shape) {
            Some(Shape::Collection { children, .. }) => children.push(node),
            _ => roots.push(node),
        }
    }
    Some(roots)
}

/// Where the last of these nodes ends. An empty value ends with its key's colon.
pub(super) fn end_of(text: &str, nodes: &[Span<'_>]) -> Option<usize> {
    let last = nodes.iter().rfind(|node| !matches!(node.shape, Shape::Empty));
    let end = last.or(nodes.last())?.end;
    let rest = text.get(end..)?.trim_start_matches([' ', '\t']);
    Some(rest.strip_prefix(':').map_or(end, |rest| text.len() - rest.len()))
}
