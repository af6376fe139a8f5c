//! Finds the credentials in a file of settings, and takes them out.

use toml_edit::visit_mut::{self, VisitMut};
use toml_edit::{Array, DocumentMut, Table, TableLike, Value};

use super::url::{proxies_without_logins, without_logins};
use super::{format, xml};
use crate::decide::policy::registries::Format;
use crate::decide::secret::{self, is_secret_variable};

/// A setting whose name has one of these holds a credential, or leads to one.
const SECRET_WORDS: [&str; 8] =
    ["auth", "token", "pass", "secret", "key", "credential", "otp", "client-cert"];

/// Those of such settings that only say how to log in, or who the author of a package is.
const HARMLESS_WORDS: [&str; 3] = ["-author", ".author", "-provider"];

/// Whether to drop a setting, given its name and, if that is text, its value.
type Test = fn(&str, Option<&str>) -> bool;

impl Format {
    /// The value of a variable or setting of this tool's, with no login in any URL.
    pub fn without_logins(self, value: &str) -> String {
        if self == Self::GoEnv { proxies_without_logins(value) } else { without_logins(value) }
    }
}

/// The file without its credentials and comments. `None` if it is malformed.
pub(super) fn credentials(format: Format, file: &[u8]) -> Option<String> {
    // npm's settings for one host start with its address, and are all about logging in. Maven's proxies
    // go too, since a run reaches them only through its own.
    let test: Test = |name, value| {
        is_secret(name, value) || name.starts_with("//") || ["servers", "proxies"].contains(&name)
    };
    without(format, &logins(format, &format::text_of(file)), test)
}

/// Whether a credential is written out in the file. A reference to a variable is none.
pub fn holds_credential(format: Format, file: &[u8]) -> bool {
    let test: Test = |name, value| {
        let is_literal = |value: &str| {
            let value = value.trim_matches(['"', '\'']);
            let is_reference =
                value.starts_with("${") && value.ends_with('}') && !value.contains(":-");
            !is_reference && !["", "true", "false"].contains(&value)
        };
        let is_harmless = HARMLESS_WORDS.iter().any(|word| name.contains(word));
        name == "httpHeaders"
            || (!is_harmless && value.is_some_and(is_literal) && is_secret(name, value))
    };
    let text = &*format::text_of(file);
    let [kept, all] = [test, |_, _| false]
        .map(|test| without(format, text, test).unwrap_or_else(|| lines(format, text, test)));
    let is_in_comment = |line: &str| {
        let comment = line.trim_start().strip_prefix(['#', ';']).unwrap_or_default();
        let (name, value) = format::setting(comment);
        comment.contains('=') && test(name, Some(value))
    };
    kept != all
        || logins(format, text) != text
        || text.lines().any(is_in_comment)
        || secret::key_or_token(file).is_some()
}

fn logins(format: Format, text: &str) -> String {
    let line = |line: &str| match line.split_once('=') {
        Some((name, list)) if name.contains("GOPROXY") => {
            format!("{name}={}", format.without_logins(list))
        }
        _ => without_logins(line),
    };
    text.split_inclusive('\n').map(line).collect()
}

fn is_secret(name: &str, value: Option<&str>) -> bool {
    // A scope or a URL may have any word in it.
    let name = if name.ends_with(":registry") || name.contains("://") { "" } else { name };
    let has = |word: &str| name.to_ascii_lowercase().contains(word);
    // A proxy's address needs no scheme.
    let is_login =
        |value: &str| has("proxy") && value.split('/').next().is_some_and(|it| it.contains('@'));
    SECRET_WORDS.into_iter().any(has)
        || name == "master"
        || value
            .is_some_and(|it| is_login(it) || is_secret_variable(name.as_bytes(), it.as_bytes()))
}

/// The text without its comments, and the settings that meet the test.
fn without(format: Format, text: &str, test: Test) -> Option<String> {
    match format {
        Format::Npmrc | Format::Yarn1 | Format::Pip | Format::GoEnv | Format::Gradle => {
            Some(lines(format, text, test))
        }
        Format::Yarn2 => serde_yaml::to_string(&yaml(format::yaml(text)?, test)).ok(),
        Format::Bun | Format::Uv | Format::Cargo => toml(text, test),
        Format::Maven => maven(text, test),
    }
}

fn lines(format: Format, text: &str, test: Test) -> String {
    let (mut kept, mut is_dropped, mut continues) = (String::new(), false, false);
    for line in text.lines() {
        let (name, value) = format::setting(line);
        if !continues && name.starts_with(['#', ';', '!']) {
            continue;
        }
        let is_indented = format == Format::Pip && line.starts_with(char::is_whitespace);
        if !continues {
            is_dropped =
                (is_dropped && is_indented && !line.contains('=')) || test(name, Some(value));
        }
        continues = format == Format::Gradle && line.ends_with('\\');
        let line = if matches!(format, Format::Npmrc | Format::Yarn1) {
            before_comment(line)
        } else {
            line
        };
        kept.extend([line, "\n"].into_iter().filter(|_| !is_dropped));
    }
    kept
}

fn before_comment(line: &str) -> &str {
    let (mut is_quoted, mut previous) = (false, ' ');
    let is_start = |c: char| {
        is_quoted ^= c == '"';
        std::mem::replace(&mut previous, c).is_whitespace() && !is_quoted && matches!(c, '#' | ';')
    };
    line.split(is_start).next().unwrap_or(line)
}

fn yaml(value: serde_yaml::Value, test: Test) -> serde_yaml::Value {
    match value {
        serde_yaml::Value::Mapping(entries) => {
            let kept = entries.into_iter().filter(|(name, value)| {
                value.is_mapping() || !name.as_str().is_some_and(|name| test(name, value.as_str()))
            });
            serde_yaml::Value::Mapping(
                kept.map(|(name, value)| (name, yaml(value, test))).collect(),
            )
        }
        serde_yaml::Value::Sequence(items) => items.into_iter().map(|it| yaml(it, test)).collect(),
        other => other,
    }
}

/// Comments are kept in the decor of the things beside them, so it clears all of that.
struct Remover(Test);

impl VisitMut for Remover {
    fn visit_table_like_mut(&mut self, table: &mut dyn TableLike) {
        let secrets = table.iter().filter(|(name, item)| {
            // A variable in cargo's `[env]` may be a table with a `value`.
            let value = item.get("value").unwrap_or(item);
            !value.is_table_like() && self.0(name, value.as_str())
        });
        for name in secrets.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            table.remove(&name);
        }
        table.iter_mut().for_each(|(mut key, _)| key.fmt());
        visit_mut::visit_table_like_mut(self, table);
    }

    fn visit_table_mut(&mut self, table: &mut Table) {
        table.decor_mut().clear();
        visit_mut::visit_table_mut(self, table);
    }

    fn visit_value_mut(&mut self, value: &mut Value) {
        value.decor_mut().clear();
        if let Value::InlineTable(table) = value {
            // A new table has no comment before its closing brace.
            *table = std::mem::take(table).into_iter().collect();
        }
        visit_mut::visit_value_mut(self, value);
    }

    fn visit_array_mut(&mut self, array: &mut Array) {
        array.set_trailing("");
        visit_mut::visit_array_mut(self, array);
    }
}

fn toml(text: &str, test: Test) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    Remover(test).visit_document_mut(&mut document);
    document.set_trailing("");
    Some(document.to_string())
}

fn maven(text: &str, test: Test) -> Option<String> {
    let (mut kept, mut from) = (String::new(), 0);
    for xml::Element { name, span, content, children } in xml::elements(text)? {
        if span.start >= from
            && (name.is_empty() || test(&name, children.is_empty().then_some(content)))
        {
            kept += text.get(from..span.start)?;
            from = span.end;
        }
    }
    Some(kept + text.get(from..)?)
}
