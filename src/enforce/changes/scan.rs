//! Finding where the upper layer differs from the real tree.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tree::{Entry, Kind, Layers};
use super::version;
use crate::decide::monitor::{Place, has_placeholder};
use crate::decide::policy::Policy;
use crate::enforce::state::upper::{self, HELD, OPAQUE};
use crate::os::text::printable;

/// Each level costs a stack frame and two descriptors.
const MAX_DEPTH: usize = 128;
/// How many paths a [`Listing`] names.
const LISTED: usize = 10;

/// One entry that the session sees differently from its owner. A directory that is added or removed is
/// a change, and so is each entry in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    /// False for a private copy.
    pub held: bool,
    /// What the owner has there.
    pub old: Option<Kind>,
    /// What the session has there.
    pub new: Option<Kind>,
    /// Why it could not be examined. Such a change can be discarded, but not applied.
    pub problem: Option<String>,
}

/// Which changes to look for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// Absolute paths. The changes at and below them are found, with the new directories above those.
    pub paths: &'a [PathBuf],
    pub held_only: bool,
    /// Says which directories not to enter.
    pub skip: &'a dyn Fn(&Path) -> bool,
}

/// A count of changes with the first few of their paths, printable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub count: usize,
    pub first: Vec<String>,
}

impl Listing {
    /// Leaves out the new directories that only contain the other changes.
    pub fn of(changes: &[Change]) -> Self {
        let named = || changes.iter().filter(|change| !change.is_new_directory());
        let first = named().take(LISTED).map(|change| printable(&change.path)).collect();
        Self { count: named().count(), first }
    }

    /// Such as "1 held change" or "3 held changes".
    pub fn counted(&self, noun: &str) -> String {
        format!("{} {noun}{}", self.count, if self.count == 1 { "" } else { "s" })
    }
}

/// Starts an indented line for each path.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.iter().try_for_each(|path| write!(f, "\n  {path}"))?;
        match self.count.saturating_sub(self.first.len()) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl Change {
    /// Whether it only fills or removes a placeholder, which is no change to the owner's file.
    pub fn is_placeholder(&self, policy: &Policy) -> bool {
        let place = Place { is_dir: self.old == Some(Kind::Directory), ..Place::real(&self.path) };
        (self.old.is_some() && has_placeholder(policy, place))
            || self.path.parent().is_some_and(|dir| has_placeholder(policy, Place::dir(dir)))
    }

    pub fn is_new_directory(&self) -> bool {
        (self.old, self.new) == (None, Some(Kind::Directory)) && self.problem.is_none()
    }
}

impl<'a> Scope<'a> {
    pub fn all(paths: &'a [PathBuf]) -> Self {
        Self { paths, held_only: false, skip: &|_| false }
    }

    pub fn held(paths: &'a [PathBuf]) -> Self {
        Self { held_only: true, ..Self::all(paths) }
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.paths.iter().any(|top| path.starts_with(top))
    }

    fn meets(&self, path: &Path) -> bool {
        self.contains(path) || self.paths.iter().any(|top| top.starts_with(path))
    }
}

/// The changes in `scope`, sorted by path, so that a directory comes before its entries.
pub fn scan(layers: &Layers, scope: Scope) -> io::Result<Vec<Change>> {
    let mut scan = Scan { scope, changes: Vec::new() };
    let (upper, real) = (Some(&layers.upper), Some(&layers.real));
    let path = Path::new("/");
    scan.directory(&Directory { path, upper, real, opaque: false, held: false, depth: 0 })?;
    Ok(scan.changes)
}

struct Scan<'a> {
    scope: Scope<'a>,
    changes: Vec<Change>,
}

/// A path at which at least one of the trees has a directory.
struct Directory<'a> {
    path: &'a Path,
    upper: Option<&'a Entry>,
    real: Option<&'a Entry>,
    /// The session sees none of the real entries.
    opaque: bool,
    /// Every change below it is held.
    held: bool,
    depth: usize,
}

impl Scan<'_> {
    fn directory(&mut self, dir: &Directory) -> io::Result<()> {
        if dir.depth > MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} directories deep")));
        }
        let upper = dir.upper.map(Entry::list).transpose()?.unwrap_or_default();
        let marked = upper.contains_key(OsStr::new(HELD));
        let hidden = dir.real.filter(|_| dir.opaque).map(Entry::list).transpose()?;
        let mut entries: BTreeMap<_, _> =
            hidden.into_iter().flatten().map(|(name, _)| (name, None)).collect();
        let listed = upper.into_iter().filter(|(name, _)| !upper::is_reserved(name));
        entries.extend(listed.map(|(name, kind)| (name, Some(kind))));

        for (name, new) in entries {
            let (held, is_dir) = (dir.held || marked, new == Some(Kind::Directory));
            if self.scope.held_only && !held && !is_dir {
                continue;
            }
            let path = dir.path.join(&name);
            if !self.scope.meets(&path) || (is_dir && (self.scope.skip)(&path)) {
                continue;
            }
            let start = self.changes.len();
            let mut change = Change { path, held, old: None, new, problem: None };
            match self.entry(dir, &name, &mut change) {
                Ok(false) => {}
                Ok(true) => self.changes.insert(start, change),
                // The session is running, and has just removed it.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    // A directory that cannot be examined may contain held changes.
                    change.held |= is_dir;
                    change.problem = Some(error.to_string());
                    self.changes.insert(start, change);
                }
            }
        }
        Ok(())
    }

    /// Completes `change`, adds the changes below it, and says whether it is one itself.
    fn entry(&mut self, dir: &Directory, name: &OsStr, change: &mut Change) -> io::Result<bool> {
        let mut upper = None;
        if let (Some(Kind::Directory | Kind::Symlink), Some(upper_dir)) = (change.new, dir.upper) {
            let entry = upper_dir.child(name)?.ok_or(ErrorKind::NotFound)?;
            change.new = (!entry.is_whiteout()).then(|| entry.kind());
            upper = Some(entry).filter(Entry::is_dir);
        }
        let real = dir.real.map(|real| real.child(name)).transpose()?.flatten();
        change.old = real.as_ref().map(Entry::kind);
        let real_dir = real.as_ref().filter(|real| real.is_dir());
        let in_scope = self.scope.contains(&change.path);

        if upper.is_none() && real_dir.is_none() {
            return Ok(match (&real, dir.upper.filter(|_| change.new.is_some())) {
                _ if !in_scope => false,
                (real, Some(upper_dir))
                    if (real.is_some() || change.held)
                        && upper_dir
                            .child(name)?
                            .is_some_and(|it| it.is_untouched(&change.path)) =>
                {
                    false
                }
                (Some(real), Some(upper_dir)) => !version::is_same(upper_dir, name, real)?,
                (real, upper_dir) => real.is_some() || upper_dir.is_some(),
            });
        }

        let opaque = dir.opaque || upper.as_ref().is_none_or(|upper| upper.has_marker(OPAQUE));
        change.held &= opaque;
        let start = self.changes.len();
        self.directory(&Directory {
            path: &change.path,
            upper: upper.as_ref(),
            real: real_dir,
            opaque,
            held: change.held,
            depth: dir.depth + 1,
        })?;
        if upper.is_none() || real_dir.is_some() {
            return Ok(upper.is_none() && in_scope);
        }

        // Only the session has a directory here. Empty ones count only within a tree that has files,
        // as a new repository's `objects` does.
        let below = &self.changes[start..];
        change.held |= below.iter().any(|below| below.held && below.problem.is_none());
        let has_files = !below.iter().all(Change::is_new_directory);
        let counts = has_files || (in_scope && (dir.real.is_none() || (opaque && real.is_some())));
        if !counts {
            self.changes.truncate(start);
        }
        Ok(counts && (change.held || !self.scope.held_only))
    }
}
