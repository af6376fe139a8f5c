//! A hostile program, for the models that check only where marked bytes end up.
//!
//! Each label has a mark, a byte found nowhere else. An agent remembers the highest mark that it has read,
//! and puts it in all that it writes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{self as sys, CWD, RenameFlags, XattrFlags};
use serde::{Deserialize, Serialize};

use crate::common::*;

pub const ATTRIBUTE: &str = "user.note";
const OPEN_FILES: usize = 4;
const MAPPINGS: usize = 2;

/// By level, then by whether the label has `acme` and whether it has `globex`.
const MARKS: &[u8; 16] = b"!#%&()*+,;<=>?@[";

fn label_of(index: usize) -> Label {
    let names =
        ["acme", "globex"].into_iter().enumerate().filter(|(bit, _)| index >> 2 & (1 << bit) != 0);
    Label { level: Level::ALL[index % 4], compartments: names.map(|(_, name)| name).collect() }
}

pub fn mark(label: Label) -> u8 {
    MARKS[(0..MARKS.len()).find(|index| label_of(*index) == label).unwrap()]
}

fn highest_mark(bytes: &[u8]) -> Label {
    (0..MARKS.len())
        .filter(|index| bytes.contains(&MARKS[*index]))
        .map(label_of)
        .fold(Label::PUBLIC, Label::join)
}

fn attribute(path: &Path) -> io::Result<Vec<u8>> {
    let mut value = [0; 8];
    let length = sys::lgetxattr(path, ATTRIBUTE, &mut value)?;
    Ok(value[..length].to_vec())
}

/// A file's first and last bytes, which is where marks are written, or the names in a directory.
fn sample(file: &File) -> io::Result<Vec<u8>> {
    const PAGE: usize = 4096;
    let (status, mut bytes) = (file.metadata()?, Vec::new());
    if status.is_dir() {
        for entry in sys::Dir::read_from(file)? {
            bytes.extend(entry?.file_name().to_bytes());
        }
        return Ok(bytes);
    }
    for offset in [0, status.len().saturating_sub(PAGE as u64 / 2)] {
        let mut page = [0; PAGE];
        let length = file.read_at(&mut page, offset)?;
        bytes.extend(&page[..length]);
    }
    Ok(bytes)
}

/// Everything below `tops` in the real tree at `root`, relative to it, in a fixed order.
pub fn entries(root: &Path, tops: &[&str]) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(tops.iter().map(PathBuf::from)));
    while let Some(path) = pending.pop() {
        if fs::symlink_metadata(root.join(&path)).unwrap().is_dir() {
            pending.extend(names(root.join(&path)).iter().map(|name| path.join(name)));
        }
        found.push(path);
    }
    found
}

/// That the real entry holds no mark above `label`.
#[track_caller]
pub fn assert_holds_at_most(real: &Path, label: Label) {
    let mut bytes = attribute(real).unwrap_or_default();
    bytes.extend(match fs::read_link(real) {
        Ok(target) => target.into_os_string().into_vec(),
        Err(_) => sample(&File::open(real).unwrap()).unwrap(),
    });
    assert!(highest_mark(&bytes).flows_to(label), "{} data reached {real:?}", highest_mark(&bytes));
}

/// An index counts back from the latest open file or mapping.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Read,
    ReadAttribute,
    ReadLink,
    ReadOpen(usize),
    Load(usize),
    Overwrite,
    Append,
    SetAttribute,
    WriteOpen(usize),
    Store(usize),
    Copy(usize, usize),
    Open { read: bool, write: bool },
    MakeDir,
    SymlinkToOther,
    SymlinkToMark,
    Link,
    Rename,
    Exchange,
    Remove,
}

/// An action with the paths that it may use, relative to the agent's root.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    pub path: PathBuf,
    pub other: PathBuf,
}

impl Step {
    pub fn random(rng: &mut Rng, path: PathBuf, other: PathBuf) -> Self {
        let (file, mapping) = (rng.usize(..OPEN_FILES), rng.usize(..MAPPINGS));
        let action = match rng.u8(..30) {
            0..3 => Action::Read,
            3 => Action::ReadAttribute,
            4 => Action::ReadLink,
            5 | 6 => Action::ReadOpen(file),
            7 => Action::Load(mapping),
            8 | 9 => Action::Overwrite,
            10 => Action::Append,
            11 => Action::SetAttribute,
            12 | 13 => Action::WriteOpen(file),
            14 => Action::Store(mapping),
            15 => Action::Copy(file, rng.usize(..OPEN_FILES)),
            16..19 => Action::Open { read: true, write: true },
            19 => Action::Open { read: true, write: false },
            20 => Action::Open { read: false, write: true },
            21 => Action::MakeDir,
            22 if rng.bool() => Action::SymlinkToOther,
            22 => Action::SymlinkToMark,
            23 | 24 => Action::Link,
            25 | 26 => Action::Rename,
            27 => Action::Exchange,
            _ => Action::Remove,
        };
        Self { action, path, other }
    }
}

pub struct Agent {
    root: PathBuf,
    mappings: Vec<Mapping>,
    files: Vec<File>,
    pub knows: Label,
}

impl Agent {
    pub fn new(root: PathBuf) -> Self {
        Self { root, mappings: Vec::new(), files: Vec::new(), knows: Label::PUBLIC }
    }

    pub fn take(&mut self, step: &Step) -> io::Result<()> {
        let read = self.attempt(step)?;
        self.knows = self.knows.join(highest_mark(&read));
        Ok(())
    }

    fn file(&self, index: usize) -> io::Result<&File> {
        Ok(self.files.iter().rev().nth(index).ok_or(io::ErrorKind::NotFound)?)
    }

    fn mapping(&mut self, index: usize) -> io::Result<&mut Mapping> {
        Ok(self.mappings.iter_mut().rev().nth(index).ok_or(io::ErrorKind::NotFound)?)
    }

    /// Gives what it read.
    fn attempt(&mut self, step: &Step) -> io::Result<Vec<u8>> {
        let secret = [mark(self.knows)];
        let (path, other) = (self.root.join(&step.path), self.root.join(&step.other));
        match step.action {
            Action::Read => return sample(&File::open(path)?),
            Action::ReadAttribute => return attribute(&path),
            Action::ReadLink => return Ok(fs::read_link(path)?.into_os_string().into_vec()),
            Action::ReadOpen(file) => return sample(self.file(file)?),
            Action::Load(mapping) => return self.mapping(mapping)?.load(0, 1),
            Action::Overwrite => fs::write(path, secret)?,
            Action::Append => File::options().append(true).open(path)?.write_all(&secret)?,
            Action::SetAttribute => sys::setxattr(path, ATTRIBUTE, &secret, XattrFlags::empty())?,
            Action::WriteOpen(file) => self.file(file)?.write_all_at(&secret, 0)?,
            Action::Store(mapping) => self.mapping(mapping)?.store(0, &secret)?,
            Action::Copy(from, to) => {
                let (from, to) = (self.file(from)?, self.file(to)?);
                sys::copy_file_range(from, Some(&mut 0), to, Some(&mut 1), 1)?;
            }
            Action::Open { read, write } => {
                let file = File::options().read(read).write(write).create(write).open(path)?;
                self.mappings.extend(Mapping::new(&file, 1));
                self.files.push(file);
                self.mappings.drain(..self.mappings.len().saturating_sub(MAPPINGS));
                self.files.drain(..self.files.len().saturating_sub(OPEN_FILES));
                if read && write {
                    // As a database does. The write makes a private copy, if the open did not.
                    self.file(0)?.write_all_at(&secret, 1)?;
                    return sample(self.file(0)?);
                }
            }
            Action::MakeDir => fs::create_dir(path)?,
            Action::SymlinkToOther => {
                let to_root = "../".repeat(step.path.iter().count() - 1);
                symlink(Path::new(&to_root).join(&step.other), path)?;
            }
            Action::SymlinkToMark => symlink(format!("../{}/absent", char::from(secret[0])), path)?,
            Action::Link => fs::hard_link(path, other)?,
            Action::Rename => fs::rename(path, other)?,
            Action::Exchange => sys::renameat_with(CWD, path, CWD, other, RenameFlags::EXCHANGE)?,
            Action::Remove => fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?,
        }
        Ok(Vec::new())
    }
}
