//! From text to a tree: what is checked before serde_yaml reads it, and what its errors mean.

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeSeed;

use super::tree::{Reader, too_many_aliases};
use super::{Fault, Node};
use crate::os::text::printable;

/// The estimated cost of the first prefix that is checked. A line or comma counts 1.
const FIRST_PREFIX_COST: usize = 1 << 18;
/// The scanner's time for each token grows with the number of open brackets.
const BRACKET_COST: usize = 256;

pub(in crate::load::config) fn parse(text: &str) -> Result<Node<'_>, Fault> {
    let text = text.trim_start_matches('\u{feff}');
    refuse_control_characters(text)?;
    refuse_repeated_anchors(text)?;
    check_prefixes(text)?;
    let mut reader = Reader::new(text);
    let document = read(&mut reader)?;
    reader.second_pass().map_or(Ok(document), |mut reader| read(&mut reader))
}

fn read<'t>(reader: &mut Reader<'t>) -> Result<Node<'t>, Fault> {
    let mut document = Node::null(1);
    for source in serde_yaml::Deserializer::from_str(reader.text) {
        let node = reader.deserialize(source).map_err(|error| explain(reader, &error))?;
        if document.is_null() {
            document = node;
        } else if !node.is_null() {
            let message = "a policy is one YAML document; remove the `---` above";
            return Err(Fault::new(node.line, message));
        }
    }
    Ok(document)
}

/// serde_yaml scans a whole document before it yields any of it. So that one far past a limit is refused
/// quickly, ever longer prefixes are read first.
fn check_prefixes(text: &str) -> Result<(), Fault> {
    let (mut cost, mut next_check) = (0, FIRST_PREFIX_COST);
    for (at, byte) in text.bytes().enumerate() {
        cost += match byte {
            b'[' | b'{' => BRACKET_COST,
            b',' | b'\n' => 1,
            _ => continue,
        };
        if cost >= next_check {
            next_check *= 4;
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
    Err(Fault::new(before.split('\n').count(), message))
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
                return Err(Fault::new(line, message));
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
        return Fault::new(reader.furthest_line, message);
    };
    let line = place.line();
    let source = reader.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let advice = match source.trim_start_matches([' ', '-']).chars().next() {
        Some('*') => "; put quotes around a pattern that starts with `*`",
        Some('\t') => "; indent with spaces, not tabs",
        Some('`') => "; remove the Markdown fence",
        _ if source.len() > 1024 => {
            "; the line is very long, and YAML allows a key 1,024 characters"
        }
        _ if reader.text.contains('\u{a0}') => {
            "; the file holds no-break spaces, which are not spaces to YAML"
        }
        _ => "",
    };
    Fault::new(line, format!("not valid YAML: {}{advice}", printable(error.to_string())))
}
