//! Fitting any number of files into a few lines, by giving a directory one line for all that is in it.

use std::collections::BTreeMap;

use super::files::{Entry, Files, Outcome};
use crate::enforce::activity::{How, bulk_directory};
use crate::tools::words;

#[derive(Debug, PartialEq)]
pub struct Line {
    /// A directory's ends in `/`. One that stands for only the files in it ends in `/*`.
    pub path: String,
    pub note: String,
}

/// A path that takes a line unless it is folded.
struct Leaf<'a> {
    path: &'a str,
    /// `None` stands for the entries that lost their names.
    entry: Option<&'a Entry>,
    weight: u64,
}

/// The leaves of one line.
struct Bunch<'l, 'a> {
    leaves: Vec<&'l Leaf<'a>>,
    /// They all lie in this directory, which ends in `/`.
    directory: &'a str,
    is_files_only: bool,
}

/// At most `limit` lines. Directories are opened from the top for as long as that fits, but never one
/// that a tool fills, unless `project` is in it.
pub fn fold(files: &Files, project: Option<&str>, limit: usize) -> Vec<Line> {
    let leaves = leaves(files);
    let Some(all) = Bunch::of(leaves.iter().collect(), false) else { return Vec::new() };
    let (mut open, mut done) = (vec![all], Vec::new());
    let mut lines = 1;
    while !open.is_empty() {
        open.sort_by_key(|bunch| bunch.leaves.len());
        for bunch in std::mem::take(&mut open) {
            let is_closed = bunch.leaves.len() == 1 || bunch.is_files_only;
            if is_closed || bunch.bulk(project).is_some() {
                done.push(bunch);
                continue;
            }
            let fits = |parts: &Vec<Bunch>| lines + parts.len() <= limit + 1;
            match [false, true].into_iter().map(|joined| bunch.split(joined)).find(fits) {
                Some(parts) => {
                    lines += parts.len() - 1;
                    open.extend(parts);
                }
                None => done.push(bunch),
            }
        }
    }
    let mut lines = Vec::from_iter(done.iter().map(|bunch| bunch.line(project)));
    lines.sort_by(|a, b| a.path.cmp(&b.path));
    lines
}

/// A directory takes a line only if it was renamed, or if there are no files at all.
fn leaves(files: &Files) -> Vec<Leaf<'_>> {
    let has_files = files.count() > 0;
    let is_shown = |entry: &&Entry| {
        let is_renamed = entry.counts.how.intersects(How::RENAMED);
        !entry.is_directory() || is_renamed || !has_files
    };
    let named = files.lasting().filter(is_shown);
    let named = named.map(|entry| Leaf { path: &entry.path, entry: Some(entry), weight: 1 });
    let dropped = files.dropped.iter().map(|(path, &weight)| Leaf { path, entry: None, weight });
    let mut leaves = Vec::from_iter(named.chain(dropped));
    leaves.sort_by_key(|leaf| leaf.path);
    leaves
}

impl<'l, 'a> Bunch<'l, 'a> {
    /// `leaves` are sorted, so what the first and last share, all do.
    fn of(leaves: Vec<&'l Leaf<'a>>, is_files_only: bool) -> Option<Self> {
        let (first, last) = (leaves.first()?.path, leaves.last()?.path);
        let shared = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
        let end = memchr::memrchr(b'/', &first.as_bytes()[..shared]).map_or(0, |slash| slash + 1);
        Some(Self { leaves, directory: &first[..end], is_files_only })
    }

    fn bulk(&self, project: Option<&str>) -> Option<&'a str> {
        let start = project.filter(|root| self.directory.starts_with(root)).map_or(0, str::len);
        let bulk = &self.directory[..start + bulk_directory(&self.directory[start..])?.len()];
        (!project.is_some_and(|root| root.starts_with(bulk))).then_some(bulk)
    }

    /// A part for each subdirectory, and for each file unless they are `joined`.
    fn split(&self, joined: bool) -> Vec<Self> {
        let subdirectory =
            |leaf: &Leaf<'a>| Some(leaf.path[self.directory.len()..].split_once('/')?.0);
        let (mut files, mut parts) = (Vec::new(), Vec::new());
        let together = |a: &&Leaf<'a>, b: &&Leaf<'a>| {
            subdirectory(a).is_some_and(|name| Some(name) == subdirectory(b))
        };
        for part in self.leaves.chunk_by(together) {
            match part {
                [file] if joined && subdirectory(file).is_none() => files.push(*file),
                _ => parts.extend(Self::of(part.to_vec(), false)),
            }
        }
        parts.extend(Self::of(files, true));
        parts
    }

    fn line(&self, project: Option<&str>) -> Line {
        if let [Leaf { entry: Some(entry), .. }] = self.leaves[..] {
            let slash = if entry.is_directory() && entry.path != "/" { "/" } else { "" };
            return Line { path: format!("{}{slash}", entry.path), note: describe(entry).into() };
        }
        let mut amounts = BTreeMap::<(bool, Option<Outcome>, &str), u64>::new();
        for leaf in &self.leaves {
            let is_directory = leaf.entry.is_some_and(Entry::is_directory);
            let outcome = leaf.entry.and_then(Entry::outcome);
            let noun = if is_directory { "directory" } else { "file" };
            *amounts.entry((leaf.entry.is_none(), outcome, noun)).or_default() += leaf.weight;
        }
        let amounts = amounts.into_iter().map(|((is_dropped, outcome, noun), count)| {
            let counted = words::counted(count, noun);
            match outcome {
                _ if is_dropped => format!("up to {counted} whose names were dropped"),
                Some(outcome) => format!("{counted} {}", outcome.name()),
                None => counted,
            }
        });
        let path = match self.bulk(project) {
            Some(bulk) => format!("{bulk}/"),
            None => format!("{}{}", self.directory, if self.is_files_only { "*" } else { "" }),
        };
        Line { path, note: Vec::from_iter(amounts).join(", ") }
    }
}

fn describe(entry: &Entry) -> &'static str {
    let how = entry.counts.how - How::DIRECTORY;
    match entry.outcome() {
        None if entry.is_directory() => "listed",
        None => "",
        Some(Outcome::Removed) if !how.contains(How::REMOVED) => "renamed away",
        Some(Outcome::Created) if how.contains(How::RENAMED_HERE) => "created or renamed",
        Some(Outcome::Created) if how.contains(How::LINKED) => "linked",
        Some(Outcome::Modified) if how == How::ATTRIBUTES => "attributes changed",
        Some(Outcome::Modified) if how - How::ATTRIBUTES == How::MODE => "mode changed",
        Some(outcome) => outcome.name(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::enforce::activity::{Counts, Traffic};

    fn lines(paths: impl Iterator<Item = String>, project: &str, limit: usize) -> Vec<String> {
        let counts = Counts { first: 0, last: 0, how: How::empty(), traffic: Traffic::CALL };
        let entries = paths.map(|path| Entry { path, counts, taint: None }).collect();
        let lines = fold(&Files { entries, ..Files::default() }, Some(project), limit);
        lines.iter().map(|line| format!("{} {}", line.path, line.note).trim().into()).collect()
    }

    #[test]
    fn a_tools_directory_takes_one_line_unless_the_project_is_in_it() {
        let modules = (0..50_000).map(|n| format!("/vendor/p/node_modules/m{}/{n}.js", n / 50));
        let own = ["/vendor/p/src/é", "/vendor/p/src/è", "/x"].map(String::from);
        assert_eq!(
            lines(modules.chain(own), "/vendor/p", 5000),
            ["/vendor/p/node_modules/ 50,000 files", "/vendor/p/src/è", "/vendor/p/src/é", "/x"]
        );
    }

    #[test]
    fn small_directories_are_opened_first_and_the_limit_holds() {
        let paths = || {
            let loose = (0..30).map(|n| format!("/p/{n}"));
            let large = (0..30).map(|n| format!("/p/large/{n}/file"));
            loose.chain(large).chain(["/p/small/a", "/p/small/b"].map(String::from))
        };
        let expected = ["/p/* 30 files", "/p/large/ 30 files", "/p/small/a", "/p/small/b"];
        assert_eq!(lines(paths(), "/p", 10), expected);
        assert!((1..70).all(|limit| lines(paths(), "/p", limit).len() <= limit));
        assert_eq!(lines(paths(), "/p", 62).len(), 62);
    }
}
