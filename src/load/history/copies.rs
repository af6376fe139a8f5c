//! The blobs that are copies of higher files, and the levels that they give a store.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::work_trees::{Bearing, WorkTrees};
use crate::decide::label::Compartments;
use crate::decide::level::Level;
use crate::decide::monitor::{Original, rule_for_copy};
use crate::decide::policy::{Origin, Policy, Rule};

/// One blob under one name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Copy {
    /// In hexadecimal. Empty for an LFS object that no blob points to.
    pub blob: String,
    /// Relative to a work tree. `None` for a credential whose name is lost.
    pub path: Option<OsString>,
    pub holder: Holder,
    /// `None` until the blob has been seen: a partial clone fetches it late.
    pub shows_credential: Option<bool>,
    /// The LFS object that it points to, by its path in the git directory.
    pub lfs_object: Option<String>,
    /// The files in the git directory that hold it. One stays here until it is deleted, whatever a
    /// session does to its contents or its index.
    pub files: BTreeSet<String>,
}

/// What gives a copy its name. Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Holder {
    /// It was staged once. Only the files that hold it are raised, so git goes on working.
    Nothing,
    Index,
    Commit,
}

impl Copy {
    pub fn new(blob: String, path: Option<&OsStr>, holder: Holder) -> Self {
        let path = path.map(OsStr::to_owned);
        Self {
            blob,
            path,
            holder,
            shows_credential: None,
            lfs_object: None,
            files: BTreeSet::new(),
        }
    }
}

/// Judges a repository's relative paths in each of its work trees.
pub(super) struct Judge<'a> {
    pub policy: &'a Policy,
    /// The level of the store's own path.
    base: Level,
    base_compartments: Compartments,
    /// Each with its own level. Of those where only names matter, the lowest stands for all.
    distinct: Vec<(&'a Path, Level)>,
    pub work_trees: &'a WorkTrees,
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Policy, git_dir: &Path, work_trees: &'a WorkTrees) -> Self {
        let class = |path: &Path| policy.classify_entry(path, true);
        let (mut distinct, uniform): (Vec<_>, Vec<_>) = work_trees
            .keys()
            .map(|path| (path.as_path(), class(path).level))
            .partition(|(path, _)| class(path).on_rule_path);
        // A work tree that holds the git directory is the one to name in a message.
        distinct.extend(
            uniform.into_iter().min_by_key(|&(path, level)| (level, !git_dir.starts_with(path))),
        );
        let store = class(&git_dir.join("objects"));
        Self {
            policy,
            base: store.level,
            base_compartments: store.compartments,
            distinct,
            work_trees,
        }
    }

    /// The place and rule that put a copy of `path` highest, if that is above the store and its work tree.
    pub fn highest(&self, path: &Path, shows_credential: bool) -> Option<(PathBuf, &'a Rule)> {
        let in_tree = |&(tree, level): &(&Path, Level)| {
            let path = tree.join(path);
            let rule = rule_for_copy(self.policy, &path, shows_credential);
            (rule.level > level.max(self.base)).then_some((path, rule))
        };
        self.distinct.iter().filter_map(in_tree).max_by_key(|(_, rule)| rule.level)
    }

    /// Changes whenever [`Self::highest`] could pick other paths. It stays the same when the repository
    /// moves, or a rule elsewhere is edited.
    pub fn fingerprint(&self) -> String {
        let kind =
            |rule: &Rule| (rule.level, rule.origin.is_stated(), rule.origin == Origin::BuiltIn);
        let rules = self.policy.path_rules();
        let in_tree = |&(tree, level): &(&Path, Level)| {
            let below = rules
                .iter()
                .filter_map(|(path, rule)| Some((path.strip_prefix(tree).ok()?, kind(rule))));
            (level, below.filter(|(path, _)| *path != Path::new("")).collect::<Vec<_>>())
        };
        let trees: BTreeSet<_> = self.distinct.iter().map(in_tree).collect();
        let names: Vec<_> =
            self.policy.name_rules().into_iter().map(|(name, rule)| (name, kind(rule))).collect();
        hex::encode(Sha256::digest(format!("{:?}", (self.base, trees, names))))
    }

    /// The highest original that holds for every object, and the highest in each file that has a copy.
    pub fn originals(&self, copies: &[Copy]) -> (Option<Original>, BTreeMap<String, Original>) {
        let mut by_file = BTreeMap::<String, Original>::new();
        let mut tracked = BTreeMap::new();
        for copy in copies.iter().filter(|copy| !copy.files.is_empty()) {
            let Some(original) = self.original(copy) else { continue };
            for file in &copy.files {
                if by_file.get(file).is_none_or(|known| known.level < original.level) {
                    by_file.insert(file.clone(), original.clone());
                }
            }
            // An LFS object outlives a purge of its pointer.
            if copy.holder > Holder::Nothing
                && copy.files.iter().any(|file| file.starts_with("objects/"))
            {
                tracked.insert((original.level, original.path.clone()), original);
            }
        }
        let compartments = self.compartments();
        by_file.values_mut().for_each(|original| original.compartments = compartments);
        let others = tracked.len().saturating_sub(1);
        let file = tracked.pop_last().map(|(_, original)| Original { others, ..original });
        let highest = self.sources().chain(file).max_by_key(|original| original.level);
        (highest.map(|original| Original { compartments, ..original }), by_file)
    }

    /// Each object may be a copy from any compartment that a work tree is in or holds.
    fn compartments(&self) -> Compartments {
        let all =
            self.work_trees.iter().map(|(path, bearing)| self.compartments_of(path, *bearing));
        all.fold(Compartments::NONE, Compartments::union)
    }

    fn compartments_of(&self, work_tree: &Path, bearing: Bearing) -> Compartments {
        let own =
            (bearing == Bearing::Source).then(|| self.policy.classify(work_tree).compartments);
        self.policy.compartments_below(work_tree).union(own.unwrap_or_default())
    }

    fn original(&self, copy: &Copy) -> Option<Original> {
        let Some(path) = &copy.path else {
            return Some(Original {
                path: None,
                level: Level::Restricted,
                compartments: Compartments::NONE,
                rule: String::new(),
                others: 0,
            });
        };
        let (path, rule) = self.highest(path.as_ref(), copy.shows_credential.unwrap_or(true))?;
        Some(original(&path, rule))
    }

    /// The work trees that are above the store as a whole.
    fn sources(&self) -> impl Iterator<Item = Original> {
        self.work_trees.iter().filter_map(|(path, &bearing)| {
            let original = original(path, self.policy.classify_entry(path, true).rule);
            let compartments = self.compartments_of(path, bearing);
            if bearing == Bearing::Source && original.level > self.base {
                return Some(original);
            }
            let rule = format!("taintfs.compartments {compartments}");
            (!compartments.is_subset(self.base_compartments)).then_some(Original {
                level: self.base,
                rule,
                ..original
            })
        })
    }
}

fn original(path: &Path, rule: &Rule) -> Original {
    Original {
        path: Some(path.into()),
        level: rule.level,
        compartments: Compartments::NONE,
        rule: rule.to_string(),
        others: 0,
    }
}
