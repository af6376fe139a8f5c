//! Writing a session's changes to the real tree.
//!
//! Every new file is first written and synced under a draft name, which no session can open or replace.
//! Only when all of them are as `diff` showed is any renamed into place.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, XattrFlags};

use super::discard;
use super::error::{At, Error, Problem};
use super::scan::{Change, Scope};
use super::shown::Shown;
use super::tree::{Entry, Kind, Layers};
use super::version::{Fingerprint, Version};
use crate::decide::monitor::DRAFT;
use crate::enforce::state::random_id;
use crate::os::real;

const ACL: &str = "system.posix_acl_access";

/// Changes that are checked and ready. Dropping this removes the drafts that were not committed.
pub struct Staged<'a> {
    layers: &'a Layers,
    steps: Vec<Step<'a>>,
}

struct Step<'a> {
    change: &'a Change,
    /// The session's version, as it was shown.
    new: Option<&'a Fingerprint>,
    mode: Mode,
    draft: Option<PathBuf>,
}

impl<'a> Staged<'a> {
    /// Prepares `changes`, which a scan of `scope` found. The monitor must have allowed them.
    pub fn new(
        layers: &'a Layers,
        scope: Scope,
        changes: &'a [Change],
        shown: &'a Shown,
    ) -> Result<Self, Error> {
        let kind = |version: &Option<Fingerprint>| version.as_ref().map(Fingerprint::kind);
        let mut records = Vec::new();
        for change in changes {
            let record = match (&change.problem, shown.get(&change.path)) {
                (Some(problem), _) => Err(Problem::Io(io::Error::other(problem.clone()))),
                _ if change.new == Some(Kind::Special) => Err(Problem::Special),
                _ if change.old.is_some() && !scope.contains(&change.path) => Err(Problem::Whole),
                (None, None) => Err(Problem::NotShown),
                // The monitor and the commit go by the scan's kinds, and the checks below by these.
                (None, Some([old, _])) if kind(old) != change.old => Err(Problem::OwnersChanged),
                (None, Some([_, new])) if kind(new) != change.new => Err(Problem::SessionsChanged),
                (None, Some(record)) => Ok(record),
            };
            records.push((change, record.map_err(|problem| problem.at(&change.path))?));
        }
        let mut staged = Self { layers, steps: Vec::new() };
        for (change, [_, new]) in &records {
            let mut step = Step { change, new: new.as_ref(), mode: Mode::empty(), draft: None };
            let written = step.write_draft(layers);
            staged.steps.push(step);
            if written.at(&change.path)? != *new {
                return Err(Problem::SessionsChanged.at(&change.path));
            }
        }
        // Last, so that the owner has the least time to make an edit that the commit would overwrite.
        for (Change { path, .. }, [old, _]) in records {
            if fingerprint(layers.owners_version(path)).at(path)? != *old {
                return Err(Problem::OwnersChanged.at(path));
            }
        }
        Ok(staged)
    }

    /// Changes the real tree, syncs it, and then takes the changes out of the upper layer. A crash
    /// between the two leaves copies that equal the real entries, which are no changes. So does a copy
    /// that `has_writer`, whose next write would otherwise be lost.
    pub fn commit(mut self, has_writer: impl Fn(&Path) -> bool) -> Result<(), Error> {
        let real = &self.layers.real;
        for Step { change: Change { path, old, new, .. }, .. } in self.steps.iter().rev() {
            let flags = match (old, new) {
                (Some(Kind::Directory), _) => AtFlags::REMOVEDIR,
                (Some(_), None | Some(Kind::Directory)) => AtFlags::empty(),
                // There is nothing, or the rename replaces it in one step.
                _ => continue,
            };
            let (dir, name) = parent(real, path).at(path)?;
            fs::unlinkat(&dir.fd, name, flags).at(path)?;
        }
        for step in self.steps.iter_mut().filter(|step| step.change.new.is_some()) {
            step.install(real).at(&step.change.path)?;
        }
        let paths = self.steps.iter().map(|step| &step.change.path);
        for dir in paths.filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
            if let Some(entry) = real.find(dir).at(dir)?.filter(Entry::is_dir) {
                fs::fsync(entry.open_dir().at(dir)?).at(dir)?;
            }
        }
        for Step { change: Change { path, .. }, new, .. } in &self.steps {
            // What the session has written since is a new change, and stays.
            if !has_writer(path)
                && fingerprint(self.layers.sessions_version(path))
                    .is_ok_and(|now| now.as_ref() == *new)
            {
                discard::drop_applied(self.layers, path).at(path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        for draft in self.steps.iter().filter_map(|step| step.draft.as_ref()) {
            if let Ok((dir, name)) = parent(&self.layers.real, draft) {
                let _ = fs::unlinkat(&dir.fd, name, AtFlags::empty());
            }
        }
    }
}

impl Step<'_> {
    /// Returns the fingerprint of what was written.
    fn write_draft(&mut self, layers: &Layers) -> io::Result<Option<Fingerprint>> {
        let path = &self.change.path;
        let Some(version) = layers.sessions_version(path)? else { return Ok(None) };
        self.mode = Mode::from_raw_mode(version.mode);
        if !matches!(version.kind, Kind::File | Kind::Symlink) {
            return version.fingerprint().map(Some);
        }
        let (dir, dir_path) = nearest_directory(&layers.real, path)?;
        let name = format!("{DRAFT}{}", random_id()?);
        self.draft = Some(dir_path.join(&name));
        if version.kind == Kind::Symlink {
            let mut target = Vec::new();
            let written = version.copy_to(&mut target)?;
            fs::symlinkat(target, &dir.fd, name)?;
            return Ok(Some(written));
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&dir.fd, name, flags, Mode::RUSR | Mode::WUSR)?);
        let written = version.copy_to(&mut file)?;
        if let Some(old) = layers.owners_version(path)?.filter(|old| old.kind == Kind::File) {
            copy_access(&old.entry, &file)?;
        }
        fs::fchmod(&file, self.mode)?;
        file.sync_all()?;
        Ok(Some(written))
    }

    fn install(&mut self, real: &Entry) -> io::Result<()> {
        let (dir, name) = parent(real, &self.change.path)?;
        let Some(draft) = &self.draft else { return Ok(fs::mkdirat(&dir.fd, name, self.mode)?) };
        let (draft_dir, draft_name) = parent(real, draft)?;
        fs::renameat(&draft_dir.fd, draft_name, &dir.fd, name)?;
        self.draft = None;
        Ok(())
    }
}

/// Gives a replacement the owner, group and ACL of the original, so that its permission bits go on
/// meaning the same.
fn copy_access(original: &Entry, replacement: &File) -> io::Result<()> {
    // Only root can give a file away. Anyone else keeps it, as when an editor replaces it.
    let _ = std::os::unix::fs::fchown(replacement, None, Some(original.stat.st_gid));
    let _ = std::os::unix::fs::fchown(replacement, Some(original.stat.st_uid), None);
    let mut acl = vec![0; 64 << 10];
    if let Ok(length) = fs::getxattr(real::proc_path(&original.fd), ACL, &mut acl[..]) {
        fs::fsetxattr(replacement, ACL, &acl[..length], XattrFlags::empty())?;
    }
    Ok(())
}

fn fingerprint(version: io::Result<Option<Version>>) -> io::Result<Option<Fingerprint>> {
    version?.map(|version| version.fingerprint()).transpose()
}

fn parent<'p>(root: &Entry, path: &'p Path) -> io::Result<(Entry, &'p OsStr)> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((root.find(dir)?.filter(Entry::is_dir).ok_or(ErrorKind::NotADirectory)?, name))
}

/// The deepest directory above `path` that exists. The rest will be made on its filesystem.
fn nearest_directory<'p>(root: &Entry, path: &'p Path) -> io::Result<(Entry, &'p Path)> {
    for ancestor in path.ancestors().skip(1) {
        if let Some(dir) = root.find(ancestor)?.filter(Entry::is_dir) {
            return Ok((dir, ancestor));
        }
    }
    Err(ErrorKind::NotFound.into())
}
