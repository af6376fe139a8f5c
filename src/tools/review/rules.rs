//! Rules that match nothing, and rules that Triggerfish reads differently.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use super::{Finding, Kind};
use crate::decide::policy::{Origin, Policy, Rule, wildcard_match};
use crate::load::config::defaults;
use crate::os::real;
use crate::os::text::printable;

pub(super) fn review(policy: &Policy, file: Option<&Path>) -> Vec<Finding> {
    let path_rules = policy.path_rules();
    let by_path: foldhash::HashMap<_, _> =
        path_rules.iter().map(|(path, rule)| (path.as_path(), *rule)).collect();
    let is_shared = file.is_some_and(|file| file.ends_with("triggerfish.yaml"));
    let has_triggerfish = is_shared || real::open(&policy.home().join(".triggerfish")).is_ok();
    let mut findings = Vec::new();
    let mut differs = |rule: &dyn ToString, how: String| {
        if has_triggerfish {
            findings.push(Finding::new(Kind::Triggerfish, rule.to_string(), how));
        }
    };
    let mut unmatched = Vec::new();

    for (path, rule) in path_rules.iter().filter(|(_, rule)| position(rule).is_some()) {
        let metadata = real::open(path).and_then(|entry| File::from(entry).metadata());
        let is_missing = |error: &std::io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        if metadata.as_ref().is_err_and(is_missing) && !is_precaution(rule) {
            unmatched.push(Finding::new(Kind::MatchesNothing, rule, "nothing is at this path"));
        }
        let above = path.ancestors().skip(1).filter_map(|dir| by_path.get(dir));
        let earlier = above.filter(|other| {
            is_prefix(other) && position(other).is_some_and(|at| Some(at) < position(rule))
        });
        let is_file = metadata.is_ok_and(|metadata| !metadata.is_dir());
        if let Some(first) =
            earlier.min_by_key(|other| position(other)).filter(|first| first.level != rule.level)
        {
            differs(rule, format!("there the first match wins, which is {first}"));
        } else if !is_prefix(rule) && !is_file && (is_shared || !is_precaution(rule)) {
            differs(
                rule,
                "there a path without /* is exact, and covers nothing below it".to_owned(),
            );
        } else if is_shared && !key(rule).starts_with(['/', '~']) {
            differs(rule, "there a relative path starts at the working directory".to_owned());
        }
    }
    for (_, rule) in
        policy.name_rules().iter().filter(|(_, rule)| is_shared && position(rule).is_some())
    {
        differs(rule, "there **/NAME matches nothing".to_owned());
    }
    let domains = &policy.gates().domains;
    for (index, (pattern, level)) in domains.iter().enumerate() {
        let port = pattern.port().unwrap_or_default();
        let first = domains[..index].iter().find(|(other, _)| other.matches(pattern.host(), port));
        if let Some((first, _)) = first.filter(|(_, other)| other != level) {
            differs(&pattern.rule, format!("there the first match wins, which is {}", first.rule));
        }
    }
    findings.extend(unmatched);
    findings
}

/// An acknowledgement that is left over would hide the finding if it came back.
pub(super) fn stale_acknowledgements(policy: &Policy, acknowledged: &[Finding]) -> Vec<Finding> {
    let used: foldhash::HashSet<_> = acknowledged.iter().map(|finding| &finding.id).collect();
    let stale = policy.acknowledged().iter().filter(|id| !used.contains(id));
    let detail = "it is in taintfs.acknowledged, and there is no such finding";
    stale.map(|id| Finding::new(Kind::MatchesNothing, printable(id), detail)).collect()
}

/// The `**/NAME` rules that no entry of the scan has matched so far.
pub(super) struct UnmatchedNames<'p> {
    exact: foldhash::HashMap<&'p [u8], &'p Rule>,
    wild: Vec<(&'p [u8], &'p Rule)>,
}

impl<'p> UnmatchedNames<'p> {
    pub fn new(policy: &'p Policy) -> Self {
        let stated = policy
            .name_rules()
            .into_iter()
            .filter(|(_, rule)| position(rule).is_some() && !is_precaution(rule));
        let (wild, exact): (Vec<_>, Vec<_>) = stated.partition(|(name, _)| name.contains(&b'*'));
        Self { exact: exact.into_iter().collect(), wild }
    }

    pub fn see(&mut self, path: &Path) {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        self.exact.remove(name);
        self.wild.retain(|(pattern, _)| !wildcard_match(pattern, name));
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        let rules = self.exact.into_iter().chain(self.wild);
        rules.map(|(_, rule)| Finding::new(Kind::MatchesNothing, rule, "the scan met no such name"))
    }
}

fn key(rule: &Rule) -> &str {
    rule.key.as_deref().unwrap_or_default()
}

/// Where in the file the rule is. `None` for one that taintfs adds.
fn position(rule: &Rule) -> Option<usize> {
    match rule.origin {
        Origin::Line { index, .. } => Some(index),
        _ => None,
    }
}

/// Whether Triggerfish lets the rule cover what lies below its path.
fn is_prefix(rule: &Rule) -> bool {
    key(rule).ends_with("/*") || key(rule).ends_with("/**")
}

/// The built-in policy's rules are worth keeping before anything matches them.
pub(super) fn is_precaution(rule: &Rule) -> bool {
    key(rule) == "**/.env" || defaults::credential_stores().any(|store| store == key(rule))
}
