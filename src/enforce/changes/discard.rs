//! Taking entries out of the upper layer, so that the session sees the real ones again.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode};
use rustix::io::Errno;

use super::error::{At, Error, Problem};
use super::tree::{Entry, Kind, Layers};
use crate::enforce::state::upper::{self, HELD, OPAQUE, WHITEOUT};
use crate::enforce::state::{random_id, remove};
use crate::os::real;

/// Deletes all that the upper layer has at and below `path`.
pub fn discard(layers: &Layers, path: &Path) -> Result<(), Error> {
    let Some((dir_path, name)) = path.parent().zip(path.file_name()) else {
        return layers.upper.open_dir().and_then(|root| remove::contents(&root)).at(path);
    };
    for ancestor in dir_path.ancestors() {
        if layers.upper.find(ancestor).at(path)?.is_some_and(|entry| !entry.is_dir()) {
            return Err(Problem::Whole.at(ancestor));
        }
    }
    let Some(dir) = merge_down_to(layers, dir_path).at(path)? else {
        return Err(Problem::Unchanged.at(path));
    };
    remove_entry(&dir, name).at(path)
}

/// Uncovers the real entry at `path`, which has just been made equal to the session's.
pub(super) fn drop_applied(layers: &Layers, path: &Path) -> io::Result<()> {
    let Some((dir_path, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    let Some(dir) = merge_down_to(layers, dir_path)? else { return Ok(()) };
    match dir.child(name)? {
        // The entries of a directory are changes of their own.
        Some(entry) if entry.is_dir() => merge_down_to(layers, path).map(drop),
        _ => remove_entry(&dir, name),
    }
}

/// The upper directory at `path`, once no opaque directory on the way there hides a real one.
fn merge_down_to(layers: &Layers, path: &Path) -> io::Result<Option<Entry>> {
    let root = Path::new("/");
    let (mut upper, mut real) = (layers.upper.find(root)?, layers.real.find(root)?);
    for name in path.iter().skip(1) {
        let Some(parent) = upper else { break };
        upper = parent.child(name)?.filter(Entry::is_dir);
        real = real.map(|dir| dir.child(name)).transpose()?.flatten().filter(Entry::is_dir);
        if let (Some(upper), Some(real)) = (&upper, &real)
            && upper.has_marker(OPAQUE)
        {
            merge(upper, real, parent.has_marker(HELD))?;
        }
    }
    Ok(upper)
}

/// Turns an opaque directory into a merged one that shows the same entries. No step changes what the
/// session sees or which changes are held, so a crash may come at any point.
fn merge(upper: &Entry, real: &Entry, held: bool) -> io::Result<()> {
    let add_whiteout = |dir: &Entry, name: &OsStr| match fs::symlinkat(WHITEOUT, &dir.fd, name) {
        Err(Errno::EXIST) => Ok(()),
        added => Ok(added?),
    };
    while_writable(upper, || {
        for name in real.list()?.keys().filter(|name| !upper::is_reserved(name)) {
            add_whiteout(upper, name)?;
        }
        for (name, _) in upper.list()?.into_iter().filter(|(_, kind)| *kind == Kind::Directory) {
            if let Some(child) = upper.child(name)? {
                while_writable(&child, || add_whiteout(&child, OPAQUE.as_ref()))?;
            }
        }
        if held {
            add_whiteout(upper, HELD.as_ref())?;
        }
        Ok(fs::unlinkat(&upper.fd, OPAQUE, AtFlags::empty())?)
    })
}

/// A directory is given a reserved name first, so that the session loses all of it in one step.
fn remove_entry(dir: &Entry, name: &OsStr) -> io::Result<()> {
    while_writable(dir, || match fs::unlinkat(&dir.fd, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(Errno::ISDIR) => {
            let doomed = format!("{}discarded-{}", upper::RESERVED_PREFIX, random_id()?);
            fs::renameat(&dir.fd, name, &dir.fd, &doomed)?;
            remove::tree(&dir.fd, &doomed)
        }
        Err(errno) => Err(errno.into()),
    })
}

/// Runs `change` on a directory that the session may have made read-only, as Go does to its cache.
fn while_writable(dir: &Entry, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mode = Mode::from_raw_mode(dir.stat.st_mode);
    if mode.contains(Mode::RWXU) {
        return change();
    }
    fs::chmod(real::proc_path(&dir.fd), mode | Mode::RWXU)?;
    let changed = change();
    fs::chmod(real::proc_path(&dir.fd), mode)?;
    changed
}
