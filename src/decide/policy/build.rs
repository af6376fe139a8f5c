//! Puts a [`Policy`] together from places that are already resolved. It touches no disk.
//!
//! ```
//! use taintfs::decide::level::Level;
//! use taintfs::decide::policy::{Area, Guard, Policy};
//!
//! let policy = Policy::builder(Level::Internal, "/home/u")
//!     .rule("/home/u/legal", Level::Restricted)
//!     .rule("**/.env", Level::Restricted)
//!     .guard("/home/u/.config/taintfs/policy.yaml", Guard::Frozen)
//!     .area("/usr", Area::System)
//!     .build();
//! assert_eq!(policy.classify("/home/u/legal/will.txt".as_ref()).level, Level::Restricted);
//! assert_eq!(policy.classify("/home/u/legal-notes".as_ref()).level, Level::Internal);
//! assert_eq!(policy.classify("/home/u/.config".as_ref()).guard, Guard::Pinned);
//! ```

use std::path::{Path, PathBuf};

use super::{
    Area, Environment, Guard, Node, Origin, Policy, Project, Purpose, Remote, Rule, Zone,
    components, gates,
};
use crate::decide::label::Compartments;
use crate::decide::level::Level;

/// A real path, and how a written path led to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub path: PathBuf,
    /// The real path of each symlink that was followed.
    pub links: Vec<PathBuf>,
    /// Directories that were entered and then left by `..`.
    pub passed: Vec<PathBuf>,
}

impl<P: AsRef<Path>> From<P> for Place {
    fn from(path: P) -> Self {
        Self { path: path.as_ref().to_owned(), ..Self::default() }
    }
}

/// The earlier rule that gives the same place another level.
#[derive(Debug)]
pub struct Conflict(pub Rule);

#[derive(Debug)]
pub struct Builder(Policy);

impl Policy {
    pub fn builder(default: Level, home: impl Into<Place>) -> Builder {
        let home = home.into();
        let mut builder = Builder(Self {
            default: Rule { key: None, level: default, origin: Origin::Unstated },
            home: home.path.clone(),
            root: Node::default(),
            names: super::names::Names::default(),
            frozen_inodes: foldhash::HashSet::default(),
            gates: gates::Tables::default(),
            has_compartments: false,
            environment: Environment::default(),
            project: None,
            acknowledged: Default::default(),
        });
        builder.add_area(&home, Area::Home);
        builder
    }
}

/// Chained forms, for a policy written in code.
impl Builder {
    /// A rule for an absolute path or for `**/NAME`. It replaces an earlier one for the same.
    #[must_use]
    pub fn rule(mut self, key: impl AsRef<Path>, level: Level) -> Self {
        let key = key.as_ref();
        let rule = Rule::new(&key.to_string_lossy(), level, Origin::Unstated);
        match key.as_os_str().as_encoded_bytes().strip_prefix(b"**/") {
            Some(name) => self.set_name_rule(name, rule),
            None => self.trace(&key.into(), |node| node.named = true).rule = Some(rule.into()),
        }
        self
    }

    #[must_use]
    pub fn guard(mut self, place: impl Into<Place>, guard: Guard) -> Self {
        self.add_guard(&place.into(), guard);
        self
    }

    #[must_use]
    pub fn area(mut self, place: impl Into<Place>, area: Area) -> Self {
        self.add_area(&place.into(), area);
        self
    }

    /// A compartment at an absolute path, or at each child of a directory if the path ends in `/*`.
    #[must_use]
    pub fn compartment(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        match path.file_name().unwrap_or_default().as_encoded_bytes() {
            b"*" => self.add_compartment_parent(&path.with_file_name("").into()),
            name => self.add_compartments(&path.into(), Compartments::named(name)),
        }
        self
    }

    pub fn build(self) -> Policy {
        self.0
    }
}

impl Builder {
    /// The policy so far.
    pub fn policy(&self) -> &Policy {
        &self.0
    }

    pub fn gates(&mut self) -> &mut gates::Tables {
        &mut self.0.gates
    }

    pub fn environment(&mut self) -> &mut Environment {
        &mut self.0.environment
    }

    pub fn acknowledge(&mut self, finding: &str) {
        self.0.acknowledged.insert(finding.to_owned());
    }

    pub fn set_default_origin(&mut self, origin: Origin) {
        self.0.default.origin = origin;
    }

    /// Adds a `paths` rule.
    pub fn add_rule(&mut self, place: &Place, rule: Rule) -> Result<(), Conflict> {
        self.freeze_links(place);
        let node = self.trace(place, |node| node.named = true);
        agree(node.rule.as_deref(), &rule)?;
        node.rule.get_or_insert_with(|| rule.into());
        Ok(())
    }

    /// Adds a built-in rule, unless the place has a rule already.
    pub fn add_built_in_rule(&mut self, place: &Place, rule: Rule) {
        self.freeze_links(place);
        self.trace(place, |_| ()).rule.get_or_insert_with(|| rule.into());
    }

    /// Adds the built-in rule `**/name`, unless the name has a rule already.
    pub fn add_built_in_name_rule(&mut self, name: &[u8], rule: Rule) {
        if self.0.names.get(name).is_none() {
            self.set_name_rule(name, rule);
        }
    }

    /// Whether a rule is for exactly this path.
    pub fn has_rule(&self, path: &Path) -> bool {
        self.0.root.get(path).is_some_and(|node| node.rule.is_some())
    }

    /// Sets a level that taintfs itself derives, in place of any rule for the same path.
    pub fn set_implied_rule(&mut self, path: &Path, rule: Rule) {
        self.descend(path, |_| ()).rule = Some(rule.into());
    }

    /// Adds the rule `**/name`.
    pub fn add_name_rule(&mut self, name: &[u8], rule: Rule) -> Result<(), Conflict> {
        agree(self.0.names.get(name), &rule)?;
        self.set_name_rule(name, rule);
        Ok(())
    }

    /// Sets the rule `**/name`, in place of any other for the same name.
    pub fn set_name_rule(&mut self, name: &[u8], rule: Rule) {
        self.0.names.insert(name, rule);
    }

    /// Guards a place, pins its ancestors and freezes the links that lead to it.
    pub fn add_guard(&mut self, place: &Place, guard: Guard) {
        self.freeze_links(place);
        let node = self.trace(place, pin);
        node.guard = node.guard.max(guard);
    }

    pub fn add_compartments(&mut self, place: &Place, compartments: Compartments) {
        self.0.has_compartments = true;
        self.freeze_links(place);
        let node = self.trace(place, |_| ());
        node.compartments = node.compartments.union(compartments);
    }

    /// Makes each child of a directory a compartment. The directory is pinned, since its children would
    /// leave their compartments with it.
    pub fn add_compartment_parent(&mut self, place: &Place) {
        self.0.has_compartments = true;
        self.add_guard(place, Guard::Pinned);
        self.descend(&place.path, |_| ()).has_compartment_children = true;
    }

    pub fn add_remote(&mut self, remote: Remote) {
        self.0.has_compartments |= !remote.label.compartments.is_empty();
        self.0.gates.remotes.push(remote);
    }

    pub fn freeze_inode(&mut self, device: u64, inode: u64) {
        self.0.frozen_inodes.insert((device, inode));
    }

    /// Says what a place is, in place of what was said before. Home stays home.
    pub fn add_area(&mut self, place: &Place, area: Area) {
        if matches!(area, Area::Home | Area::Private | Area::Writable) {
            self.freeze_links(place);
        }
        let node = self.trace(place, |_| ());
        if node.area != Some(Area::Home) {
            node.area = Some(area);
            if area == Area::Private {
                node.purpose.get_or_insert(Purpose::State);
            }
            if let (Area::Private, Some(parent)) = (area, place.path.parent()) {
                self.descend(parent, |node| node.leads_to_private = true);
            }
        }
    }

    /// Keeps a read-only place so when those around it become private.
    pub fn keep_read_only(&mut self, path: &Path) {
        if self.0.classify(path).zone == Zone::Dot {
            self.descend(path, |_| ()).area.get_or_insert(Area::Dot);
        }
    }

    pub fn set_purpose(&mut self, place: &Place, purpose: Purpose) {
        self.trace(place, |_| ()).purpose = Some(purpose);
    }

    /// Makes this the policy of a project's session, in which any tool can keep private state in its
    /// dot directory. Call it once the areas are added.
    pub fn set_project(&mut self, project: Project) {
        let home = Place::from(&self.0.home);
        self.set_purpose(&home, Purpose::State);
        self.add_private_stem(&home, b".");
        self.0.root.make_private_outside(&project, &mut "/".into());
        self.0.project = Some(project);
    }

    /// Makes private each entry of `dir` whose name starts with `stem`.
    pub fn add_private_stem(&mut self, dir: &Place, stem: &[u8]) {
        self.freeze_links(dir);
        self.trace(dir, |_| ());
        self.descend(&dir.path, |node| node.leads_to_private = true)
            .private_stems
            .push(stem.into());
    }

    /// Freezes the links that lead to a place, and not the place.
    pub fn freeze_links(&mut self, place: &Place) {
        for link in &place.links {
            let node = self.descend(link, pin);
            node.followed_link = true;
            node.guard = node.guard.max(Guard::Frozen);
        }
    }

    /// Makes nodes for a place and for the way to it. `visit` sees every node of both.
    fn trace(&mut self, place: &Place, visit: impl Fn(&mut Node) + Copy) -> &mut Node {
        for path in place.links.iter().chain(&place.passed) {
            self.descend(path, visit);
        }
        self.descend(&place.path, visit)
    }

    fn descend(&mut self, path: &Path, visit: impl Fn(&mut Node)) -> &mut Node {
        let mut node = &mut self.0.root;
        visit(node);
        for name in components(path) {
            node = node.children.entry(name.into()).or_default();
            visit(node);
        }
        node
    }
}

fn pin(node: &mut Node) {
    node.guard = node.guard.max(Guard::Pinned);
}

fn agree(earlier: Option<&Rule>, rule: &Rule) -> Result<(), Conflict> {
    match earlier {
        Some(earlier) if earlier.level != rule.level => Err(Conflict(earlier.clone())),
        _ => Ok(()),
    }
}
