//! An XML file as a flat list of elements, so that nesting costs no stack.

use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::Event;

pub(super) struct Element<'t> {
    /// Empty for a comment.
    pub name: String,
    pub children: Vec<usize>,
    /// All of it, with its tags.
    pub span: Range<usize>,
    /// What is between its tags, as written.
    pub content: &'t str,
}

/// In the order of their starts. `None` unless the text is well formed.
pub(super) fn elements(text: &str) -> Option<Vec<Element<'_>>> {
    let mut reader = Reader::from_str(text);
    let (mut all, mut open) = (Vec::<Element>::new(), Vec::<usize>::new());
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().ok()?;
        let span = start..reader.buffer_position() as usize;
        let name = match &event {
            Event::Start(tag) | Event::Empty(tag) => tag.local_name(),
            Event::Comment(_) => {
                all.push(Element { name: String::new(), children: Vec::new(), span, content: "" });
                continue;
            }
            Event::End(_) => {
                let element = &mut all[open.pop()?];
                element.content = text.get(element.span.end..span.start)?.trim();
                element.span.end = span.end;
                continue;
            }
            Event::Eof => return open.is_empty().then_some(all),
            _ => continue,
        };
        let (name, index) = (name.as_ref().to_owned(), all.len());
        if let Some(parent) = open.last() {
            all[*parent].children.push(index);
        }
        all.push(Element { name, children: Vec::new(), span, content: "" });
        open.extend(matches!(event, Event::Start(_)).then_some(index));
    }
}
