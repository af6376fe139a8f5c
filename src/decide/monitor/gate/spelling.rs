//! The owner's own names for repositories and hosts: git's `insteadOf`, and ssh's aliases.

use crate::decide::monitor::Setting;
use crate::decide::policy::{RemoteUrl, Scheme, wildcard_match};

#[derive(Debug, Default)]
pub struct Spellings {
    pub rewrites: Vec<Rewrite>,
    pub ssh_hosts: Vec<SshHost>,
}

/// `url.TO.insteadOf = FROM`, or `pushInsteadOf`.
#[derive(Debug)]
pub struct Rewrite {
    pub from: String,
    pub to: String,
    pub is_for_push: bool,
}

impl Rewrite {
    pub fn of(Setting { key, value }: &Setting) -> Option<Self> {
        let is_for_push = match (key.section.as_str(), key.name.as_str()) {
            ("url", "insteadof") => false,
            ("url", "pushinsteadof") => true,
            _ => return None,
        };
        Some(Self { from: value.clone(), to: key.subsection.clone()?, is_for_push })
    }
}

/// A `Host` section of ssh's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SshHost {
    pub patterns: Vec<String>,
    /// `HostName`.
    pub name: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
}

impl SshHost {
    fn covers(&self, host: &str) -> bool {
        let matches = |pattern: &str| wildcard_match(pattern.as_bytes(), host.as_bytes());
        self.patterns.iter().any(|pattern| matches(pattern))
            && !self.patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
    }
}

impl Spellings {
    /// The URL that the owner's git would use for `url`: the longest prefix wins, and of those the first.
    pub fn rewrite(&self, url: &str, is_push: bool) -> String {
        let fits = |rule: &&Rewrite| url.starts_with(&rule.from) && (is_push || !rule.is_for_push);
        let rules = self.rewrites.iter().rev().filter(fits);
        match rules.max_by_key(|rule| (rule.is_for_push, rule.from.len())) {
            Some(rule) => url.replacen(&rule.from, &rule.to, 1),
            None => url.to_owned(),
        }
    }

    /// `url` with the host, user and port that the owner's ssh would use.
    pub fn resolve(&self, url: &RemoteUrl) -> RemoteUrl {
        let applies = |section: &&SshHost| url.scheme == Scheme::Ssh && section.covers(&url.host);
        let sections = || self.ssh_hosts.iter().filter(applies);
        let name = sections().find_map(|section| section.name.as_ref());
        RemoteUrl {
            host: name.map_or_else(|| url.host.clone(), |name| name.replace("%h", &url.host)),
            user: url.user.clone().or_else(|| sections().find_map(|section| section.user.clone())),
            port: url.port.or_else(|| sections().find_map(|section| section.port)),
            ..url.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::monitor::Key;

    #[test]
    fn the_longest_prefix_that_fits_is_rewritten() {
        let setting = |(name, from, to): (&str, &str, &str)| {
            let key = Key { section: "url".into(), subsection: Some(to.into()), name: name.into() };
            Rewrite::of(&Setting { key, value: from.into() })
        };
        let settings = [
            ("insteadof", "a:", "fetch:"),
            ("insteadof", "longer:", "other:"),
            ("pushinsteadof", "a:", "push:"),
            ("unknown", "a:b", "other:"),
        ];
        let rewrites = settings.into_iter().filter_map(setting).collect();
        let spellings = Spellings { rewrites, ..Spellings::default() };
        assert_eq!([false, true].map(|it| spellings.rewrite("a:b", it)), ["fetch:b", "push:b"]);
    }

    #[test]
    fn an_alias_applies_to_ssh_unless_it_excludes_the_host() {
        let patterns = vec!["*.corp".into(), "!old.corp".into()];
        let alias = SshHost { patterns, name: Some("%h.example".into()), ..SshHost::default() };
        let spellings = Spellings { ssh_hosts: vec![alias], ..Spellings::default() };
        let host = |url: &str| spellings.resolve(&url.parse().unwrap()).host;
        assert_eq!(
            ["git.corp:a", "old.corp:a", "https://git.corp/a"].map(host),
            ["git.corp.example", "old.corp", "git.corp"]
        );
    }
}
