//! The paths that a policy writes: `filesystem.paths`, `taintfs.private` and `taintfs.writable`.

use std::path::PathBuf;

use super::Loader;
use super::yaml::{Fault, Field};
use crate::decide::policy::{Area, Conflict, Place, Rule};

impl Loader<'_> {
    pub(super) fn add_rule(&mut self, entry: &Field<'_>) -> Result<(), Fault> {
        let rule = Rule::new(entry.key, entry.level()?, self.origin(entry));
        let written = without_tail(entry.key);
        let added = if let Some(name) = written.strip_prefix("**/") {
            if name.contains('/') || name.contains("**") || [".", ".."].contains(&name) {
                return Err(entry.fault("`**/` must be followed by one name, as in \"**/*.pem\""));
            }
            let name = literal(name, true).map_err(|why| entry.fault(why))?;
            self.builder.add_name_rule(name.as_bytes(), rule)
        } else {
            let place = self.place(entry, written)?;
            self.builder.add_rule(&place, rule)
        };
        added.map_err(|Conflict(earlier)| {
            entry.fault(format!("two levels for one path: it is also {earlier}; keep one"))
        })
    }

    pub(super) fn add_own_areas(
        &mut self,
        private: &[Field<'_>],
        writable: &[Field<'_>],
    ) -> Result<(), Fault> {
        let mut privates: foldhash::HashMap<PathBuf, usize> = foldhash::HashMap::default();
        for item in private {
            let written = without_tail(item.text()?);
            let stem = written.strip_suffix('*').filter(|stem| !stem.is_empty());
            let place = self.place(item, stem.unwrap_or(written))?;
            if self.home.starts_with(&place.path) {
                return Err(item.fault("all of home cannot be private; name a place in it"));
            }
            if let Some(stem) = stem {
                self.add_stem(&self.absolute(stem));
            }
            self.builder.add_area(&place, Area::Private);
            privates.insert(place.path, item.line());
        }
        for item in writable {
            let place = self.place(item, without_tail(item.text()?))?;
            if let Some(line) = privates.get(&place.path) {
                return Err(item.fault(format!("line {line} makes this place private; keep one")));
            }
            if place.path == self.home {
                return Err(item.fault("name each entry of home that a run may write"));
            }
            self.builder.add_area(&place, Area::Writable);
        }
        Ok(())
    }

    pub(super) fn place(&mut self, field: &Field<'_>, written: &str) -> Result<Place, Fault> {
        let path = plain_start(written).and_then(|()| literal(written, false));
        let path = self.absolute(&path.map_err(|why| field.fault(why))?);
        self.resolver.resolve(&path).map_err(|stuck| field.fault(stuck))
    }
}

/// Drops a final `/`, `/*` or `/**`.
fn without_tail(written: &str) -> &str {
    let trimmed = written.trim_end_matches('/');
    let bare =
        trimmed.strip_suffix("/**").or_else(|| trimmed.strip_suffix("/*")).unwrap_or(trimmed);
    match bare.trim_end_matches('/') {
        "" if written.starts_with('/') => "/",
        bare => bare,
    }
}

/// Refuses what would pass for a relative path, cover nothing, and surely mean something else.
fn plain_start(written: &str) -> Result<(), &'static str> {
    match written.chars().next() {
        None => Err("the path is empty"),
        Some('$') => Err("variables are not expanded; write `~` for the home directory"),
        Some('~') if written != "~" && !written.starts_with("~/") => {
            Err("`~` must stand alone or before `/`; write another user's home in full")
        }
        Some('“' | '”' | '„' | '‘' | '’' | '«') => {
            Err("these are typographic quotes; use \" instead")
        }
        Some(first) if first.is_whitespace() => Err("the path starts with a space; remove it"),
        Some(_) => Ok(()),
    }
}

/// `written` without its escapes, if it is no glob. In a NAME, `*` stays.
fn literal(written: &str, is_name: bool) -> Result<String, &'static str> {
    let mut text = String::with_capacity(written.len());
    let mut rest = written.chars();
    while let Some(next) = rest.next() {
        let after = rest.as_str();
        let is_glob = match next {
            '\\' if after.starts_with(['?', '[', ']', '{', '}'])
                || (!is_name && after.starts_with('*')) =>
            {
                text.extend(rest.next());
                continue;
            }
            '*' => !is_name,
            '?' => true,
            '[' => after.contains(']'),
            '{' => after.split_once('}').is_some_and(|(inside, _)| inside.contains(',')),
            _ => false,
        };
        if is_glob {
            return Err(
                "the only globs are a final `/*` or `/**`, and `**/NAME` with `*` in NAME; \
                        for the character itself, put a backslash before it",
            );
        }
        text.push(next);
    }
    Ok(text)
}
