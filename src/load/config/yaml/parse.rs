//! From text to a tree: what is checked before serde_yaml reads it, and what its errors mean.

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeSeed;

use super::tree::{Reader, too_many_aliases};
use super::{Fault, Node};
use crate::os::text::printable;

/// How much work the text may stand for before the first trial. A line or comma counts 1.
const FIRST_TRIAL: usize = 1 << 18;
/// The scanner's time for each token grows with the number of open brackets.
const BRACKET_WORK: usize = 256;

pub(in crate::load::config) fn parse(text: &str) -> Result<Node<'_>, Fault> {
    let text = text.trim_start_matches('\u{feff}');
    refuse_control_characters(text)?;
    refuse_repeated_anchors(text)?;
    try_beginnings(text)?;
    let mut reader = Reader::new(text);
    let document = read(&mut reader)?;
    reader.again().map_or(Ok(document), |mut reader| read(&mut reader))
}

fn read<'t>(reader: &mut Reader<'t>) -> Result<Node<'t>, Fault> {
    let mut document = Node::null(1);
    for source in serde_yaml::Deserializer::from_str(reader.text) {
        let node = reader.deserialize(source).map_err(|error| explain(reader, &error))?;
        if document.is_null() {
            document = node;
        } else if !node.is_null() {
            let message = "a policy is one YAML document; remove the `---` above".to_owned();
            return Err(Fault { line: node.line, message });
        }
    }
    Ok(document)
}

/// serde_yaml scans a whole document before it yields any of it. So that one far past a limit is refused
/// quickly, ever longer beginnings are read first.
fn try_beginnings(text: &str) -> Result<(), Fault> {
    let (mut work, mut trial) = (0, FIRST_TRIAL);
    for (at, byte) in text.bytes().enumerate() {
        work += match byte {
            b'[' | b'{' => BRACKET_WORK,
            b',' | b'\n' => 1,
            _ => continue,
        };
        if work >= trial {
            trial *= 4;
            let mut reader = Reader::new(text.split_at(at).0);
            // Any other fault may come from the cut.
            if let (Err(fault), Some(_)) = (read(&mut reader), reader.past_limit) {
                return Err(fault);
            }
        }
    }
    Ok(())
}

/// serde_yaml refuses these too, but gives no line.
fn refuse_control_characters(text: &str) -> Result<(), Fault> {
    let is_refused = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    let Some((before, _)) = text.split_once(is_refused) else { return Ok(()) };
    let message = "the file holds a NUL or other control character; save it as UTF-8 text";
    Err(Fault { line: before.split('\n').count(), message: message.to_owned() })
}

/// Where two anchors have one name, serde_yaml can give its alias the value of a third anchor.
fn refuse_repeated_anchors(text: &str) -> Result<(), Fault> {
    let aliases: HashSet<_> = names_after('*', text).collect();
    let mut lines = HashMap::default();
    for (line, source) in (1..).zip(text.lines()) {
        let is_used = |name: &&str| aliases.contains(name) && !source.trim_start().starts_with('#');
        for name in names_after('&', source).filter(is_used) {
            if let Some(first) = lines.insert(name, line) {
                let message = format!("the anchor &{name} is already on line {first}; rename one");
                return Err(Fault { line, message });
            }
        }
    }
    Ok(())
}

/// The name after each `sign` that starts a word.
fn names_after(sign: char, text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(sign).filter_map(|(at, _)| {
        let starts_word = at == 0
            || text.split_at(at).0.ends_with(|c: char| c.is_whitespace() || "[{,:?".contains(c));
        let mut words =
            text.get(at + 1..)?.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
        words.next().filter(|name| starts_word && !name.is_empty())
    })
}

/// The line itself is not quoted: it may hold a secret.
fn explain(reader: &Reader<'_>, error: &serde_yaml::Error) -> Fault {
    let (None, Some(place)) = (&reader.past_limit, error.location()) else {
        // Of serde_yaml's own errors, only its limit on aliases comes with no place.
        let message = reader.past_limit.clone().unwrap_or_else(too_many_aliases);
        return Fault { line: reader.furthest_line, message };
    };
    let line = place.line();
    let source = reader.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let cure = match source.trim_start_matches([' ', '-']).chars().next() {
        Some('*') => "; put quotes around a pattern that starts with `*`",
        Some('\t') => "; indent with spaces, not tabs",
        Some('`') => "; remove the Markdown fence",
        _ if reader.text.contains('\u{a0}') => {
            "; the file holds no-break spaces, which are not spaces to YAML"
        }
        _ => "",
    };
    Fault { line, message: format!("not valid YAML: {}{cure}", printable(error.to_string())) }
}
