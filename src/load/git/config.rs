//! Git's configuration files, as lists of settings.

use std::path::Path;

use gix_config::file::includes::{self, conditional};
use gix_config::file::{Metadata, init};
use gix_config::path::interpolate;
use gix_config::{File, Source};

use super::files;
use crate::decide::monitor::{Key, Setting, changed_keys, values};

fn parse(text: &[u8]) -> Option<File> {
    File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()
}

/// Every setting, in the file's order. Includes are not followed. `None` if git could not read it.
pub fn settings(text: &[u8]) -> Option<Vec<Setting>> {
    let file = parse(text)?;
    let mut settings = Vec::new();
    for section in file.sections() {
        let header = section.header();
        // `[a.B]` means `[a "b"]`.
        let fold = |name: String| if header.is_legacy() { name.to_lowercase() } else { name };
        for (name, value) in section.body() {
            let key = Key {
                section: header.name().to_string().to_ascii_lowercase(),
                subsection: header.subsection_name().map(|name| fold(name.to_string())),
                name: name.to_string().to_ascii_lowercase(),
            };
            settings.push(Setting { key, value: value.to_string() });
        }
    }
    Some(settings)
}

/// The settings at `path`, with those of the files that it includes for the repository at `git_dir`.
pub fn with_includes(path: &Path, home: &Path, git_dir: Option<&Path>) -> Option<Vec<Setting>> {
    let mut includes = includes::Options::follow(
        interpolate::Context { home_dir: Some(home), ..Default::default() },
        conditional::Context { git_dir, branch_name: None },
    );
    includes.err_on_missing_config_path = false;
    let options = init::Options { includes, ignore_io_errors: true, ..Default::default() };
    let mut text = files::read(path, files::MAX_TEXT).ok()?;
    let whole = File::from_bytes_owned(&mut text, Metadata::from(Source::User).at(path), options);
    settings(&whole.ok()?.to_bstring())
}

/// Whether each line that `new` adds to `old` has the form that git itself writes. On other lines,
/// git's parser and the one here might disagree about which keys are set.
pub fn adds_only_plain_lines(old: &[u8], new: &[u8]) -> bool {
    let known: foldhash::HashSet<&[u8]> = old.split(|&byte| byte == b'\n').collect();
    let mut added = new.split(|&byte| byte == b'\n').filter(|line| !known.contains(line));
    added.all(|line| str::from_utf8(line).is_ok_and(is_plain))
}

fn is_plain(line: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
    };
    let line = line.trim_matches([' ', '\t']);
    if line.chars().any(|letter| letter.is_control() && letter != '\t') || line.ends_with('\\') {
        return false;
    }
    if let Some(header) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let (name, quoted) = header.split_once(" \"").unwrap_or((header, "\""));
        return is_word(name)
            && quoted.strip_suffix('"').is_some_and(|inside| !inside.contains(['"', '\\']));
    }
    line.is_empty()
        || line.starts_with(['#', ';'])
        || line.split_once('=').is_some_and(|(name, value)| {
            is_word(name.trim_end_matches([' ', '\t'])) && !value.is_empty()
        })
}

/// `onto`, with each key that differs between `base` and `new` set as it is in `new`.
pub fn merge(onto: &[u8], base: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (base, new) = (settings(base)?, settings(new)?);
    let wanted = values(&new);
    let mut file = parse(onto)?;
    for key in changed_keys(&base, &new) {
        let subsection = key.subsection.as_deref().map(Into::into);
        if let Ok(mut old) = file.raw_values_mut_by(&key.section, subsection, &key.name) {
            old.delete_all();
        }
        for value in wanted.get(key).into_iter().flatten() {
            let mut section = file.section_mut_or_create_new(&key.section, subsection).ok()?;
            section.push(&key.name, *value).ok()?;
        }
    }
    Some(file.to_bstring().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_git_writes_are_plain_and_tricks_are_not() {
        for line in ["[core]", "[branch \"a/b]\"]", "\tbare = false", "name=Zoë O'Neil", "# a", ""]
        {
            assert!(is_plain(line), "{line:?}");
        }
        let tricks =
            ["[core] pager = x", "[a.b]", "[a \"b\\\"]", "a = b\\", "a = b\rc", "mirror", "a ="];
        for line in tricks {
            assert!(!is_plain(line), "{line:?}");
        }
    }

    #[test]
    fn a_merge_carries_over_only_what_changed() {
        let onto = b"# mine\n[user]\n\tname = Owner\n[a]\n\tgone = 1\n";
        let base = b"[core]\n\thooksPath = x\n[a]\n\tgone = 1\n";
        let new = b"[core]\n\thooksPath = x\n[branch \"Main\"]\n\tmerge = refs/heads/main\n";
        let merged = merge(onto, base, new).unwrap();
        let expected = b"[user]\nname = Owner\n[branch \"Main\"]\nmerge = refs/heads/main\n";
        assert_eq!(settings(&merged), settings(expected));
        assert!(merged.starts_with(b"# mine\n") && adds_only_plain_lines(onto, &merged));
    }
}
