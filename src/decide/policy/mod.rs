//! The rules, immutable and without I/O: what level a path has, and what else is known of it.
//!
//! - The longest `paths` rule that is a prefix of the path, by whole components, gives its level.
//!   With none, the default does.
//! - A `**/NAME` rule that matches any component can raise that level, and never lowers it. It
//!   gives way to a rule that names the matching entry exactly, unless the name is a protected one.
//! - A built-in name also gives way to a rule for a longer path, and leaves templates out.
//! - `**/.env` leaves out a directory of that name, and what a Python environment keeps in it.
//! - A [`Guard`] protects what the next load of the policy depends on.
//! - A [`Zone`] says how a run shows the path.
//!
//! [`Policy::classify`] is the whole of it. The gates' tables are in [`gates`].

mod build;
mod conventions;
mod environment;
mod features;
pub mod gates;
mod host_pattern;
mod hosts;
pub mod key_files;
mod kind;
mod levels;
mod names;
mod project;
pub mod providers;
pub mod registries;
mod remote_url;
mod remotes;
mod rule;
mod zone;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use build::{Builder, Conflict, Place};
pub use conventions::{TEMPLATE_ENDINGS, is_template};
pub use environment::{Environment, version_ending};
pub use features::Feature;
pub use gates::{Channel, Command, Host, McpServer, NamedSocket, Transport};
pub use host_pattern::HostPattern;
pub use hosts::{Key, ListedHost, kind_of_known};
pub use kind::{Api, Ecosystem, HostKind};
pub use levels::LevelRules;
pub use names::wildcard_match;
pub use project::{Project, Purpose};
pub use remote_url::{BadUrl, RemoteUrl, Scheme};
pub use remotes::Remote;
pub use rule::{Origin, Rule};
pub use zone::{Area, Zone};

use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;

#[derive(Debug, PartialEq, Eq)]
pub struct Policy {
    default: Rule,
    home: PathBuf,
    root: Node,
    names: names::Names,
    /// Device and inode numbers of the frozen files that have several names.
    frozen_inodes: foldhash::HashSet<(u64, u64)>,
    gates: gates::Tables,
    has_compartments: bool,
    environment: Environment,
    project: Option<Project>,
    /// The findings of `check` that the owner has accepted. No decision depends on them.
    acknowledged: std::collections::BTreeSet<String>,
}

/// All that the policy says about one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class<'p> {
    pub level: Level,
    pub compartments: Compartments,
    /// The rule responsible for `level`.
    pub rule: &'p Rule,
    /// The rule that would be responsible if there were no built-in names.
    pub rule_without_built_in_names: &'p Rule,
    /// The policy names this path or one below it, or passed through it to resolve a name. A symlink
    /// here would change what the next load covers.
    pub on_rule_path: bool,
    /// One of the owner's `paths` rules names this path or one below it, as written or as resolved.
    pub named: bool,
    /// This is a symlink that was followed to resolve a rule or a guarded place.
    pub followed_link: bool,
    pub guard: Guard,
    /// Only matters inside a run.
    pub zone: Zone,
    /// The number of components in the path of the zone's root: 3 for `/home/u/.cache`.
    pub zone_depth: usize,
    /// A private place lies below this path.
    pub leads_to_private: bool,
    /// The policy names a path below this one.
    pub leads_to_named: bool,
    pub purpose: Purpose,
}

impl Class<'_> {
    pub fn label(&self) -> Label {
        Label { level: self.level, compartments: self.compartments }
    }

    /// Only in such a directory can a run with no project leave real entries out.
    pub fn is_or_leads_to_private(&self) -> bool {
        self.zone == Zone::Private || self.leads_to_private
    }
}

/// What no session may do to a path, whatever its taint. Weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    #[default]
    None,
    /// An ancestor of a frozen or hidden place. It may be made with `mkdir` and written in, but never
    /// renamed, removed or renamed onto.
    Pinned,
    /// Never written, created, removed, moved or linked: each place that a policy could be loaded from,
    /// followed links, and what is executed outside the confinement.
    Frozen,
    /// The state directory and all below it.
    Hidden,
}

/// A path that the policy names, or that lies on the way to one.
#[derive(Debug, Default, PartialEq, Eq)]
struct Node {
    children: foldhash::HashMap<Box<[u8]>, Node>,
    rule: Option<Box<Rule>>,
    named: bool,
    followed_link: bool,
    guard: Guard,
    area: Option<Area>,
    /// Children whose names start with one of these are private.
    private_stems: Vec<Box<[u8]>>,
    compartments: Compartments,
    /// Each child is a compartment, by its name.
    has_compartment_children: bool,
    leads_to_private: bool,
    purpose: Option<Purpose>,
}

impl Policy {
    pub fn default_level(&self) -> Level {
        self.default.level
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The project, in the policy of a session that belongs to one.
    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    pub fn acknowledged(&self) -> &std::collections::BTreeSet<String> {
        &self.acknowledged
    }

    /// The real path of the home directory.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Classifies an absolute path that holds no symlink, `.` or `..`. One step a component, and no
    /// allocation.
    pub fn classify(&self, path: &Path) -> Class<'_> {
        self.classify_entry(path, false)
    }

    /// As [`classify`](Self::classify), for a caller that knows whether a directory is at the path.
    pub fn classify_entry(&self, path: &Path, is_dir: bool) -> Class<'_> {
        let mut node = Some(&self.root);
        let mut by_prefix = self.root.rule.as_deref();
        let mut by_name: Option<&Rule> = None;
        let mut by_built_in_name: Option<&Rule> = None;
        let mut inherited = self.root.guard;
        let (mut compartments, mut is_compartment) = (Compartments::NONE, false);
        let mut zone = zone::Walk::default();
        zone.enter(None, b"", node, 0);
        let (mut purpose, mut dir_name) = (Purpose::Unknown, &b""[..]);

        let mut names = components(path).enumerate().peekable();
        while let Some((index, name)) = names.next() {
            let parent = node;
            node = parent.and_then(|parent| parent.children.get(name));
            if let Some(node) = node {
                by_prefix = node.rule.as_deref().or(by_prefix);
                inherited = inherited.max(node.guard);
                compartments = compartments.union(node.compartments);
            }
            is_compartment = parent.is_some_and(|parent| parent.has_compartment_children);
            if is_compartment {
                compartments = compartments.union(Compartments::named(name));
            }
            let is_exact = node.is_some_and(Node::has_stated_rule);
            if is_exact {
                by_built_in_name = None;
            }
            if self.names.may_match(name) {
                let is_environment = name.starts_with(conventions::DOTENV)
                    && names.peek().map_or(is_dir, |(_, entry)| {
                        conventions::is_python_environment_entry(entry)
                    });
                for (pattern, rule) in self.names.matching(name) {
                    match rule.origin {
                        Origin::Implied(_) => by_name = rule::higher(by_name, Some(rule)),
                        _ if is_exact || (is_environment && pattern == conventions::DOTENV) => {}
                        Origin::BuiltIn if is_environment || is_template(name) => {}
                        Origin::BuiltIn => {
                            by_built_in_name = rule::higher(by_built_in_name, Some(rule))
                        }
                        _ => by_name = rule::higher(by_name, Some(rule)),
                    }
                }
            }
            zone.enter(parent, name, node, index + 1);
            (purpose, dir_name) = (purpose.enter(dir_name, name, node), name);
        }

        let base = by_prefix.unwrap_or(&self.default);
        let base = by_name.filter(|rule| rule.level > base.level).unwrap_or(base);
        let rule = by_built_in_name.filter(|rule| rule.level > base.level).unwrap_or(base);
        let own_guard = node.map_or(Guard::None, |node| node.guard);
        let on_rule_path = node.is_some() || zone.is_at_stem() || is_compartment;
        let (zone, zone_depth) =
            zone.finish(by_prefix.is_some(), by_name.or(by_built_in_name).is_some());
        Class {
            level: rule.level,
            compartments,
            rule,
            rule_without_built_in_names: base,
            on_rule_path,
            named: node.is_some_and(|node| node.named),
            followed_link: node.is_some_and(|node| node.followed_link),
            guard: if inherited >= Guard::Frozen { inherited } else { own_guard },
            zone,
            zone_depth,
            leads_to_private: node.is_some_and(|node| node.leads_to_private),
            leads_to_named: node.is_some_and(|node| !node.children.is_empty()),
            purpose,
        }
    }

    pub fn has_compartments(&self) -> bool {
        self.has_compartments
    }

    /// Each place that is a compartment, and with `None` each directory whose children are. Sorted.
    pub fn compartment_places(&self) -> Vec<(PathBuf, Option<Compartments>)> {
        let nodes = self.root.walk("/".into(), |_| self.has_compartments);
        let places = nodes.into_iter().flat_map(|(path, node)| {
            let own = (!node.compartments.is_empty()).then_some(Some(node.compartments));
            let kinds = own.into_iter().chain(node.has_compartment_children.then_some(None));
            kinds.map(move |kind| (path.clone(), kind))
        });
        places.collect()
    }

    /// The compartments that places strictly below `dir` may add to its own.
    pub fn compartments_below(&self, dir: &Path) -> Compartments {
        let nodes = self
            .root
            .get(dir)
            .filter(|_| self.has_compartments)
            .map(|top| top.walk(PathBuf::new(), |_| true));
        nodes.into_iter().flatten().fold(Compartments::NONE, |all, (path, node)| match node {
            Node { has_compartment_children: true, .. } => Compartments::ALL,
            _ if path.as_os_str().is_empty() => all,
            _ => all.union(node.compartments),
        })
    }

    /// Whether one of the owner's `paths` rules is for exactly this path.
    pub fn has_stated_rule(&self, path: &Path) -> bool {
        self.root.get(path).is_some_and(Node::has_stated_rule)
    }

    /// Whether this file is frozen under another of its hard links, and so under all of them.
    pub fn is_frozen_inode(&self, device: u64, inode: u64) -> bool {
        self.frozen_inodes.contains(&(device, inode))
    }

    /// The paths below `dir` that have [`Class::on_rule_path`], relative to it and sorted.
    pub fn rule_paths_below(&self, dir: &Path) -> Vec<PathBuf> {
        let below =
            self.root.get(dir).map(|node| node.walk(PathBuf::new(), |_| true)).unwrap_or_default();
        below.into_iter().skip(1).map(|(path, _)| path).collect()
    }

    /// The entries of `dir` that have [`Class::on_rule_path`].
    pub fn rule_path_entries(&self, dir: &Path) -> impl Iterator<Item = &OsStr> {
        let children = self.root.get(dir).into_iter().flat_map(|node| node.children.keys());
        children.map(|name| OsStr::from_bytes(name))
    }

    /// The topmost paths that the owner's `paths` rules name, sorted. With no policy file, those of
    /// the built-in rules.
    pub fn topmost(&self) -> Vec<PathBuf> {
        self.topmost_of(Path::new("/"), self.default.origin == Origin::BuiltIn)
    }

    /// The topmost paths at or below `dir` that the owner's rules or the built-in ones name, sorted.
    pub fn topmost_within(&self, dir: &Path) -> Vec<PathBuf> {
        self.topmost_of(dir, true)
    }

    fn topmost_of(&self, dir: &Path, with_built_in: bool) -> Vec<PathBuf> {
        let Some(start) = self.root.get(dir) else { return Vec::new() };
        let is_top = |node: &Node| match node.has_built_in_rule() {
            true => with_built_in,
            false => node.named && node.rule.is_some(),
        };
        let nodes = start.walk(dir.to_owned(), |node| !is_top(node));
        nodes.into_iter().filter(|(_, node)| is_top(node)).map(|(path, _)| path).collect()
    }

    /// Every rule for a path, with the real path that it covers, sorted by path.
    pub fn path_rules(&self) -> Vec<(PathBuf, &Rule)> {
        let nodes = self.root.walk("/".into(), |_| true);
        nodes.into_iter().filter_map(|(path, node)| Some((path, node.rule.as_deref()?))).collect()
    }

    /// Every frozen or hidden place, sorted.
    pub fn guarded(&self) -> Vec<PathBuf> {
        let nodes = self.root.walk("/".into(), |node| node.guard != Guard::None);
        nodes
            .into_iter()
            .filter(|(_, node)| node.guard >= Guard::Frozen)
            .map(|(path, _)| path)
            .collect()
    }

    /// Every `**/NAME` rule with its NAME, sorted by it.
    pub fn name_rules(&self) -> Vec<(&[u8], &Rule)> {
        self.names.all()
    }
}

impl Node {
    fn has_stated_rule(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.origin.is_stated())
    }

    fn has_built_in_rule(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.origin == Origin::BuiltIn)
    }

    fn get(&self, path: &Path) -> Option<&Self> {
        components(path).try_fold(self, |node, name| node.children.get(name))
    }

    /// This node, whose path is `path`, and those below each node that `descend` accepts. Sorted.
    fn walk(&self, path: PathBuf, descend: impl Fn(&Self) -> bool) -> Vec<(PathBuf, &Self)> {
        let mut found = Vec::new();
        let mut pending = vec![(path, self)];
        while let Some((path, node)) = pending.pop() {
            if descend(node) {
                let mut children: Vec<_> = node.children.iter().collect();
                children.sort_unstable_by_key(|&(name, _)| std::cmp::Reverse(name));
                for (name, child) in children {
                    pending.push((path.join(OsStr::from_bytes(name)), child));
                }
            }
            found.push((path, node));
        }
        found
    }
}

fn components(path: &Path) -> impl Iterator<Item = &[u8]> {
    path.as_os_str().as_bytes().split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}
