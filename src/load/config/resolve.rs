//! Resolves paths as the kernel would, in the real tree, and remembers the way.
//!
//! Unlike `realpath`, it goes on past a name that does not exist: a rule may name what is made later.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::decide::policy::Place;
use crate::os::mounts;
use crate::os::real::{self, Step};
use crate::os::text::printable;

/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

/// Resolution could not go on.
#[derive(Debug, thiserror::Error)]
#[error("cannot resolve {}: {error}", printable(&.place.path))]
pub(super) struct Stuck {
    place: Place,
    error: io::Error,
}

#[derive(Clone)]
enum Entry {
    Absent,
    Link(PathBuf),
    Other,
}

#[derive(Default)]
pub(super) struct Resolver {
    seen: foldhash::HashMap<OsString, Entry>,
    /// The directories from the root to the last one looked in. Rules mostly come grouped by directory.
    chain: Vec<(OsString, OwnedFd)>,
}

/// The real place of `path`, which need not exist. A relative path starts at the working directory.
///
/// An entry that `may_see` refuses is taken as written, without a look at it.
pub fn real_path(path: &Path, may_see: impl Fn(&Path) -> bool) -> io::Result<PathBuf> {
    let mut place = Place::from("/");
    Resolver::default().follow(&std::path::absolute(path)?, &mut place, &mut 0, &may_see)?;
    Ok(place.path)
}

/// As [`real_path`], but a path in a `mount --at` leads to the real file that it shows.
pub fn shown_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = real_path(path, |_| true)?;
    for mount in mounts::table()? {
        let beside = mount.source.filter(|source| source.kind == mounts::Kind::Beside);
        if let (Some(source), Ok(rest)) = (beside, real.strip_prefix(&mount.point)) {
            let shown = real::shown_by(&source).map_err(|_| Errno::NOTCONN)?;
            real = real_path(&shown.join(rest), |_| true)?;
        }
    }
    Ok(real)
}

/// The real place of the absolute `path`, with the symlinks that lead there, as far as it resolves.
pub fn real_place(path: &Path) -> Place {
    Resolver::default().resolve_as_far_as_possible(path)
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

impl Resolver {
    /// `path` is absolute.
    pub fn resolve(&mut self, path: &Path) -> Result<Place, Box<Stuck>> {
        let mut place = Place::from("/");
        match self.follow(path, &mut place, &mut 0, &|_| true) {
            Ok(()) => Ok(place),
            Err(error) => Err(Box::new(Stuck { place, error })),
        }
    }

    /// For places that give no file a level: where one cannot be resolved, it stands as written.
    pub fn resolve_as_far_as_possible(&mut self, path: &Path) -> Place {
        self.resolve(path).unwrap_or_else(|stuck| {
            log::debug!("{stuck}");
            Place { path: path.components().collect(), ..stuck.place }
        })
    }

    /// `absent` counts the last components of `place` that do not exist.
    fn follow(
        &mut self,
        path: &Path,
        place: &mut Place,
        absent: &mut usize,
        may_see: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        for name in path {
            if name == "/" {
                (place.path, *absent) = ("/".into(), 0);
            } else if name == ".." {
                place.passed.push(place.path.clone());
                place.path.pop();
                *absent = absent.saturating_sub(1);
            } else if name != "." {
                if place.path.as_os_str().len() + name.len() >= MAX_PATH {
                    return Err(Errno::NAMETOOLONG.into());
                }
                place.path.push(name);
                let look = *absent == 0 && may_see(&place.path);
                match if look { self.entry(&place.path)? } else { Entry::Absent } {
                    Entry::Absent => *absent += 1,
                    Entry::Other => {}
                    Entry::Link(_) if place.links.len() == MAX_LINKS => {
                        return Err(Errno::LOOP.into());
                    }
                    Entry::Link(target) => {
                        place.links.push(place.path.clone());
                        place.path.pop();
                        self.follow(&target, place, absent, may_see)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path) -> io::Result<Entry> {
        if let Some(entry) = self.seen.get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(Entry::Other);
        };
        // A mount point is no symlink, and the kernel says so without asking the filesystem mounted there.
        let read = |dir: BorrowedFd<'_>| Ok(rustix::fs::readlinkat(dir, name, Vec::new())?);
        let entry = match self.open(dir).and_then(read) {
            Ok(target) => Entry::Link(OsString::from_vec(target.into_bytes()).into()),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => Entry::Other,
            Err(error) if is_absent(&error) || self.is_closed_by_another_user(&error) => {
                Entry::Absent
            }
            Err(error) => return Err(error),
        };
        self.seen.insert(path.into(), entry.clone());
        Ok(entry)
    }

    /// A session can take the search permission off our own directories, to hide a link from this load.
    /// It can neither do that to another user's nor get past them.
    fn is_closed_by_another_user(&self, error: &io::Error) -> bool {
        let me = rustix::process::geteuid().as_raw();
        let is_foreign = |(_, dir): &(_, OwnedFd)| match rustix::fs::fstat(dir) {
            Ok(stat) => stat.st_uid != me,
            // Another user's FUSE mount refuses even this.
            Err(errno) => errno == Errno::ACCESS,
        };
        error.kind() == io::ErrorKind::PermissionDenied && self.chain.last().is_some_and(is_foreign)
    }

    /// `path` is real.
    fn open(&mut self, path: &Path) -> io::Result<BorrowedFd<'_>> {
        let shared = self.chain.iter().zip(path).take_while(|((own, _), name)| own == name).count();
        self.chain.truncate(shared);
        for name in path.iter().skip(shared) {
            let next = match self.chain.last() {
                None => real::open(Path::new("/"))?,
                Some((_, dir)) => step(dir, name)?,
            };
            self.chain.push((name.to_owned(), next));
        }
        self.chain.last().map(|(_, dir)| dir.as_fd()).ok_or_else(|| Errno::NOENT.into())
    }

    /// The regular file at the real `path`, if there is one.
    pub fn file(&mut self, path: &Path) -> Option<Metadata> {
        if !matches!(self.seen.get(path.as_os_str()), Some(Entry::Other)) {
            return None;
        }
        let entry = step(self.open(path.parent()?).ok()?, path.file_name()?).ok()?;
        File::from(entry).metadata().ok().filter(Metadata::is_file)
    }

    /// Whether nothing is at the real `path`.
    pub fn is_absent(&mut self, path: &Path) -> bool {
        matches!(self.entry(path), Ok(Entry::Absent))
    }

    pub fn is_program(&mut self, path: &Path) -> bool {
        self.file(path).is_some_and(|file| file.mode() & 0o111 != 0)
    }

    /// The entries of the real directory `dir` that start with a dot and are of a wanted kind, sorted.
    pub fn dot_entries(&mut self, dir: &Path, is_wanted: fn(fs::FileType) -> bool) -> Vec<PathBuf> {
        let is_dot = |entry: &PathBuf| {
            entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        self.entries(dir, is_wanted).into_iter().flatten().filter(is_dot).collect()
    }

    /// The symlinks in the real directory `dir`, sorted. One that does not exist has none.
    pub fn links(&mut self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        self.entries(dir, |kind| kind.is_symlink())
    }

    fn entries(
        &mut self,
        dir: &Path,
        is_wanted: fn(fs::FileType) -> bool,
    ) -> io::Result<Vec<PathBuf>> {
        let listing = match self.open(dir).and_then(|dir| fs::read_dir(real::proc_path(dir))) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            listing => listing?,
        };
        let wanted = listing.flatten().filter(|entry| entry.file_type().is_ok_and(is_wanted));
        let mut entries: Vec<_> = wanted.map(|entry| dir.join(entry.file_name())).collect();
        entries.sort();
        Ok(entries)
    }
}

/// What a `mount --at` shows is no part of the real tree.
fn step(dir: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    match real::step(dir.as_fd(), name)? {
        Step::Entry(entry) => Ok(entry),
        Step::Beside => Err(Errno::NOENT.into()),
    }
}
