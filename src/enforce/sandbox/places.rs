//! The mounts of one run: its runtime directory, and governed places that scratch space or the
//! system connection would cover.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{OpenTreeFlags, UnmountFlags, mount_bind, open_tree, unmount};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::error::{Error, Step};
use super::tree::{BARE, RUNTIME, attach_to};
use crate::decide::monitor::gate::{TEMPORARY, socket};
use crate::decide::monitor::system_exceptions;
use crate::decide::policy::Policy;
use crate::os::real;
use crate::os::text::printable;

/// Each is a mount, made at every start.
const MAX_PLACES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Shows {
    /// The real place, through the filter.
    Governed,
    Runtime,
    /// A symlink to the gate's socket for it, as the filter shows elsewhere.
    Socket(OsString),
}

/// Outermost first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Places(Vec<(OsString, Shows)>);

/// `workdir` is a real path. `runtime` is the caller's `$XDG_RUNTIME_DIR`. `system` are the places
/// that the sandbox's system connection shows.
pub fn plan_places(
    policy: &Policy,
    system: &[PathBuf],
    workdir: &Path,
    runtime: Option<&Path>,
) -> Result<Places, Error> {
    let usual = PathBuf::from(format!("/run/user/{}", geteuid().as_raw()));
    let existing = |path: &Path| real::canonical(path).ok();
    let runtime: Vec<_> = runtime.into_iter().chain([&*usual]).filter_map(existing).collect();
    let scratch = TEMPORARY.iter().map(Path::new).chain(runtime.iter().map(PathBuf::as_path));
    let named = scratch.flat_map(|dir| policy.topmost_within(dir));
    let project = policy.project().into_iter().flat_map(|project| project.places.clone());
    let governed =
        named.chain(project).chain([policy.home().to_owned()]).filter_map(|path| existing(&path));
    let governed = governed.chain([workdir.to_owned()]).map(|path| (path, Shows::Governed));
    let stand_in = |path: &PathBuf| {
        Some((path.clone(), Shows::Socket(socket::stand_in(policy, path)?.into())))
    };
    let mut places =
        arrange(&runtime, governed.chain(policy.gates().sockets.keys().filter_map(stand_in)));
    for top in system {
        let mut exceptions = system_exceptions(policy, top, workdir);
        // Nothing can be mounted on a symlink, or on an entry that the run may yet make.
        if exceptions.iter().any(|path| existing(path).as_ref() != Some(path)) {
            exceptions = [top.clone()].into();
        }
        places.0.splice(..0, exceptions.into_iter().map(|path| (path.into(), Shows::Governed)));
    }
    if places.0.len() > MAX_PLACES {
        let problem =
            format!("rules name over {MAX_PLACES} separate places in temporary directories");
        return Err(Error::new(problem).cure("Add a rule for a directory above them."));
    }
    Ok(places)
}

/// Keeps the mounts that change what their place shows.
fn arrange(runtime: &[PathBuf], others: impl Iterator<Item = (PathBuf, Shows)>) -> Places {
    let mut wanted: BTreeMap<_, _> =
        runtime.iter().map(|path| (path.clone(), Shows::Runtime)).collect();
    wanted.extend(others);
    let in_scratch = |path: &Path| {
        let scratch = |above: &Path| match wanted.get(above).filter(|_| above != path) {
            Some(shows) => Some(*shows == Shows::Runtime),
            None => TEMPORARY.iter().any(|dir| above == Path::new(dir)).then_some(true),
        };
        path.ancestors().find_map(scratch).unwrap_or(false)
    };
    let needed =
        wanted.iter().filter(|(path, shows)| **shows == Shows::Runtime || in_scratch(path));
    Places(needed.map(|(path, shows)| (path.into(), shows.clone())).collect())
}

impl Places {
    /// Whether the run sees the real `dir`, and not scratch space.
    pub(super) fn governs(&self, dir: &str) -> bool {
        self.0.iter().any(|(path, shows)| path == dir && *shows == Shows::Governed)
    }

    /// Mounts them in a mount namespace of this process's own.
    pub(super) fn mount(&self, workdir: &Path) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")?;
        mount_bind("/", BARE).step("bind the filter")?;
        for (path, shows) in &self.0 {
            let path = Path::new(path);
            if let Shows::Socket(target) = shows {
                // It is there already after an earlier run, and the session may have used the name.
                let parent = mount_point(path.parent().unwrap_or(path), FileType::Directory);
                let _ = parent.and_then(|dir| {
                    fs::symlinkat(target, dir, path.file_name().unwrap_or_default())
                });
                continue;
            }
            let mut source = OsString::from(BARE);
            source.push(path);
            let source =
                Path::new(if *shows == Shows::Runtime { RUNTIME.as_ref() } else { &*source });
            let shown = match fs::stat(source) {
                // Hidden, or out of this session's reach. Elsewhere it could not be seen either.
                Err(Errno::NOENT | Errno::ACCESS) if !workdir.starts_with(path) => continue,
                Err(errno) => Err(errno.into()),
                Ok(status) => show(source, FileType::from_raw_mode(status.st_mode), path),
            };
            shown.step(format_args!("show {} inside the run", printable(path)))?;
        }
        unmount(BARE, UnmountFlags::DETACH).step("unbind the filter")
    }
}

fn show(source: &Path, kind: FileType, path: &Path) -> io::Result<()> {
    let point = mount_point(path, kind).map_err(|errno| match errno {
        Errno::NOTDIR | Errno::LOOP | Errno::ACCESS => io::Error::other(
            "the session has put something of its own in the way; remove it from a run that \
             starts elsewhere, or reset the session",
        ),
        errno => errno.into(),
    })?;
    attach_to(open_tree(fs::CWD, source, OpenTreeFlags::OPEN_TREE_CLONE)?, point)
}

/// Opens `path`, making what scratch space lacks. It follows no link that the session has planted.
fn mount_point(path: &Path, kind: FileType) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut here = fs::open("/", flags, Mode::empty())?;
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let is_dir = names.peek().is_some() || kind == FileType::Directory;
        let flags = if is_dir { flags | OFlags::DIRECTORY } else { flags };
        let open = || fs::openat(&here, name, flags, Mode::empty());
        here = match open() {
            Err(Errno::NOENT) => {
                // Another run may be making it too, so the second open decides.
                let made = if is_dir {
                    fs::mkdirat(&here, name, Mode::from_raw_mode(0o755))
                } else {
                    fs::mknodat(&here, name, FileType::RegularFile, Mode::RUSR, 0)
                };
                open().map_err(|errno| made.err().unwrap_or(errno))?
            }
            found => found?,
        };
    }
    Ok(here)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arranged(runtime: &[&str], governed: &[&str]) -> Vec<String> {
        let runtime: Vec<_> = runtime.iter().map(PathBuf::from).collect();
        let places = arrange(&runtime, governed.iter().map(|path| (path.into(), Shows::Governed)));
        places.0.iter().map(|(path, shows)| format!("{} {shows:?}", path.display())).collect()
    }

    #[test]
    fn only_the_topmost_places_in_scratch_space_are_mounted() {
        let governed =
            ["/", "/home/u", "/tmp/a/b", "/tmp/a", "/tmp/ab", "/tmpx", "/var", "/var/tmp"];
        let expected = ["/tmp/a Governed", "/tmp/ab Governed", "/var/tmp Governed"];
        assert_eq!(arranged(&[], &governed), expected);
    }

    #[test]
    fn the_runtime_directory_nests_with_governed_places() {
        let expected = ["/tmp/h Governed", "/tmp/h/run Runtime", "/tmp/h/run/w Governed"];
        assert_eq!(arranged(&["/tmp/h/run"], &["/tmp/h/run/w", "/tmp/h"]), expected);
    }
}
