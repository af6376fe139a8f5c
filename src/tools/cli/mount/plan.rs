//! Choosing what to mount where, and the checks that can refuse a mount.

use std::os::fd::OwnedFd;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::FileType;

use super::{Args, Job};
use crate::load::config;
use crate::os::mounts::{self, Kind, Mount, Source};
use crate::os::real;
use crate::os::text::printable;
use crate::serve::control::Mounted;

const MAX_LINKS: usize = 40;

pub struct Target {
    /// The real directory, and its path.
    pub root: OwnedFd,
    pub directory: PathBuf,
    pub point: PathBuf,
    /// This session's mount that is at `point` already, live or dead.
    pub existing_mount: Option<Source>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MountState {
    Bare,
    Live,
    Dead,
}

pub fn targets(job: &Job<'_>) -> Result<Vec<Target>> {
    let directories = directories(job)?;
    ensure!(
        job.args.at.is_none() || directories.len() == 1,
        "--at shows one directory, and there are {}: name the one to show",
        directories.len()
    );
    let table = mounts::table()?;
    let target = |directory: PathBuf| {
        let point = job.args.at.as_deref().map_or_else(|| Ok(directory.clone()), resolve_point)?;
        check_place(&directory, &point)?;
        let existing_mount = existing_mount(job, &table, &point)?;
        Ok(Target { root: open_directory(&directory)?, directory, point, existing_mount })
    };
    directories.into_iter().map(target).collect()
}

/// The real path of a mount point, which may hold a mount of any kind, live or dead.
pub fn resolve_point(given: &Path) -> Result<PathBuf> {
    let table = mounts::table()?;
    let resolve = || {
        let mut path = path::absolute(given)?;
        for _ in 0..MAX_LINKS {
            let Some((parent, name)) = path.parent().zip(path.file_name()) else { break };
            let parent = real::canonical(parent)?;
            let point = parent.join(name);
            if table.iter().any(|mount| mount.is_taintfs() && mount.point == point) {
                return Ok(point);
            }
            let Ok(target) = real::read_link(&point) else { break };
            path = parent.join(target);
        }
        real::canonical(&path)
    };
    resolve().with_context(|| format!("cannot find the mount point {}", printable(given)))
}

/// Real paths, none of them inside another.
fn directories(job: &Job<'_>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for given in &job.args.dirs {
        found.push(real::canonical(given).map_err(|error| unreachable(given, error))?);
    }
    if found.is_empty() {
        for path in config::load(&job.sources)?.topmost() {
            match real::open(&path) {
                Ok(entry) if is_directory(&entry) => found.push(path),
                Err(error) if error.kind() == std::io::ErrorKind::NotConnected => {
                    return Err(unreachable(&path, error));
                }
                _ => {}
            }
        }
    }
    ensure!(
        !found.is_empty(),
        "the policy names no existing directory: name one, as in `taintfs mount DIR`"
    );
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(found)
}

fn open_directory(path: &Path) -> Result<OwnedFd> {
    let entry = real::open(path).map_err(|error| unreachable(path, error))?;
    ensure!(
        is_directory(&entry),
        "{} is not a directory: mount the one that holds it",
        printable(path)
    );
    Ok(entry)
}

fn is_directory(entry: &OwnedFd) -> bool {
    rustix::fs::fstat(entry).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_dir())
}

fn unreachable(path: &Path, error: std::io::Error) -> anyhow::Error {
    let path = printable(path);
    if error.kind() != std::io::ErrorKind::NotConnected {
        return anyhow::Error::new(error).context(format!("cannot open {path}"));
    }
    anyhow::anyhow!(
        "{path} lies under a taintfs mount that is another user's, or dead along with its warden; \
         stop whatever uses it, run `taintfs unmount` on it, then mount again"
    )
}

fn check_place(directory: &Path, point: &Path) -> Result<()> {
    let shown = printable(point);
    ensure!(point.parent().is_some(), "/ cannot be covered; `taintfs run` filters the whole tree");
    ensure!(
        directory == point || !directory.starts_with(point),
        "{shown} would hide the directory that it shows; choose a mount point elsewhere"
    );
    if std::env::current_dir().is_ok_and(|here| here.starts_with(point)) {
        bail!(
            "you stand inside {shown}, where your shell would keep the unfiltered directory; \
             leave it (`cd /`), mount, and come back (`cd -`)"
        );
    }
    Ok(())
}

/// The session's own mount at `point`. Any other taintfs mount at, above or below it is in the way.
fn existing_mount(job: &Job<'_>, table: &[Mount], point: &Path) -> Result<Option<Source>> {
    let ours = |source: &&Source| {
        source.session == job.args.session.as_str()
            && source.store == job.store.id()
            && source.uid == rustix::process::geteuid().as_raw()
    };
    let mut top = None;
    for mount in table.iter().filter(|mount| mount.is_taintfs()) {
        let other = printable(&mount.point);
        let session = mount.source.as_ref().map_or(String::new(), |s| printable(&s.session));
        if mount.point == point {
            let source = mount.source.as_ref().filter(ours).with_context(|| {
                format!(
                    "{other} is already mounted for session {session}; show it to a second session \
                     elsewhere with --at, or run `taintfs unmount {other}` first"
                )
            })?;
            if !table.iter().any(|above| above.parent == mount.id && above.point == point) {
                top = Some(source.clone());
            }
        } else if point.starts_with(&mount.point) || mount.point.starts_with(point) {
            bail!(
                "{} overlaps the mount of session {session} at {other}; use --at with a mount point \
                 elsewhere, or run `taintfs unmount {other}` first",
                printable(point)
            );
        }
    }
    if top.is_none() {
        open_directory(point)?;
    }
    Ok(top)
}

impl Target {
    pub fn kind(&self) -> Kind {
        if self.point == self.directory { Kind::Over } else { Kind::Beside }
    }

    /// `live` is what the session's server serves.
    pub(super) fn mount_state(&self, args: &Args, live: &[Mounted]) -> Result<MountState> {
        let Some(existing_mount) = &self.existing_mount else { return Ok(MountState::Bare) };
        let served = live.iter().find(|mount| mount.id == existing_mount.id);
        let is_same = |mount: &Mounted| {
            (mount.ceiling, mount.allow_other) == (args.ceiling, args.allow_other)
                && mount.directory == printable(&self.directory)
        };
        let point = printable(&self.point);
        ensure!(
            existing_mount.kind == self.kind() && served.is_none_or(is_same),
            "{point} is already mounted in another way; run `taintfs unmount {point}` first"
        );
        Ok(if served.is_some() { MountState::Live } else { MountState::Dead })
    }
}
