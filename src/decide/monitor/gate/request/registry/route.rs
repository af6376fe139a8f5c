//! Matches a path against a route's pattern, and writes a new path from what it found.

use super::field::is_well_formed;

/// No field is longer.
const MAX_FIELD: usize = 255;

/// What each `{field}` of a pattern stood for.
#[derive(Debug, Default)]
pub(super) struct Fields<'p>(Vec<(&'static str, &'p str)>);

impl<'p> Fields<'p> {
    /// `path` is decoded. A field that a pattern has twice stands for the same text.
    pub fn of(pattern: &'static str, path: &'p str) -> Option<Self> {
        let mut fields = Self::default();
        fields.take(pattern, path).then_some(fields)
    }

    pub fn get(&self, field: &str) -> Option<&'p str> {
        self.0.iter().find(|(name, _)| *name == field).map(|(_, text)| *text)
    }

    /// The pattern, with each field's text as `write` gives it.
    pub fn fill(&self, pattern: &str, write: impl Fn(&str, &str) -> String) -> String {
        let part = |(index, part): (usize, &str)| match index % 2 {
            0 => part.to_owned(),
            _ => write(part, self.get(part).unwrap_or_default()),
        };
        pattern.split(['{', '}']).enumerate().map(part).collect()
    }

    fn take(&mut self, pattern: &'static str, path: &'p str) -> bool {
        let Some((literal, rest)) = pattern.split_once('{') else { return pattern == path };
        let (Some(path), Some((field, rest))) = (path.strip_prefix(literal), rest.split_once('}'))
        else {
            return false;
        };
        if let Some(text) = self.get(field) {
            return path.strip_prefix(text).is_some_and(|path| self.take(rest, path));
        }
        let next = rest.split('{').next().unwrap_or_default();
        let ends = if rest.is_empty() { path.len() } else { 0 }..=path.len().min(MAX_FIELD);
        for (text, after) in ends.filter_map(|end| path.split_at_checked(end)) {
            if after.starts_with(next) && is_well_formed(field, text) {
                self.0.push((field, text));
                if self.take(rest, after) {
                    return true;
                }
                self.0.pop();
            }
        }
        false
    }
}
