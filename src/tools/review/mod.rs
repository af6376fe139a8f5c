//! Reviews a policy against the machine, for `taintfs check`. It reads the real tree, so it raises no
//! mount's taint, and it runs nothing that it finds there.

mod finding;
mod git;
mod links;
mod outline;
mod rules;
mod scan;
mod secrets;
mod servers;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use finding::{Finding, Kind, Severity};
pub use outline::{BUILT_IN, Branch, Outline, Row};
pub use secrets::holds_credential;

use crate::decide::policy::Policy;
use crate::load::history::Repositories;
use crate::os::real;
use crate::os::text::printable;

#[derive(Debug, Serialize)]
pub struct Report {
    /// The policy file, or `None` for the built-in policy.
    pub policy: Option<String>,
    #[serde(flatten)]
    pub outline: Outline,
    /// The directories that were scanned, and how many entries they hold.
    pub scanned: Vec<String>,
    pub entries: u64,
    /// Problems first.
    pub findings: Vec<Finding>,
    /// The findings that the policy acknowledges. They count for nothing.
    pub acknowledged: Vec<Finding>,
}

/// What to review.
pub struct Scope<'a> {
    pub policy: &'a Arc<Policy>,
    pub history: &'a Repositories,
    pub file: Option<&'a Path>,
    /// Real paths to scan. With none: the home directory and every path that a rule names.
    pub roots: Vec<PathBuf>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// `progress` gets the number of entries so far.
pub fn review(scope: Scope<'_>, mut progress: impl FnMut(u64)) -> io::Result<Report> {
    let Scope { policy, history, file, mut roots } = scope;
    let is_whole = roots.is_empty();
    if is_whole {
        roots = policy.topmost();
        roots.push(policy.home().to_owned());
        roots.retain(|root| real::open(root).is_ok());
    }
    roots.sort();
    roots.dedup_by(|later, earlier| later.starts_with(earlier));

    let mut findings = servers::review(policy);
    let mut links = links::Links::default();
    let mut unmatched = rules::UnmatchedNames::new(policy);
    let mut repositories = git::Found::default();
    let mut entries = 0;
    let unread = scan::walk(policy, &roots, |entry| {
        entries += 1;
        progress(entries);
        links.see(entry);
        unmatched.see(entry.path);
        findings.extend(secrets::review(policy, entry));
        repositories.see(history, entry);
    })?;
    findings.extend(unread);
    findings.extend(repositories.findings(policy, history));
    findings.extend(links.findings(policy));
    if is_whole {
        findings.extend(secrets::review_stores(policy));
        findings.extend(unmatched.findings());
    }
    findings.extend(rules::review(policy, file));
    let is_acknowledged = |finding: &mut Finding| policy.acknowledged().contains(&finding.id);
    let acknowledged: Vec<_> = findings.extract_if(.., is_acknowledged).collect();
    if is_whole {
        findings.extend(rules::stale_acknowledgements(policy, &acknowledged));
    }
    findings
        .sort_by(|a, b| (a.severity, a.kind, &a.subject).cmp(&(b.severity, b.kind, &b.subject)));
    findings.dedup_by(|a, b| {
        (a.kind, &a.subject) == (b.kind, &b.subject) && a.kind == Kind::Credential
    });

    Ok(Report {
        policy: file.map(printable),
        outline: Outline::of(policy),
        scanned: roots.iter().map(|root| shown(policy, root)).collect(),
        entries,
        findings,
        acknowledged,
    })
}

/// A printable path, with `~` for the home directory.
fn shown(policy: &Policy, path: &Path) -> String {
    match path.strip_prefix(policy.home()) {
        Ok(rest) => printable(Path::new("~").iter().chain(rest).collect::<PathBuf>()),
        Err(_) => printable(path),
    }
}

/// At most `limit` bytes of a regular file in the real tree.
fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    scan::read(&File::from(real::open(path)?), limit)
}
