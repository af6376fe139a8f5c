//! The changes to a body that turn its web search off. Every other byte is sent as it came.

use std::ops::Range;

use serde::de::IgnoredAny;

pub(super) struct Edit {
    range: Range<usize>,
    /// What takes its place. With nothing, it is an item of a list, and a comma goes too.
    text: Option<&'static str>,
}

impl Edit {
    /// Makes the `true` at this offset `false`.
    pub fn switch_off(at: usize) -> Self {
        Self { range: at..at + "true".len(), text: Some("false") }
    }

    /// Removes the object whose first name is at this offset, if that is an item of a list.
    pub fn remove_item(json: &str, first_name: usize) -> Option<Self> {
        let before = json.get(..first_name)?.strip_suffix('"')?.trim_end().strip_suffix('{')?;
        let rest = json.get(before.len()..).filter(|_| before.trim_end().ends_with(['[', ',']))?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        Some(Self { range: before.len()..before.len() + values.byte_offset(), text: None })
    }
}

pub(super) fn apply(json: &str, mut edits: Vec<Edit>) -> Option<String> {
    edits.sort_unstable_by_key(|edit| edit.range.start);
    let (mut sent, mut done) = (String::with_capacity(json.len() + edits.len()), 0);
    for Edit { range, text } in edits {
        // It is inside an item that has been removed.
        if range.start < done {
            continue;
        }
        sent.push_str(json.get(done..range.start)?);
        done = range.end;
        if let Some(text) = text {
            sent.push_str(text);
        } else if let Some(kept) = sent.trim_end().strip_suffix(',') {
            sent.truncate(kept.len());
        } else if let Some(rest) = json.get(done..)?.trim_start().strip_prefix(',') {
            done = json.len() - rest.len();
        }
    }
    sent.push_str(json.get(done..)?);
    Some(sent)
}
