//! The monitor's [`Layout`], answered from the real tree.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::RwLock;
use rustix::fs::{self, AtFlags, FileType, StatxFlags};
use rustix::io::Errno;

use super::files;
use super::references::References;
use crate::decide::monitor::{Layout, Reference, is_git_dir_with, is_named};
use crate::load::config::{Sources, real_place, shown_path};
use crate::os::real::{self, Step};

/// While a session writes in a work tree, the repository's configuration is read again this often.
/// A file that the owner makes a hook could as well have been written just before, so this is no race.
const CONFIG_TTL: Duration = Duration::from_secs(1);

/// What one session has learned of the owner's repositories. A path that was referenced once stays so.
#[derive(Default)]
pub struct RealLayout(RwLock<Known>);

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
        let mut known = self.0.write();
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
        let references = self.references_of(top, &files::git_dir_of(top));
        let mut known = self.0.write();
        known.add(references);
        known.paths.entry(top.into()).or_default().read_at = Some(Instant::now());
    }

    fn references_of(&self, top: &Path, git_dir: &Path) -> Vec<(PathBuf, Reference)> {
        let global = self.0.read().global.clone();
        global.with_repository(git_dir).resolve(Some(top))
    }

    /// The answer, or else a work tree whose configuration must be read again first.
    fn look_up<'p>(&self, path: &'p Path) -> Result<Option<Reference>, &'p Path> {
        let known = self.0.read();
        let mut found = None;
        for above in path.ancestors() {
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

    fn any_program_dir(&self, test: &dyn Fn(&Path) -> bool) -> bool {
        self.0.read().program_dirs.iter().any(|dir| test(dir))
    }

    fn has_obeyed_files(&self, dir: &Path, git_dir: &Path) -> bool {
        self.references_of(dir, git_dir).iter().any(|(path, reference)| {
            *reference >= Reference::Ancestor
                && path.parent().is_some_and(|parent| parent.starts_with(dir))
                && real::open(path).is_ok()
        })
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        shown_path(path).ok()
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
