//! The monitor's [`Layout`], answered from the real tree.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use rustix::fs::{self, AtFlags, FileType, StatxFlags};
use rustix::io::Errno;

use super::files;
use super::pins::{Pin, PinFile};
use super::references::{References, config_pins, work_tree_pins};
use crate::decide::monitor::{Layout, Reference, is_git_dir_with, is_named};
use crate::decide::paths;
use crate::load::config::{Sources, real_place, shown_path};
use crate::os::real::{self, Step};

/// While a session writes in a work tree, the repository's configuration is read again this often.
/// A file that the owner makes a hook could as well have been written just before, so this is no race.
const CONFIG_TTL: Duration = Duration::from_secs(1);

/// What one session has learned of the owner's repositories. A path that was referenced once stays so.
pub struct RealLayout {
    known: RwLock<Known>,
    pin_file: Mutex<PinFile>,
}

#[derive(Default)]
struct Known {
    global: References,
    program_dirs: BTreeSet<PathBuf>,
    /// Keyed by bytes, which hash faster than paths.
    paths: HashMap<OsString, Entry>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    reference: Option<Reference>,
    /// For a work tree, when its configuration was read.
    read_at: Option<Instant>,
}

impl Known {
    fn add(&mut self, references: Vec<(PathBuf, Reference)>) {
        for (path, reference) in references {
            let known = &mut self.paths.entry(path.into()).or_default().reference;
            *known = (*known).max(Some(reference));
        }
    }
}

impl RealLayout {
    /// `pin_file` is the record that all sessions share, open for reading and appending.
    pub fn new(pin_file: std::fs::File) -> Self {
        Self { known: RwLock::default(), pin_file: Mutex::new(PinFile::new(pin_file)) }
    }

    /// Learns of a file that a session has just changed in `dir`, which may name a new place.
    pub fn learn_change(&self, dir: &Path) {
        self.learn_ancestors(dir);
        if !is_named(dir, ".git") {
            self.record(config_pins(dir, None));
        }
    }

    fn read_pins(&self) -> MutexGuard<'_, PinFile> {
        let mut file = self.pin_file.lock();
        match file.read_new() {
            Ok(pins) if pins.is_empty() => {}
            Ok(pins) => self.known.write().add(pins),
            Err(error) => log::warn!("cannot read the paths that git follows: {error}"),
        }
        file
    }

    /// Shares those of the pins that are new with every session.
    fn record(&self, mut pins: Vec<Pin>) {
        pins.retain(|(path, _)| !path.iter().any(|name| name == ".git"));
        if pins.is_empty() {
            return;
        }
        let mut file = self.read_pins();
        let known = |path: &PathBuf| {
            self.known.read().paths.get(path.as_os_str()).and_then(|entry| entry.reference)
        };
        pins.retain(|(path, reference)| known(path) < Some(*reference));
        pins.sort();
        pins.dedup();
        if let Err(error) = file.append(&pins) {
            log::warn!("cannot record the paths that git follows: {error}");
        }
        self.known.write().add(pins);
    }

    /// Learns the owner's `PATH` and global git configuration.
    pub fn learn_owner(&self, sources: &Sources) {
        let Ok(home) = sources.home() else { return };
        let keys = ["~/.gitconfig", "~/.config/git/config"];
        let mut files: Vec<_> = keys.iter().flat_map(|key| sources.spellings(key, home)).collect();
        files.push("/etc/gitconfig".into());
        files.extend(env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from));
        let global = References::global(home, &files);
        let references = global.resolve(None);
        // Login scripts put these two on `PATH` as soon as they exist.
        let usual = [home.join("bin"), home.join(".local/bin")];
        let places = sources.search_path().iter().chain(&usual).map(|dir| real_place(dir));
        let programs: Vec<_> =
            places.flat_map(|place| place.links.into_iter().chain([place.path])).collect();
        let mut known = self.known.write();
        known.global = global;
        known.program_dirs.extend(programs);
        known.add(references);
    }

    /// Reads the configuration of the repository whose work tree is `dir`, if it is one.
    pub fn learn_dir(&self, dir: BorrowedFd, path: &Path) {
        if has(dir, ".git") {
            self.learn_work_tree(path);
        }
    }

    /// The same for `path` and each directory above it.
    pub fn learn_ancestors(&self, path: &Path) {
        descend(path).for_each(|(path, dir)| self.learn_dir(dir.as_fd(), path));
    }

    /// The same for a directory that a run works in, which has settings even if it has no repository.
    pub fn learn_work_tree(&self, top: &Path) {
        let git_dir = files::git_dir_of(top);
        // A session must enter the work tree to change anything in it, and learns those pins then.
        let is_inside = |(path, _): &Pin| path.parent().is_some_and(|dir| dir.starts_with(top));
        let (mut references, outside): (Vec<_>, _) =
            work_tree_pins(top, &git_dir).into_iter().partition(is_inside);
        self.record(outside);
        references.extend(self.references_of(top, &git_dir));
        let mut known = self.known.write();
        known.add(references);
        known.paths.entry(top.into()).or_default().read_at = Some(Instant::now());
    }

    fn references_of(&self, top: &Path, git_dir: &Path) -> Vec<(PathBuf, Reference)> {
        let global = self.known.read().global.clone();
        global.with_repository(git_dir).resolve(Some(top))
    }

    /// The answer, or else a work tree whose configuration must be read again first.
    fn look_up<'p>(&self, path: &'p Path) -> Result<Option<Reference>, &'p Path> {
        let known = self.known.read();
        let mut found = None;
        for above in paths::ancestors(path) {
            let Some(entry) = known.paths.get(above.as_os_str()) else { continue };
            if entry.read_at.is_some_and(|time| time.elapsed() > CONFIG_TTL) {
                return Err(above);
            }
            let is_it = above.as_os_str() == path.as_os_str();
            found = found.max(entry.reference.filter(|kind| is_it || *kind == Reference::Obeyed));
        }
        // A relative `core.hooksPath` of the owner's holds in repositories that are yet to be made.
        let everywhere = known.global.hook_dirs.iter().filter(|dir| dir.is_relative());
        for hooks in everywhere.map(|dir| dir.strip_prefix(".").unwrap_or(dir)) {
            let ends_with = |path: &Path, end: &Path| end != Path::new("") && path.ends_with(end);
            if path.ancestors().any(|above| ends_with(above, hooks)) {
                found = Some(Reference::Obeyed);
            } else if hooks.ancestors().any(|start| ends_with(path, start)) {
                found = found.max(Some(Reference::Ancestor));
            }
        }
        Ok(found)
    }
}

impl Layout for RealLayout {
    fn is_directory(&self, path: &Path) -> bool {
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else { return true };
        real::open(dir).is_ok_and(|dir| type_of(dir.as_fd(), name) == Ok(FileType::Directory))
    }

    fn is_git_dir(&self, dir: &Path, with: Option<&str>) -> bool {
        is_named(dir, ".git")
            || match real::open(dir) {
                Ok(dir) => is_git_dir_with(|name| Some(name) == with || has(dir.as_fd(), name)),
                // A session can take the search permission off a directory above it.
                Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
            }
    }

    fn is_within_git_dir(&self, dir: &Path) -> bool {
        dir.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            || descend(dir).any(|(_, dir)| is_git_dir_with(|name| has(dir.as_fd(), name)))
    }

    fn reference(&self, path: &Path) -> Option<Reference> {
        loop {
            match self.look_up(path) {
                Ok(found) => return found,
                Err(work_tree) => self.learn_work_tree(work_tree),
            }
        }
    }

    fn shared_reference(&self, path: &Path) -> Option<Reference> {
        drop(self.read_pins());
        self.reference(path)
    }

    fn git_dir_of(&self, work_tree: &Path) -> PathBuf {
        files::git_dir_of(work_tree)
    }

    fn any_program_dir(&self, test: &dyn Fn(&Path) -> bool) -> bool {
        self.known.read().program_dirs.iter().any(|dir| test(dir))
    }

    fn has_obeyed_files(&self, dir: &Path, git_dir: &Path) -> bool {
        self.references_of(dir, git_dir).iter().any(|(path, reference)| {
            *reference >= Reference::Ancestor
                && path.parent().is_some_and(|parent| parent.starts_with(dir))
                && real::open(path).is_ok()
        })
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        shown_path(path).ok().filter(|_| real_place(path).links.is_empty())
    }
}

/// Asking only for cached attributes keeps the question from a taintfs mount at that name.
fn type_of(dir: BorrowedFd, name: &OsStr) -> Result<FileType, Errno> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    Ok(FileType::from_raw_mode(fs::statx(dir, name, flags, StatxFlags::TYPE)?.stx_mode.into()))
}

/// In doubt, it has.
fn has(dir: BorrowedFd, name: &str) -> bool {
    !matches!(type_of(dir, name.as_ref()), Err(Errno::NOENT | Errno::NOTDIR))
}

/// Each directory from the root down to `path`, as far as they exist.
fn descend(path: &Path) -> impl Iterator<Item = (&Path, OwnedFd)> {
    let mut paths: Vec<_> = path.ancestors().collect();
    let root = paths.pop().zip(real::open(Path::new("/")).ok());
    std::iter::successors(root, move |(_, dir)| {
        let below = paths.pop()?;
        match real::step(dir.as_fd(), below.file_name()?) {
            Ok(Step::Entry(entry)) => Some((below, entry)),
            _ => None,
        }
    })
}
