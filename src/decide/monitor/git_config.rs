//! Which changes to a repository's configuration are known to be harmless. All others are held.
//!
//! A harmless change makes git run nothing, and sends the owner's push only where the session could
//! push by itself.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Monitor, is_named};
use crate::decide::label::Label;

/// The section and the name are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: Key,
    pub value: String,
}

type Values<'a> = BTreeMap<&'a Key, Vec<&'a str>>;

/// Each key's values, in order.
pub fn values(settings: &[Setting]) -> Values<'_> {
    let mut values = Values::new();
    for Setting { key, value } in settings {
        values.entry(key).or_default().push(value);
    }
    values
}

/// The keys whose values differ, sorted.
pub fn changed_keys<'a>(before: &'a [Setting], after: &'a [Setting]) -> Vec<&'a Key> {
    let (old, new) = (values(before), values(after));
    let differs = |key: &&Key| old.get(key) != new.get(key);
    let mut keys: Vec<_> = old.keys().chain(new.keys()).copied().filter(differs).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Keys with no subsection that no value makes harmful.
const INERT: [(&str, &[&str]); 9] = [
    ("user", &["name", "email"]),
    ("author", &["name", "email"]),
    ("committer", &["name", "email"]),
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "logallrefupdates",
            "ignorecase",
            "precomposeunicode",
            "symlinks",
            "autocrlf",
            "eol",
            "sparsecheckout",
            "sparsecheckoutcone",
        ],
    ),
    ("extensions", &["refstorage", "relativeworktrees", "worktreeconfig"]),
    ("index", &["sparse"]),
    ("pull", &["ff", "rebase"]),
    ("submodule", &["active"]),
    ("lfs", &["repositoryformatversion"]),
];

/// One configuration file, before and after a change.
struct Change<'a> {
    git_dir: &'a Path,
    /// The label of what the owner would push.
    label: Label,
    has_index: bool,
    before: Values<'a>,
    after: Values<'a>,
}

impl Monitor<'_> {
    /// Whether the configuration file `file` may really change from `before` to `after`.
    pub fn is_harmless_config(
        &self,
        file: &Path,
        (before, after): (&[Setting], &[Setting]),
        has_index: bool,
    ) -> bool {
        let Some(git_dir) = file.parent() else { return false };
        let changed = changed_keys(before, after);
        // The last of several values wins, also across an include, so order is part of the meaning.
        let is_kept = |setting: &&Setting| changed.binary_search(&&setting.key).is_err();
        let change = Change {
            git_dir,
            label: self.label_of_repository(git_dir),
            has_index,
            before: values(before),
            after: values(after),
        };
        // Remotes and branches mean something only together with those of the main file.
        let is_allowed_here = |key: &Key| is_named(file, "config") || key.subsection.is_none();
        before.iter().filter(is_kept).eq(after.iter().filter(is_kept))
            && changed.iter().all(|key| is_allowed_here(key) && self.is_harmless_key(&change, key))
    }

    fn is_harmless_key(&self, change: &Change, key: &Key) -> bool {
        let all = |test: &dyn Fn(&str) -> bool| {
            change.after.get(key).into_iter().flatten().all(|value| test(value))
        };
        let may_push = |url: &str| self.may_push_to(url, change.git_dir, change.label);
        match (key.section.as_str(), key.subsection.as_deref(), key.name.as_str()) {
            // It decides how an index is parsed, and the index was judged under the old value.
            ("extensions", None, "objectformat") => !change.has_index,
            // A relative `core.hooksPath` starts elsewhere in a bare repository.
            ("core", None, "bare") => {
                !change.before.contains_key(key)
                    && (!change.has_index || all(&|value| value == "false"))
            }
            ("core", None, "worktree") => all(&|path| self.is_submodule_path(change.git_dir, path)),
            (section, None, name) => {
                INERT.iter().any(|(known, names)| *known == section && names.contains(&name))
            }
            ("branch", Some(_), "merge" | "rebase" | "description" | "vscode-merge-base") => true,
            ("branch", Some(_), "remote") => {
                let remote = |values| last(values, key).or_else(|| default_remote(values));
                let (old, new) = (remote(&change.before), remote(&change.after));
                let is_only = |new| remotes(&change.after) == [new];
                new.is_none_or(|new| {
                    let urls = push_urls(&change.after, new);
                    new == "."
                        || (!urls.is_empty()
                            && (old == Some(new) || is_only(new) || urls.into_iter().all(may_push)))
                })
            }
            ("remote", Some(_), "url") => {
                let only_urls = |values| match remotes(values)[..] {
                    [only] => Some(push_urls(values, only)),
                    _ => None,
                };
                let is_renamed = only_urls(&change.before)
                    .is_some_and(|old| Some(old) == only_urls(&change.after));
                // Without its remote, a push goes to the default one.
                let fallback = default_remote(&change.after).filter(|name| {
                    !change.after.contains_key(key) && default_remote(&change.before) != Some(name)
                });
                let fallback = fallback.map(|name| push_urls(&change.after, name));
                // A remote has the URLs of every included file too.
                let has_includes =
                    change.after.keys().any(|key| key.section.starts_with("include"));
                is_renamed
                    || (!has_includes
                        && all(&may_push)
                        && fallback.into_iter().flatten().all(may_push))
            }
            ("remote", Some(remote), "fetch" | "tagopt") => {
                !change.after.contains_key(key) || !push_urls(&change.after, remote).is_empty()
            }
            // Git then fetches by itself, whatever objects the session has named.
            ("remote", Some(remote), "promisor" | "partialclonefilter") => {
                let urls = push_urls(&change.after, remote);
                !change.after.contains_key(key)
                    || (!urls.is_empty() && urls.into_iter().all(may_push))
            }
            ("submodule", Some(_), "url") => all(&may_push),
            ("submodule", Some(_), "active") => true,
            ("submodule", Some(_), "update") => {
                all(&|how| ["checkout", "merge", "rebase", "none"].contains(&how))
            }
            _ => false,
        }
    }

    /// Whether `written` is an ordinary work tree that points back to `git_dir`, as a submodule's does.
    fn is_submodule_path(&self, git_dir: &Path, written: &str) -> bool {
        self.follow(git_dir, written.as_ref()).is_some_and(|dir| {
            self.layout.git_dir_of(&dir) == git_dir
                && !dir.join(".git").starts_with(git_dir)
                && !self.policy.home().starts_with(&dir)
                && self.is_ordinary_work_tree(&dir)
        })
    }
}

fn last<'a>(values: &Values<'a>, key: &Key) -> Option<&'a str> {
    values.get(key)?.last().copied()
}

fn remotes<'a>(values: &Values<'a>) -> Vec<&'a str> {
    let is_url = |key: &&&Key| key.section == "remote" && key.name == "url";
    values.keys().filter(is_url).filter_map(|key| key.subsection.as_deref()).collect()
}

/// Where a branch with no remote of its own is pushed: to the only remote, else to `origin`.
fn default_remote<'a>(values: &Values<'a>) -> Option<&'a str> {
    match remotes(values)[..] {
        [only] => Some(only),
        ref several => several.iter().copied().find(|name| *name == "origin"),
    }
}

fn push_urls<'a>(values: &Values<'a>, remote: &str) -> Vec<&'a str> {
    let key = |name: &str| Key {
        section: "remote".into(),
        subsection: Some(remote.into()),
        name: name.into(),
    };
    ["url", "pushurl"].iter().filter_map(|name| values.get(&key(name))).flatten().copied().collect()
}
