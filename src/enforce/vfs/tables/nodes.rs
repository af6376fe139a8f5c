//! The inodes that the kernel knows.
//!
//! A node remembers its dentries so that it can be found again without a descriptor. They are hints:
//! whatever is found there is checked against the node's identity, and is judged by the path that the
//! kernel gives for it.
//!
//! A node's number never passes to another file while the kernel knows it. The kernel would mark the
//! first inode bad, and an open that was under way would then fail with `EIO`.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::handle::Handle;
use super::page_cache::PageCache;
use crate::enforce::vfs::store::{Identity, Stat};
use crate::enforce::vfs::types::ROOT;

/// A node's number is also its `st_ino`, which git stores. So it is the real inode number where that
/// fits, with the server's [`era`] and the filesystem's index above it.
const INODE_BITS: u32 = 40;
const VOLUME_SHIFT: u32 = INODE_BITS + u8::BITS;
const MAX_VOLUMES: usize = 1 << 8;
/// Numbers from here are handed out in turn, to files that the scheme above does not fit.
const FIRST_SERIAL: u64 = (MAX_VOLUMES as u64) << VOLUME_SHIFT;

/// No file's identity has this salt, since the store makes only odd ones.
const DETACHED: u32 = 2;

/// A request checks each dentry of its node, so their number is bounded. The kernel may cache this
/// many hard links of one file. It must look up the others at each use, and only the latest of those
/// are remembered, so the one that a request came through is among them.
const CACHED_LINKS: usize = 8;
const RECENT_LINKS: usize = 8;

/// The bits that keep a server's node and handle numbers apart from those of the dead servers that had
/// its connection before, which the kernel may still use.
pub fn era(predecessors: u8) -> u64 {
    u64::from(predecessors) << INODE_BITS
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dentry {
    pub parent: u64,
    pub name: Box<OsStr>,
}

impl Dentry {
    pub fn new(parent: u64, name: &OsStr) -> Self {
        Self { parent, name: name.into() }
    }
}

pub struct Node {
    pub identity: Identity,
    pub file_type: FileType,
    pub cache: PageCache,
    /// The session removed its last name.
    pub unlinked: bool,
    dentry: Option<Dentry>,
    /// The low bits of its birth time, or zero if that is not known.
    born: u32,
    lookups: u64,
}

/// The outcome of [`Nodes::register`].
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Registered {
    pub node: u64,
    /// The kernel may cache the dentry.
    pub cacheable: bool,
    /// The node's dentry before something outside moved it.
    pub moved_from: Option<Dentry>,
    /// The node of a deleted file that had the same inode number.
    pub replaced: Option<u64>,
}

#[derive(Default)]
pub struct Nodes {
    table: HashMap<u64, Box<Node>>,
    /// The dentries beyond the first, oldest first.
    aliases: HashMap<u64, Vec<Dentry>>,
    /// For each directory, the nodes that have dentries in it, and how many.
    children: HashMap<u64, HashMap<u64, u32>>,
    open: HashMap<u64, Vec<Arc<Handle>>>,
    volumes: Vec<(u32, (u32, u32))>,
    /// The nodes whose number does not follow from their identity.
    serials: HashMap<Identity, u64>,
    serial: u64,
    era: u64,
    /// Directories that have left the table, for [`Self::take_dropped_dirs`].
    dropped_dirs: Vec<u64>,
}

fn birth(stat: &Stat) -> u32 {
    let since_epoch = stat.born.and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok());
    since_epoch.map_or(0, |born| born.as_nanos() as u32 | 1)
}

impl Node {
    fn new(stat: &Stat) -> Self {
        Self {
            identity: stat.identity,
            file_type: stat.file_type,
            cache: PageCache::new(stat.version()),
            unlinked: false,
            dentry: None,
            born: birth(stat),
            lookups: 0,
        }
    }

    pub fn is(&self, stat: &Stat) -> bool {
        let salt = if self.identity.salt == DETACHED { 0 } else { self.identity.salt };
        Identity { salt, ..self.identity } == stat.identity && self.file_type == stat.file_type
    }

    pub fn dentry(&self) -> Option<&Dentry> {
        self.dentry.as_ref()
    }

    /// Whether the filesystem has given this node's inode number to another file.
    pub fn is_superseded_by(&self, stat: &Stat) -> bool {
        let born_again = self.born != birth(stat) && self.born != 0 && birth(stat) != 0;
        self.file_type != stat.file_type
            || born_again
            || (self.unlinked && stat.file_type != FileType::RegularFile)
    }
}

impl Nodes {
    pub fn new(root: &Stat, era: u64) -> Self {
        let mut nodes = Self { serial: FIRST_SERIAL | era, era, ..Self::default() };
        nodes.volumes.push((root.identity.mount, root.identity.device));
        nodes.serials.insert(root.identity, ROOT);
        nodes.table.insert(ROOT, Box::new(Node::new(root)));
        nodes
    }

    pub fn get(&self, node: u64) -> Result<&Node, Errno> {
        self.table.get(&node).map(Box::as_ref).ok_or(Errno::STALE)
    }

    pub fn get_mut(&mut self, node: u64) -> Result<&mut Node, Errno> {
        self.table.get_mut(&node).map(Box::as_mut).ok_or(Errno::STALE)
    }

    pub fn dentries(&self, node: u64) -> impl Iterator<Item = &Dentry> {
        let first = self.table.get(&node).and_then(|node| node.dentry.as_ref());
        first.into_iter().chain(self.aliases.get(&node).into_iter().flatten())
    }

    /// A dentry, then that of each directory above it.
    pub fn upwards_from<'a>(&'a self, dentry: &'a Dentry) -> impl Iterator<Item = &'a Dentry> {
        std::iter::successors(Some(dentry), |dentry| self.table.get(&dentry.parent)?.dentry())
    }

    fn natural_number(&self, identity: &Identity) -> Option<u64> {
        let volume =
            self.volumes.iter().position(|&known| known == (identity.mount, identity.device))?;
        let number = (volume as u64) << VOLUME_SHIFT | self.era | identity.inode;
        (identity.salt == 0 && identity.inode >> INODE_BITS == 0 && number > ROOT).then_some(number)
    }

    fn new_number(&mut self, identity: &Identity) -> u64 {
        let volume = (identity.mount, identity.device);
        if self.volumes.len() < MAX_VOLUMES && !self.volumes.contains(&volume) {
            self.volumes.push(volume);
        }
        let free = self.natural_number(identity).filter(|number| !self.table.contains_key(number));
        free.unwrap_or_else(|| {
            self.serial += 1;
            self.serials.insert(*identity, self.serial);
            self.serial
        })
    }

    pub fn find(&self, identity: &Identity) -> Option<u64> {
        let is_it = |number: &u64| self.get(*number).is_ok_and(|node| node.identity == *identity);
        self.natural_number(identity).filter(is_it).or_else(|| self.serials.get(identity).copied())
    }

    /// The node that has this inode number and this dentry.
    pub fn child(&self, parent: u64, name: &OsStr, inode: u64) -> Option<u64> {
        let child = self.find(&Identity { inode, ..self.get(parent).ok()?.identity })?;
        let dentry = self.get(child).ok()?.dentry()?;
        (dentry.parent == parent && *dentry.name == *name).then_some(child)
    }

    /// The nodes whose dentries lead from the root along these names. It looks at every sibling.
    pub fn at_path<'a>(&self, names: impl Iterator<Item = &'a OsStr>) -> Vec<u64> {
        names.fold(vec![ROOT], |parents, name| {
            let named = |parent: u64| {
                let is_it = move |dentry: &Dentry| dentry.parent == parent && *dentry.name == *name;
                self.children_of(parent).filter(move |child| self.dentries(*child).any(is_it))
            };
            parents.into_iter().flat_map(named).collect()
        })
    }

    /// Counts one lookup of a file, under a dentry or under none.
    pub fn register(&mut self, dentry: Option<Dentry>, stat: &Stat) -> Result<Registered, Errno> {
        let is_superseded = |number: &mut u64| {
            *number != ROOT
                && !self.open.contains_key(number)
                && self.get(*number).is_ok_and(|node| node.is_superseded_by(stat))
        };
        let mut known = self.find(&stat.identity);
        let replaced = known.take_if(is_superseded).inspect(|old| drop(self.retire(*old)));
        if let Some((known, dentry)) = known.zip(dentry.as_ref())
            && stat.is_dir()
            && self.get(known)?.dentry() != Some(dentry)
            && (known == ROOT || self.upwards_from(dentry).any(|above| above.parent == known))
        {
            return Err(Errno::LOOP);
        }
        let number = known.unwrap_or_else(|| self.new_number(&stat.identity));
        let node = self.table.entry(number).or_insert_with(|| Box::new(Node::new(stat)));
        node.lookups += 1;
        node.cache.attributes_sent(stat.version());
        node.unlinked = dentry.is_none();
        let mut registered =
            Registered { node: number, cacheable: true, moved_from: None, replaced };
        let Some(dentry) = dentry.filter(|dentry| node.dentry() != Some(dentry)) else {
            return Ok(registered);
        };
        let old: Vec<_> = match stat.has_other_links() {
            true => Vec::new(),
            false => self.dentries(number).filter(|old| **old != dentry).cloned().collect(),
        };
        registered.cacheable = self.add_dentry(number, dentry) || !old.is_empty();
        old.iter().for_each(|old| self.remove_dentry(number, old));
        registered.moved_from = old.into_iter().next();
        Ok(registered)
    }

    /// Says whether it will be remembered for as long as the kernel may cache it.
    fn add_dentry(&mut self, number: u64, dentry: Dentry) -> bool {
        let Some(node) = self.table.get_mut(&number) else { return false };
        let parent = dentry.parent;
        if node.dentry.is_none() {
            node.dentry = Some(dentry);
            self.count_child(parent, number);
            return true;
        }
        let aliases = self.aliases.entry(number).or_default();
        let first_recent = CACHED_LINKS - 1;
        if let Some(index) = aliases.iter().position(|alias| *alias == dentry) {
            if let Some(newer) = aliases.get_mut(index..).filter(|_| index >= first_recent) {
                newer.rotate_left(1);
            }
            return index < first_recent;
        }
        aliases.push(dentry);
        let count = aliases.len();
        let evicted = (count > first_recent + RECENT_LINKS).then(|| aliases.remove(first_recent));
        self.count_child(parent, number);
        self.release(evicted.map(|old| (old.parent, number)).into_iter().collect());
        count <= first_recent
    }

    /// The session has renamed it. The kernel moves its dentry, with the TTL that it had.
    pub fn move_dentry(&mut self, number: u64, old: &Dentry, new: Dentry) {
        if self.dentries(number).any(|dentry| *dentry == new) {
            return self.remove_dentry(number, old);
        }
        let first = self.table.get_mut(&number).and_then(|node| node.dentry.as_mut());
        let mut all = first.into_iter().chain(self.aliases.get_mut(&number).into_iter().flatten());
        let Some(dentry) = all.find(|dentry| **dentry == *old) else {
            self.add_dentry(number, new);
            return;
        };
        let parent = new.parent;
        *dentry = new;
        self.count_child(parent, number);
        self.release(vec![(old.parent, number)]);
    }

    pub fn remove_dentry(&mut self, number: u64, dentry: &Dentry) {
        let Some(node) = self.table.get_mut(&number) else { return };
        let mut aliases = self.aliases.remove(&number).unwrap_or_default();
        let index = aliases.iter().position(|alias| alias == dentry);
        let is_first = node.dentry() == Some(dentry);
        if is_first {
            node.dentry = (!aliases.is_empty()).then(|| aliases.remove(0));
        } else if let Some(index) = index {
            aliases.remove(index);
        }
        if !aliases.is_empty() {
            self.aliases.insert(number, aliases);
        }
        if is_first || index.is_some() {
            self.release(vec![(dentry.parent, number)]);
        }
    }

    /// The node now stands for a copy of its file.
    pub fn replace(&mut self, number: u64, copy: &Stat) {
        // A deleted file that had the copy's inode number may still have a node.
        if let Some(deleted) = self.find(&copy.identity).filter(|deleted| *deleted != number) {
            self.retire(deleted);
        }
        let Some(node) = self.table.get_mut(&number) else { return };
        self.serials.remove(&node.identity);
        self.serials.insert(copy.identity, number);
        (node.identity, node.born) = (copy.identity, birth(copy));
    }

    /// Leaves the node to those who have it open. The next lookup of its file makes a new one, with
    /// pages of its own. Gives the dentries that it had.
    pub fn retire(&mut self, number: u64) -> Vec<Dentry> {
        let dentries: Vec<_> = self.dentries(number).cloned().collect();
        dentries.iter().for_each(|dentry| self.remove_dentry(number, dentry));
        self.detach(number);
        dentries
    }

    /// As [`Self::retire`], but the node can still be resolved through its dentries.
    pub fn detach(&mut self, number: u64) {
        if let Some(node) = self.table.get_mut(&number) {
            self.serials.remove(&node.identity);
            node.identity.salt = DETACHED;
        }
    }

    /// Counts one lookup that adds no dentry.
    pub fn count_lookup(&mut self, number: u64) {
        if let Some(node) = self.table.get_mut(&number) {
            node.lookups += 1;
        }
    }

    pub fn forget(&mut self, number: u64, lookups: u64) {
        if let Some(node) = self.table.get_mut(&number) {
            node.lookups = node.lookups.saturating_sub(lookups);
            let parents = self.drop_if_unused(number);
            self.release(parents);
        }
    }

    fn count_child(&mut self, parent: u64, child: u64) {
        *self.children.entry(parent).or_default().entry(child).or_default() += 1;
    }

    fn children_of(&self, parent: u64) -> impl Iterator<Item = u64> {
        self.children.get(&parent).into_iter().flat_map(HashMap::keys).copied()
    }

    /// Counts one dentry less for each pair of parent and child, and drops the parents that this frees.
    fn release(&mut self, mut pairs: Vec<(u64, u64)>) {
        while let Some((parent, child)) = pairs.pop() {
            let Some(children) = self.children.get_mut(&parent) else { continue };
            match children.get_mut(&child) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(children.remove(&child)),
            }
            if children.is_empty() {
                self.children.remove(&parent);
                pairs.extend(self.drop_if_unused(parent));
            }
        }
    }

    /// Gives the pairs to [`Self::release`].
    fn drop_if_unused(&mut self, number: u64) -> Vec<(u64, u64)> {
        let unused = |node: &Node| node.lookups == 0 && !self.children.contains_key(&number);
        if number == ROOT || !self.get(number).is_ok_and(unused) {
            return Vec::new();
        }
        let parents = self.dentries(number).map(|dentry| (dentry.parent, number)).collect();
        if let Some(node) = self.table.remove(&number) {
            self.serials.remove(&node.identity);
            self.aliases.remove(&number);
            self.dropped_dirs.extend(node.file_type.is_dir().then_some(number));
        }
        parents
    }

    pub fn take_dropped_dirs(&mut self) -> Vec<u64> {
        let mut dropped = std::mem::take(&mut self.dropped_dirs);
        dropped.retain(|number| !self.table.contains_key(number));
        dropped
    }

    /// Gives back the table's memory if most of it is unused, and says whether it did.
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

    /// `top` and every node below it.
    pub fn below(&self, top: u64) -> Vec<u64> {
        if top == ROOT {
            return self.table.keys().copied().collect();
        }
        let (mut found, mut pending) = (HashSet::from_iter([top]), vec![top]);
        while let Some(dir) = pending.pop() {
            pending.extend(self.children_of(dir).filter(|child| found.insert(*child)));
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

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use super::*;

    fn dentry(parent: u64, name: &str) -> Dentry {
        Dentry::new(parent, name.as_ref())
    }

    fn dir(inode: u64) -> Stat {
        Stat::example(inode, FileType::Directory, 2)
    }

    fn file(inode: u64, links: u32) -> Stat {
        Stat::example(inode, FileType::RegularFile, links)
    }

    /// Node 10 is /a, 11 is /a/b, 12 is /a/b/f and also /c/g, and 13 is /c.
    pub fn tree() -> Nodes {
        let mut nodes = Nodes::new(&dir(2), 0);
        for (parent, name, stat) in [
            (1, "a", dir(10)),
            (10, "b", dir(11)),
            (11, "f", file(12, 2)),
            (1, "c", dir(13)),
            (13, "g", file(12, 2)),
        ] {
            assert_eq!(
                nodes.register(Some(dentry(parent, name)), &stat).unwrap().node,
                stat.identity.inode
            );
        }
        nodes
    }

    #[test]
    fn a_reused_inode_number_gets_another_node_while_the_kernel_knows_the_first() {
        let mut nodes = tree();
        let mut new = file(12, 1);
        new.born = new.born.map(|born| born + Duration::from_millis(4));
        let registered = nodes.register(Some(dentry(11, "f")), &new).unwrap();
        assert_ne!(registered.node, 12);
        assert_eq!((registered.replaced, nodes.dentries(12).count()), (Some(12), 0));
        nodes.forget(12, 2);
        assert_eq!(nodes.find(&new.identity), Some(registered.node));
    }

    #[test]
    fn a_directory_follows_a_move_but_not_into_itself() {
        let mut nodes = tree();
        assert_eq!(nodes.register(Some(dentry(11, "x")), &dir(10)), Err(Errno::LOOP));
        let moved = nodes.register(Some(dentry(13, "x")), &dir(11)).unwrap();
        assert_eq!(moved.moved_from, Some(dentry(10, "b")));
        assert_eq!(nodes.at_path(["c", "x", "f"].into_iter().map(OsStr::new)), [12]);
    }

    #[test]
    fn of_many_links_the_cacheable_ones_and_the_latest_are_remembered() {
        let mut nodes = tree();
        let mut cacheable = Vec::new();
        for link in (0..100).map(|number| dentry(10, &number.to_string())) {
            if nodes.register(Some(link.clone()), &file(20, 100)).unwrap().cacheable {
                cacheable.push(link.clone());
            }
            assert!(
                cacheable
                    .iter()
                    .chain([&link])
                    .all(|link| nodes.dentries(20).any(|known| known == link))
            );
        }
        assert_eq!(
            (cacheable.len(), nodes.dentries(20).count()),
            (CACHED_LINKS, CACHED_LINKS + RECENT_LINKS)
        );
    }

    #[test]
    fn a_directory_stays_until_the_kernel_has_forgotten_all_below_it() {
        let mut nodes = tree();
        [10, 11, 13].into_iter().for_each(|node| nodes.forget(node, 1));
        nodes.move_dentry(12, &dentry(13, "g"), dentry(11, "h"));
        assert_eq!(nodes.take_dropped_dirs(), [13]);
        nodes.forget(12, 2);
        assert_eq!(nodes.below(ROOT), [ROOT]);
    }
}
