//! The inodes that the kernel knows.
//!
//! A node remembers its names so that it can be found again without holding a descriptor. They are
//! hints: whatever is found there is checked against the node's identity, and is judged by the path
//! that the kernel gives for it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::ROOT;
use super::handle::Handle;
use super::store::{Identity, Stat};

/// A node's number is also its `st_ino`, which git stores. So it is the real inode number where that
/// fits, with the server's [`era`] and the filesystem's index above it.
const INODE_BITS: u32 = 40;
const VOLUME_SHIFT: u32 = INODE_BITS + u8::BITS;
const MAX_VOLUMES: usize = 1 << 8;
/// Numbers from here are handed out in turn, to files that the scheme above does not fit.
const FIRST_SERIAL: u64 = (MAX_VOLUMES as u64) << VOLUME_SHIFT;

/// The bits that keep a server's node and handle numbers apart from those of the dead servers that had
/// its connection before, which the kernel may still use.
pub fn era(predecessors: u8) -> u64 {
    u64::from(predecessors) << INODE_BITS
}

/// No file's identity has this salt, since the store makes only odd ones.
const RETIRED: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub parent: u64,
    pub name: Box<OsStr>,
}

impl Name {
    pub fn new(parent: u64, name: &OsStr) -> Self {
        Self { parent, name: name.into() }
    }
}

/// What the kernel has of a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    None,
    /// They are being stored, and nothing else may touch the file.
    Filling,
    /// Those of the file as it was at this stamp.
    Of(u64),
    Unknown,
}

pub struct Node {
    pub identity: Identity,
    pub file_type: FileType,
    /// The stamp of the attributes that the kernel was last given.
    pub told: u64,
    pub pages: Pages,
    /// The stamp that the file would have if nothing outside had changed it since its pages were checked.
    pub expected: u64,
    /// The session has changed it, and the kernel its pages to match, since the last event for this file.
    pub wrote: bool,
    /// The session removed its last name.
    pub gone: bool,
    name: Option<Name>,
    born: u32,
    generation: u32,
    lookups: u64,
}

pub struct Adopted {
    pub node: u64,
    pub generation: u32,
    /// The number belonged to a file that no longer exists.
    pub reborn: bool,
    /// Its only name was this until something outside moved it.
    pub was: Option<Name>,
}

#[derive(Default)]
pub struct Nodes {
    table: HashMap<u64, Box<Node>>,
    /// The names beyond the first.
    aliases: HashMap<u64, BTreeSet<Name>>,
    /// For each directory, the nodes that have names in it, and how many.
    children: HashMap<u64, HashMap<u64, u32>>,
    open: HashMap<u64, Vec<Arc<Handle>>>,
    volumes: Vec<(u32, (u32, u32))>,
    /// The nodes whose number does not follow from their identity.
    serials: HashMap<Identity, u64>,
    serial: u64,
    era: u64,
    generation: u32,
    /// Nodes that have left the table, for [`Self::take_dropped`].
    dropped: Vec<(u64, FileType)>,
}

fn birth(stat: &Stat) -> u32 {
    let since_epoch = stat.born.and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok());
    since_epoch.map_or(0, |born| born.as_nanos() as u32 | 1)
}

impl Node {
    fn new(stat: &Stat, generation: u32) -> Self {
        Self {
            identity: stat.identity,
            file_type: stat.file_type,
            told: stat.stamp(),
            pages: Pages::None,
            expected: stat.stamp(),
            wrote: false,
            gone: false,
            name: None,
            born: birth(stat),
            generation,
            lookups: 0,
        }
    }

    pub fn is(&self, stat: &Stat) -> bool {
        let salt = if self.identity.salt == RETIRED { 0 } else { self.identity.salt };
        Identity { salt, ..self.identity } == stat.identity && self.file_type == stat.file_type
    }

    pub fn name(&self) -> Option<&Name> {
        self.name.as_ref()
    }
}

impl Nodes {
    pub fn new(root: &Stat, era: u64) -> Self {
        let mut nodes = Self { serial: FIRST_SERIAL | era, era, ..Self::default() };
        nodes.volumes.push((root.identity.mount, root.identity.device));
        nodes.serials.insert(root.identity, ROOT);
        nodes.table.insert(ROOT, Box::new(Node::new(root, 0)));
        nodes
    }

    pub fn get(&self, node: u64) -> Result<&Node, Errno> {
        self.table.get(&node).map(Box::as_ref).ok_or(Errno::STALE)
    }

    pub fn get_mut(&mut self, node: u64) -> Result<&mut Node, Errno> {
        self.table.get_mut(&node).map(Box::as_mut).ok_or(Errno::STALE)
    }

    pub fn names(&self, node: u64) -> impl Iterator<Item = &Name> {
        let first = self.table.get(&node).and_then(|node| node.name.as_ref());
        first.into_iter().chain(self.aliases.get(&node).into_iter().flatten())
    }

    fn natural(&self, identity: &Identity) -> Option<u64> {
        let volume =
            self.volumes.iter().position(|&known| known == (identity.mount, identity.device))?;
        let number = (volume as u64) << VOLUME_SHIFT | self.era | identity.inode;
        (identity.salt == 0 && identity.inode >> INODE_BITS == 0 && number > ROOT).then_some(number)
    }

    pub fn find(&self, identity: &Identity) -> Option<u64> {
        let is_it = |number: &u64| self.get(*number).is_ok_and(|node| node.identity == *identity);
        self.natural(identity).filter(is_it).or_else(|| self.serials.get(identity).copied())
    }

    /// The node that has this inode number and is known by this name.
    pub fn child(&self, parent: u64, name: &OsStr, inode: u64) -> Option<u64> {
        let child = self.find(&Identity { inode, ..self.get(parent).ok()?.identity })?;
        self.get(child)
            .ok()?
            .name()
            .filter(|known| known.parent == parent && *known.name == *name)
            .map(|_| child)
    }

    fn number(&mut self, identity: &Identity) -> u64 {
        let volume = (identity.mount, identity.device);
        if self.volumes.len() < MAX_VOLUMES && !self.volumes.contains(&volume) {
            self.volumes.push(volume);
        }
        self.natural(identity).filter(|number| !self.table.contains_key(number)).unwrap_or_else(
            || {
                self.serial += 1;
                self.serials.insert(*identity, self.serial);
                self.serial
            },
        )
    }

    /// Counts one lookup of a file under a name, or under none.
    pub fn adopt(&mut self, name: Option<Name>, stat: &Stat) -> Result<Adopted, Errno> {
        let known = self.find(&stat.identity);
        if let Some((known, name)) = known.zip(name.as_ref())
            && stat.is_dir()
            && self.is_within(name.parent, known)
        {
            return Err(Errno::LOOP);
        }
        let number = known.unwrap_or_else(|| self.number(&stat.identity));
        let is_open = known.is_some() && self.open.contains_key(&number);
        let generation = self.generation;
        let node =
            self.table.entry(number).or_insert_with(|| Box::new(Node::new(stat, generation)));
        let born_again = node.born != birth(stat) && node.born != 0 && birth(stat) != 0;
        let reborn = !is_open
            && (node.file_type != stat.file_type
                || born_again
                || (node.gone && stat.file_type != FileType::RegularFile));
        if reborn {
            // A new generation makes the kernel disown the inode that it has under this number.
            self.generation = self.generation.wrapping_add(1);
            let (name, lookups) = (node.name.take(), node.lookups);
            **node = Node { name, lookups, ..Node::new(stat, self.generation) };
        }
        node.lookups += 1;
        node.told = stat.stamp();
        node.gone = name.is_none();
        let generation = node.generation;
        let mut was = None;
        if let Some(name) = name.filter(|name| node.name.as_ref() != Some(name)) {
            let old: Vec<_> = match stat.has_several_names() && !reborn {
                true => Vec::new(),
                false => self.names(number).filter(|old| **old != name).cloned().collect(),
            };
            self.add_name(number, name);
            old.iter().for_each(|old| self.remove_name(number, old));
            was = old.into_iter().next();
        }
        Ok(Adopted { node: number, generation, reborn, was })
    }

    pub fn add_name(&mut self, number: u64, name: Name) {
        let parent = name.parent;
        let added = match self.table.get_mut(&number).map(|node| &mut node.name) {
            Some(first @ None) => first.replace(name).is_none(),
            Some(Some(first)) => {
                *first != name && self.aliases.entry(number).or_default().insert(name)
            }
            None => false,
        };
        if added {
            *self.children.entry(parent).or_default().entry(number).or_default() += 1;
        }
    }

    pub fn remove_name(&mut self, number: u64, name: &Name) {
        let Some(node) = self.table.get_mut(&number) else { return };
        let aliases = self.aliases.get_mut(&number);
        if node.name.as_ref() == Some(name) {
            node.name = aliases.and_then(BTreeSet::pop_first);
        } else if !aliases.is_some_and(|aliases| aliases.remove(name)) {
            return;
        }
        if self.aliases.get(&number).is_some_and(BTreeSet::is_empty) {
            self.aliases.remove(&number);
        }
        self.release(vec![(name.parent, number)]);
    }

    /// The node now stands for a private copy.
    pub fn replace(&mut self, number: u64, copy: &Stat) {
        let Some(node) = self.table.get_mut(&number) else { return };
        self.serials.remove(&node.identity);
        self.serials.insert(copy.identity, number);
        (node.identity, node.born) = (copy.identity, birth(copy));
    }

    /// Leaves the node to those who have it open. The next lookup of its file makes a new one, with
    /// pages of its own. Gives the names that it had.
    pub fn retire(&mut self, number: u64) -> Vec<Name> {
        let names: Vec<_> = self.names(number).cloned().collect();
        names.iter().for_each(|name| self.remove_name(number, name));
        self.set_aside(number);
        names
    }

    /// As [`Self::retire`], but it can still be found again by its names.
    pub fn set_aside(&mut self, number: u64) {
        if let Some(node) = self.table.get_mut(&number) {
            self.serials.remove(&node.identity);
            node.identity.salt = RETIRED;
        }
    }

    pub fn forget(&mut self, number: u64, lookups: u64) {
        if let Some(node) = self.table.get_mut(&number) {
            node.lookups = node.lookups.saturating_sub(lookups);
            let parents = self.drop_if_unused(number);
            self.release(parents);
        }
    }

    /// Takes one name of each child from its directory.
    fn release(&mut self, mut names: Vec<(u64, u64)>) {
        while let Some((parent, child)) = names.pop() {
            let Some(children) = self.children.get_mut(&parent) else { continue };
            match children.get_mut(&child) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(children.remove(&child)),
            }
            if children.is_empty() {
                self.children.remove(&parent);
                names.extend(self.drop_if_unused(parent));
            }
        }
    }

    /// Gives the directories that the dropped node had names in, each with the node.
    fn drop_if_unused(&mut self, number: u64) -> Vec<(u64, u64)> {
        let unused = |node: &Node| node.lookups == 0 && !self.children.contains_key(&number);
        if number == ROOT || !self.get(number).is_ok_and(unused) {
            return Vec::new();
        }
        let parents = self.names(number).map(|name| (name.parent, number)).collect();
        if let Some(node) = self.table.remove(&number) {
            self.serials.remove(&node.identity);
            self.aliases.remove(&number);
            self.dropped.push((number, node.file_type));
        }
        parents
    }

    pub fn take_dropped(&mut self) -> Vec<(u64, FileType)> {
        std::mem::take(&mut self.dropped)
    }

    /// Gives back the table's room if most of it is unused, and says whether it did.
    pub fn shrink(&mut self) -> bool {
        let roomy = self.table.capacity() > 4096 && self.table.len() < self.table.capacity() / 4;
        if roomy {
            self.table.shrink_to_fit();
            self.serials.shrink_to_fit();
            self.aliases.shrink_to_fit();
            self.children.shrink_to_fit();
            self.children.values_mut().for_each(HashMap::shrink_to_fit);
        }
        roomy
    }

    fn is_within(&self, node: u64, top: u64) -> bool {
        let parent = |node: &u64| Some(self.table.get(node)?.name.as_ref()?.parent);
        std::iter::successors(Some(node), parent).any(|above| above == top)
    }

    /// `top` and every node below it.
    pub fn below(&self, top: u64) -> Vec<u64> {
        if top == ROOT {
            return self.table.keys().copied().collect();
        }
        let (mut found, mut pending) = (HashSet::from_iter([top]), vec![top]);
        while let Some(dir) = pending.pop() {
            let children = self.children.get(&dir).into_iter().flat_map(HashMap::keys);
            pending.extend(children.filter(|child| found.insert(**child)));
        }
        found.into_iter().collect()
    }

    pub fn handles(&self, node: u64) -> &[Arc<Handle>] {
        self.open.get(&node).map_or(&[], Vec::as_slice)
    }

    pub fn opened(&mut self, handle: Arc<Handle>) {
        self.open.entry(handle.node).or_default().push(handle);
    }

    pub fn closed(&mut self, handle: &Arc<Handle>) {
        if let Some(handles) = self.open.get_mut(&handle.node) {
            handles.retain(|open| !Arc::ptr_eq(open, handle));
            if handles.is_empty() {
                self.open.remove(&handle.node);
            }
        }
    }
}
