//! The rules of docs/semantics.md over a tree in memory. It shares no code with the product.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::TOPS;
use crate::common::{Errno, Level};

/// A label as a set: one bit for each level that it reaches above PUBLIC, and one for each compartment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bits(pub u8);

const COMPARTMENTS: [(&str, u8); 2] = [("acme", 8), ("globex", 16)];

impl Bits {
    pub const PUBLIC: Self = Self(0);
    const DEFAULT: Self = Self(1);

    pub fn of(path: &Path) -> Self {
        let compartment =
            COMPARTMENTS.iter().find(|(name, _)| path.iter().nth(1) == Some(name.as_ref()));
        Self(((1 << level(path) as u8) - 1) | compartment.map_or(0, |(_, bit)| *bit))
    }

    pub fn within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    /// As taintfs prints it.
    pub fn text(self) -> String {
        let level = Level::ALL[(self.0 & 7).count_ones() as usize];
        let names: Vec<_> = COMPARTMENTS
            .iter()
            .filter(|(_, bit)| self.0 & bit != 0)
            .map(|(name, _)| *name)
            .collect();
        if names.is_empty() { level.to_string() } else { format!("{level}{{{}}}", names.join(",")) }
    }
}

pub fn level(path: &Path) -> Level {
    if path.iter().any(|name| name.as_encoded_bytes().ends_with(b".key")) {
        Level::Restricted
    } else if path.starts_with("confidential/open") {
        Level::Public
    } else {
        path.iter().next().map_or(Level::Internal, |top| top.to_str().unwrap().parse().unwrap())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Directory,
    Symlink,
    /// An index into [`Tree::files`].
    File(usize),
}

#[derive(Default)]
pub struct Tree {
    pub names: BTreeMap<PathBuf, Node>,
    pub files: Vec<Vec<u8>>,
}

impl Tree {
    pub fn add_file(&mut self, path: &Path, bytes: &[u8]) {
        self.names.insert(path.to_owned(), Node::File(self.files.len()));
        self.files.push(bytes.to_vec());
    }

    /// `path` and everything below it.
    pub fn subtree(&self, path: &Path) -> Vec<(PathBuf, Node)> {
        self.names
            .iter()
            .filter(|(name, _)| name.starts_with(path))
            .map(|(name, node)| (name.clone(), *node))
            .collect()
    }

    pub fn names_of(&self, file: usize) -> Vec<&Path> {
        self.names
            .iter()
            .filter(|(_, node)| **node == Node::File(file))
            .map(|(name, _)| name.as_path())
            .collect()
    }

    fn file(&self, path: &Path) -> usize {
        let Node::File(file) = self.names[path] else { panic!("{path:?} is not a file") };
        file
    }

    /// Each entry that a rename or exchange moves: its old path, its new path, and itself.
    pub fn moves(&self, from: &Path, to: &Path, exchange: bool) -> Vec<(PathBuf, PathBuf, Node)> {
        let ends = [(from, to), (to, from)];
        let moved = ends[..1 + usize::from(exchange)].iter().flat_map(|(from, to)| {
            let new = move |old: &Path| to.iter().chain(old.strip_prefix(from).unwrap()).collect();
            self.subtree(from).into_iter().map(move |(old, node)| (old.clone(), new(&old), node))
        });
        moved.collect()
    }

    /// Carries out an operation that was allowed, and gives what it reads.
    pub fn apply(&mut self, operation: &Operation) -> Vec<u8> {
        use Operation::*;
        match operation {
            Read(path) => return self.files[self.file(path)].clone(),
            ReadHeld(file) => return self.files[*file].clone(),
            ReadLink(_) => return b"target".to_vec(),
            List(path) => {
                let children = self.names.keys().filter(|name| name.parent() == Some(path));
                let names: Vec<_> =
                    children.map(|name| name.file_name().unwrap().to_str().unwrap()).collect();
                return names.join(" ").into_bytes();
            }
            Stat(path) => return self.names.contains_key(path).to_string().into_bytes(),
            Touch(_) | OpenToRead(_) | OpenToAppend(_) => {}
            Create(path, bytes) => self.add_file(path, bytes),
            Overwrite(path, bytes) => {
                let file = self.file(path);
                self.files[file].clone_from(bytes);
            }
            AppendHeld(file, bytes) => self.files[*file].extend(bytes),
            MakeDirectory(path) => drop(self.names.insert(path.clone(), Node::Directory)),
            MakeSymlink(path) => drop(self.names.insert(path.clone(), Node::Symlink)),
            Remove(path) => drop(self.names.remove(path)),
            Link(from, to) => drop(self.names.insert(to.clone(), self.names[from])),
            Rename { from, to, exchange } => {
                let moves = self.moves(from, to, *exchange);
                self.names.retain(|name, _| !moves.iter().any(|(old, ..)| old == name));
                self.names.extend(moves.into_iter().map(|(_, new, node)| (new, node)));
            }
        }
        Vec::new()
    }
}

#[derive(Debug)]
pub enum Operation {
    Stat(PathBuf),
    Read(PathBuf),
    ReadLink(PathBuf),
    List(PathBuf),
    Create(PathBuf, Vec<u8>),
    Overwrite(PathBuf, Vec<u8>),
    Touch(PathBuf),
    MakeDirectory(PathBuf),
    MakeSymlink(PathBuf),
    Remove(PathBuf),
    Link(PathBuf, PathBuf),
    Rename { from: PathBuf, to: PathBuf, exchange: bool },
    OpenToRead(PathBuf),
    OpenToAppend(PathBuf),
    ReadHeld(usize),
    AppendHeld(usize, Vec<u8>),
}

type Verdict = Result<(), Errno>;

fn refuse_if(refused: bool) -> Verdict {
    if refused { Err(Errno::ACCESS) } else { Ok(()) }
}

pub struct Session {
    pub taint: Bits,
    pub ceiling: Bits,
}

impl Session {
    /// The outcome of an operation that the real directory would allow. Raises the taint as it goes.
    pub fn judge(&mut self, tree: &Tree, operation: &Operation) -> Verdict {
        use Operation::*;
        match operation {
            Stat(path) => self.walk(tree, path),
            Read(path) | ReadLink(path) | List(path) | OpenToRead(path) => {
                self.walk(tree, path).and_then(|()| self.read(path))
            }
            Overwrite(path, _) | Touch(path) | OpenToAppend(path) => {
                self.walk(tree, path).and_then(|()| self.write(path))
            }
            Create(path, _) | MakeDirectory(path) | MakeSymlink(path) | Remove(path) => {
                self.walk(tree, path).and_then(|()| self.write_name(path))
            }
            ReadHeld(file) => self.read(tree.names_of(*file)[0]),
            AppendHeld(file, _) => self.write(tree.names_of(*file)[0]),
            Link(from, to) => {
                self.walk(tree, from)?;
                self.walk(tree, to)?;
                if Bits::of(from) != Bits::of(to) {
                    return Err(Errno::XDEV);
                }
                self.write_name(to)
            }
            Rename { from, to, exchange } => {
                // The kernel finds both directories before either entry.
                [from.parent().unwrap(), to.parent().unwrap(), from, to]
                    .into_iter()
                    .try_for_each(|path| self.walk(tree, path))?;
                self.write_name(from)?;
                self.write_name(to)?;
                refuse_if(
                    tree.moves(from, to, *exchange)
                        .iter()
                        .any(|(old, new, _)| !Bits::of(old).within(Bits::of(new))),
                )
            }
        }
    }

    fn read(&mut self, path: &Path) -> Verdict {
        refuse_if(!Bits::of(path).within(self.ceiling))?;
        self.taint.0 |= Bits::of(path).0;
        Ok(())
    }

    fn write(&self, path: &Path) -> Verdict {
        refuse_if(!(self.taint.within(Bits::of(path)) && Bits::of(path).within(self.ceiling)))
    }

    fn write_name(&self, path: &Path) -> Verdict {
        self.write(path.parent().unwrap()).and(self.write(path))
    }

    fn walk(&mut self, tree: &Tree, path: &Path) -> Verdict {
        let Some(dir) = path.parent() else { return Ok(()) };
        self.walk(tree, dir)?;
        let named_by_a_rule = TOPS[..5].iter().any(|top| path == Path::new(top));
        if tree.names.contains_key(path) && !Bits::of(dir).within(Bits::DEFAULT) && !named_by_a_rule
        {
            self.read(dir)?;
        }
        Ok(())
    }
}
