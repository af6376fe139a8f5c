//! Changes one value of a document, and leaves every other byte as it was written.
//!
//! One parser says where to insert the text. The parser that loads policies then reads the result, which
//! must mean exactly what the document meant before, with that one change.

use std::ops::Range;

use super::change::{Change, scalar};
use super::data::Data;
use super::spans::{self, Shape, Span, end_of};

const LINE_ENDS: [char; 2] = ['\r', '\n'];

/// `None` if the text has no place where the change would have that effect alone, as when an alias
/// shares the value.
pub(in crate::load::config) fn edit(
    text: &str,
    path: &[&str],
    change: Change<'_>,
) -> Option<String> {
    let mut expected = Data::parse(text).ok()?;
    change.apply_to(expected.make(path)?)?;
    let body = text.trim_start_matches('\u{feff}');
    let (mark, roots) = (text.strip_suffix(body)?, spans::documents(body)?);
    let root = roots.iter().find(|root| !root.is_null()).or(roots.last());
    let editor = Editor {
        text: body,
        newline: ["\r\n", "\n", "\r"].into_iter().find(|end| body.contains(end)).unwrap_or("\n"),
        step: root.and_then(|root| step_of(body, root)).unwrap_or(2),
        path,
        change,
    };
    let candidates = match root {
        Some(root) if !root.is_null() => editor.within(root, 0)?,
        _ => editor.fill_document(root),
    };
    candidates.into_iter().find_map(|splices| {
        let mut edited = body.to_owned();
        for (range, new) in splices.into_iter().rev() {
            edited.get(range.clone())?;
            edited.replace_range(range, &new);
        }
        let edited = mark.to_owned() + &edited;
        (Data::parse(&edited).ok()? == expected).then_some(edited)
    })
}

/// Ranges of the text with what replaces them, in the text's order.
type Splices = Vec<(Range<usize>, String)>;

fn insert(at: usize, text: String) -> (Range<usize>, String) {
    (at..at, text)
}

struct Editor<'e> {
    text: &'e str,
    newline: &'static str,
    /// How far the document indents a nested mapping.
    step: usize,
    path: &'e [&'e str],
    change: Change<'e>,
}

/// Each method returns the ways to make the change, best first.
impl Editor<'_> {
    /// `node` is the collection that the first `depth` keys of the path lead to.
    fn within(&self, node: &Span<'_>, depth: usize) -> Option<Vec<Splices>> {
        let Shape::Collection { is_flow, children, .. } = &node.shape else { return None };
        let rest = self.path.get(depth..)?;
        let is_wanted = |[key, _]: &&[Span<'_>; 2]| matches!((&key.shape, rest), (Shape::Scalar(name), [wanted, ..]) if name == wanted);
        let Some(pair @ [_, value]) = children.as_chunks().0.iter().find(is_wanted) else {
            return if *is_flow {
                self.add_in_flow(node, children, rest)
            } else {
                self.add_in_block(node, children, rest)
            };
        };
        let below = rest.get(1..)?;
        let is_replaced = below.is_empty() && !matches!(self.change, Change::Append(_));
        let inline = self.change.in_flow(below);
        let splices = match value.shape {
            Shape::Empty | Shape::Null if !is_flow && !is_replaced => {
                self.fill_block(pair, below)?
            }
            Shape::Empty => {
                let at = end_of(self.text, pair)?;
                let colon = if self.text.get(..at)?.ends_with(':') { "" } else { ":" };
                vec![insert(at, format!("{colon} {inline}"))]
            }
            _ if is_replaced || value.is_null() => vec![(value.start..value.end, inline)],
            _ => return self.within(value, depth + 1),
        };
        Some(vec![splices])
    }

    fn fill_document(&self, root: Option<&Span<'_>>) -> Vec<Splices> {
        let lines = self.change.in_block(self.path, 0, self.step).join(self.newline);
        let is_at_line_start = self.text.is_empty() || self.text.ends_with(LINE_ENDS);
        let before = if is_at_line_start { "" } else { self.newline };
        let append =
            |marker| insert(self.text.len(), format!("{before}{marker}{lines}{}", self.newline));
        let null = root.filter(|root| matches!(root.shape, Shape::Null));
        let null = null.map(|null| (null.start..null.end, String::new()));
        // A document that `...` has ended takes nothing more, so a new one follows it.
        let markers = [String::new(), format!("---{}", self.newline)];
        markers.map(|marker| null.clone().into_iter().chain([append(marker)]).collect()).into()
    }

    /// Gives a key that has no value its first entry or item.
    fn fill_block(&self, pair @ [key, value]: &[Span<'_>; 2], below: &[&str]) -> Option<Splices> {
        let indent = indent_at(self.text, key.start);
        let lines = self.change.in_block(below, indent + self.step, self.step);
        let added = self.after(end_of(self.text, pair)?, indent + 1, &lines);
        let null_start = self.text.get(..value.start)?.trim_end_matches(' ').len();
        let null =
            matches!(value.shape, Shape::Null).then(|| (null_start..value.end, String::new()));
        Some(null.into_iter().chain([added]).collect())
    }

    fn add_in_block(
        &self,
        node: &Span<'_>,
        children: &[Span<'_>],
        rest: &[&str],
    ) -> Option<Vec<Splices>> {
        let first = children.first()?.start;
        let indent = indent_at(self.text, first);
        let lines = self.change.in_block(rest, indent, self.step);
        // The line ends after a final `|` scalar can be part of its value. Then the entry goes first.
        let before = insert(line_start(self.text, first), lines.join(self.newline) + self.newline);
        Some(vec![vec![self.after(node.end, indent.max(1), &lines)], vec![before]])
    }

    fn add_in_flow(
        &self,
        node: &Span<'_>,
        children: &[Span<'_>],
        rest: &[&str],
    ) -> Option<Vec<Splices>> {
        let new = match (rest, self.change) {
            ([key, rest @ ..], change) => change.pair(key, rest),
            ([], Change::Append(item)) => scalar(item),
            ([], _) => return None,
        };
        let Some(end) = end_of(self.text, children) else {
            return Some(vec![vec![insert(node.start + 1, new)]]);
        };
        let mut ways = Vec::new();
        if line_end(self.text, end) < node.end {
            // The bracket closes on a later line, so the entry gets a line too.
            let indent = indent_at(self.text, children.first()?.start);
            let is_first_on_own_line = line_end(self.text, node.start) < children.first()?.start;
            let indent = if is_first_on_own_line { indent } else { indent + self.step };
            let line = |comma| self.after(end, indent, &[format!("{:indent$}{new}{comma}", "")]);
            ways.extend([vec![line(",")], vec![insert(end, ",".into()), line("")]]);
            if !self.text.get(end..)?.trim_start().starts_with(',') {
                ways.remove(0);
            }
        }
        let space = if self.text.get(..end)?.ends_with(':') { " " } else { "" };
        ways.push(vec![insert(end, format!("{space}, {new}"))]);
        Some(ways)
    }

    /// Puts `lines` after the line that holds `at`, and after the comments that follow it in column
    /// `indent` or beyond, which belong to what is above them.
    fn after(&self, at: usize, indent: usize, lines: &[String]) -> (Range<usize>, String) {
        let (mut place, mut end) = (line_end(self.text, at), line_end(self.text, at));
        for line in self.text.get(end..).unwrap_or_default().split(LINE_ENDS).skip(1) {
            end += 1 + line.len();
            let content = line.trim_start();
            if content.starts_with('#') && line.len() - content.len() >= indent {
                place = end;
            } else if !content.is_empty() {
                break;
            }
        }
        insert(place, lines.iter().flat_map(|line| [self.newline, line]).collect())
    }
}

fn step_of(text: &str, root: &Span<'_>) -> Option<usize> {
    let Shape::Collection { children, .. } = &root.shape else { return None };
    children.iter().find_map(|child| match &child.shape {
        Shape::Collection { is_map: true, is_flow: false, children: nested } => {
            let [outer, inner] =
                [children, nested].map(|it| Some(indent_at(text, it.first()?.start)));
            inner?.checked_sub(outer?).filter(|&step| step > 0)
        }
        _ => None,
    })
}

fn line_start(text: &str, at: usize) -> usize {
    text.get(..at).and_then(|before| before.rfind(LINE_ENDS)).map_or(0, |end| end + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text.get(at..).and_then(|after| after.find(LINE_ENDS)).map_or(text.len(), |end| at + end)
}

/// The indentation of the line that holds `at`.
fn indent_at(text: &str, at: usize) -> usize {
    text.bytes().skip(line_start(text, at)).take_while(|&byte| byte == b' ').count()
}
