//! Bind mounts show one directory at several paths. All of them get one label and one guard.
//!
//! It is enough to look where either can change: at rules, guarded places and mount points.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::decide::label::Compartments;
use crate::decide::policy::{Area, Builder, Guard, Origin, Rule};
use crate::os::mounts::Mount;
use crate::os::text::printable;

pub(super) fn equalise(builder: &mut Builder, mounts: &[Mount]) {
    let table = Table::new(mounts);
    if table.overlapping.is_empty() {
        return;
    }
    equalise_compartments(builder, &table);
    let policy = builder.policy();
    let rules = policy.path_rules().into_iter().map(|(path, _)| path);
    let points = table.overlapping.iter().map(|mount| mount.point.clone());
    let mut levels: BTreeMap<PathBuf, Rule> = BTreeMap::new();
    let mut guards = Vec::new();

    for path in rules.chain(policy.guarded()).chain(points) {
        let names = table.names_of(&path);
        if names.len() < 2 {
            continue;
        }
        let classes = || names.iter().map(|name| (name, policy.classify(name)));
        // A rule for this very directory holds under each of its names, so the default has no say.
        let is_ruled = names.iter().any(|name| builder.has_rule(name));
        let deciding = classes().filter(|(_, class)| !is_ruled || class.rule.key.is_some());
        if let Some((highest, class)) = deciding.max_by_key(|(_, class)| class.level) {
            let origin =
                Origin::Implied(format!("a mount also shows it as {}", printable(highest)).into());
            let rule = Rule { origin, ..class.rule.clone() };
            levels.extend(names.iter().map(|name| (name.clone(), rule.clone())));
        }
        let guard =
            classes().map(|(_, class)| class.guard).max().filter(|&guard| guard >= Guard::Frozen);
        guards.extend(
            guard.into_iter().flat_map(|guard| names.iter().map(move |name| (name.clone(), guard))),
        );
    }

    for home in table.names_of(policy.home()) {
        builder.add_area(&home.into(), Area::Home);
    }
    for (name, guard) in guards {
        builder.add_guard(&name.into(), guard);
    }
    // Ancestors come first, so each test sees what the path now inherits.
    for (name, rule) in levels {
        if builder.policy().classify(&name).level != rule.level {
            builder.set_implied_rule(&name, rule);
        }
    }
}

/// A directory is in each compartment that any of its paths is in.
fn equalise_compartments(builder: &mut Builder, table: &Table) {
    let policy = builder.policy();
    let places = policy.compartment_places();
    let parents =
        places.iter().filter(|(_, own)| own.is_none()).flat_map(|(path, _)| table.names_of(path));
    let parents: Vec<_> = parents.collect();
    let points = table.overlapping.iter().map(|mount| &mount.point);
    let mut missing = Vec::new();
    for names in places.iter().map(|(path, _)| path).chain(points).map(|path| table.names_of(path))
    {
        let own = |name: &PathBuf| policy.classify(name).compartments;
        let all = names.iter().map(own).fold(Compartments::NONE, Compartments::union);
        missing
            .extend(names.iter().filter(|name| own(name) != all).map(|name| (name.clone(), all)));
    }
    parents.iter().for_each(|parent| builder.add_compartment_parent(&parent.into()));
    missing.iter().for_each(|(name, all)| builder.add_compartments(&name.into(), *all));
}

/// The mounts of the real tree.
struct Table<'m> {
    /// By the id of the mount that they are on. The root mount is under `None`.
    children: foldhash::HashMap<Option<u64>, Vec<&'m Mount>>,
    /// Those that show something that another shows too.
    overlapping: Vec<&'m Mount>,
}

impl<'m> Table<'m> {
    fn new(mounts: &'m [Mount]) -> Self {
        let ids: foldhash::HashSet<u64> = mounts.iter().map(|mount| mount.id).collect();
        let real = || mounts.iter().filter(|mount| !mount.is_taintfs());
        let mut children: foldhash::HashMap<_, Vec<_>> = foldhash::HashMap::default();
        for mount in real() {
            let parent = Some(mount.parent).filter(|id| *id != mount.id && ids.contains(id));
            children.entry(parent).or_default().push(mount);
        }
        let overlap = |a: &Mount, b: &Mount| {
            a.device == b.device
                && a.id != b.id
                && (a.root.starts_with(&b.root) || b.root.starts_with(&a.root))
        };
        let overlapping = real().filter(|a| real().any(|b| overlap(a, b))).collect();
        Self { children, overlapping }
    }

    /// The mount that `path` is on. As in a look-up, the first mount met on the way hides the rest.
    fn owner(&self, path: &Path) -> Option<&'m Mount> {
        let next = |id: Option<u64>| {
            let on_the_way =
                self.children.get(&id)?.iter().filter(|mount| path.starts_with(&mount.point));
            on_the_way.min_by_key(|mount| mount.point.as_os_str().len()).copied()
        };
        std::iter::successors(next(None), |mount| next(Some(mount.id))).last()
    }

    /// Every path that shows the same entry as `path`, or none when its mount overlaps no other.
    fn names_of(&self, path: &Path) -> Vec<PathBuf> {
        let Some(own) = self.owner(path) else { return Vec::new() };
        let Some(inside) = rebase(path, &own.point, &own.root) else { return Vec::new() };
        let name_in = |mount: &&Mount| {
            let name = rebase(&inside, &mount.root, &mount.point)?;
            (self.owner(&name)?.id == mount.id).then_some(name)
        };
        self.overlapping
            .iter()
            .filter(|mount| mount.device == own.device)
            .filter_map(name_in)
            .collect()
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::level::Level::{self, Confidential, Internal, Public, Restricted};
    use crate::decide::policy::Policy;

    /// The root filesystem, and on it `(device, root, point)` for each other mount.
    fn equalised(mut builder: Builder, binds: &[(u32, &str, &str)]) -> Policy {
        let mount = |(&(minor, root, point), id): (&(u32, &str, &str), u64)| Mount {
            id,
            parent: 1,
            device: (8, minor),
            root: root.into(),
            point: point.into(),
            fs_type: "ext4".into(),
            source: None,
        };
        let mounts: Vec<_> = [(0, "/", "/")].iter().chain(binds).zip(1..).map(mount).collect();
        equalise(&mut builder, &mounts);
        builder.build()
    }

    fn rules(rules: &[(&str, Level)]) -> Builder {
        let builder = Policy::builder(Internal, "/home/u");
        rules.iter().fold(builder, |builder, &(key, level)| builder.rule(key, level))
    }

    #[track_caller]
    fn assert_levels(policy: &Policy, expected: &[(&str, Level)]) {
        for &(path, level) in expected {
            assert_eq!(policy.classify(path.as_ref()).level, level, "{path}");
        }
    }

    #[test]
    fn a_bind_of_a_rule_its_parent_or_its_child_has_the_level() {
        let binds = [(0, "/a/legal", "/same"), (0, "/a", "/parent"), (0, "/a/legal/x", "/child")];
        let policy = equalised(rules(&[("/a/legal", Restricted)]), &binds);
        let expected =
            [("/same/f", Restricted), ("/parent/legal/f", Restricted), ("/child", Restricted)];
        assert_levels(&policy, &expected);
        assert_levels(&policy, &[("/parent/other", Internal), ("/a/legal/x", Restricted)]);
    }

    #[test]
    fn a_rule_on_the_second_path_covers_the_first() {
        let policy = equalised(rules(&[("/b", Confidential)]), &[(0, "/a", "/b/inner")]);
        assert_levels(&policy, &[("/a/f", Confidential), ("/b/inner/f", Confidential)]);
    }

    #[test]
    fn a_bind_into_a_public_directory_lowers_nothing() {
        let policy = equalised(rules(&[("/pub", Public)]), &[(0, "/a", "/pub/a")]);
        assert_levels(&policy, &[("/a/f", Internal), ("/pub/a/f", Internal), ("/pub/b", Public)]);
    }

    #[test]
    fn a_public_rule_holds_where_the_whole_disk_is_mounted_again() {
        let policy = equalised(rules(&[("/pub", Public)]), &[(0, "/", "/disk")]);
        assert_levels(
            &policy,
            &[("/pub/f", Public), ("/disk/pub/f", Public), ("/disk/f", Internal)],
        );
    }

    #[test]
    fn of_two_rules_for_one_directory_the_higher_holds() {
        let policy = equalised(rules(&[("/a", Public), ("/b", Confidential)]), &[(0, "/a", "/b")]);
        assert_levels(&policy, &[("/a/f", Confidential), ("/b/f", Confidential)]);
    }

    #[test]
    fn another_filesystem_and_a_hidden_mount_are_no_second_path() {
        let binds = [(1, "/a", "/other"), (0, "/a", "/covered/a"), (2, "/", "/covered")];
        let policy = equalised(rules(&[("/a", Restricted)]), &binds);
        assert_levels(&policy, &[("/other", Internal), ("/covered/a", Internal)]);
    }

    #[test]
    fn guards_hold_at_the_second_path() {
        let builder = rules(&[]).guard("/a/p.yaml", Guard::Frozen).guard("/state", Guard::Hidden);
        let policy = equalised(builder, &[(0, "/a", "/b"), (0, "/state/s", "/c")]);
        let guard = |path: &str| policy.classify(path.as_ref()).guard;
        assert_eq!(guard("/b/p.yaml"), Guard::Frozen);
        assert_eq!(
            (guard("/b"), guard("/b/f"), guard("/c/f")),
            (Guard::Pinned, Guard::None, Guard::Hidden)
        );
    }
}
