//! Finding repositories from the paths that lead to them. The server calls these, so each is a few
//! look-ups.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::disk::Dir;
use crate::decide::monitor::{Repository, Role, StorePath};
use crate::load::git::files;
use crate::os::real;

/// The most directories that are searched for the submodules of one repository.
const MAX_MODULE_DIRS: usize = 4000;

/// Errs towards yes: a session can remove `HEAD`, or take the permissions off a directory.
pub(super) fn is_repository(git_dir: &Path) -> bool {
    if git_dir.ends_with(".git") {
        return true;
    }
    let test = || {
        let dir = Dir::open(git_dir)?;
        if dir.metadata("HEAD").is_ok() {
            return Ok(true);
        }
        for sub in
            dir.names_in("objects")?.into_iter().filter(|name| name.len() == 2 || name == "pack")
        {
            let sub = Path::new("objects").join(sub);
            let is_git_s =
                |name: &std::ffi::OsString| match StorePath::of(&git_dir.join(&sub).join(name)) {
                    // Other programs have files called `*.pack` too.
                    Some(file) if sub.ends_with("pack") => {
                        file.role == Role::PackIndex || name.len() >= 45
                    }
                    file => file.is_some_and(|file| file.role == Role::Object),
                };
            match dir.names_in(&sub) {
                Err(error) if error.kind() == ErrorKind::NotADirectory => {}
                names if names.as_ref().map_or(true, |names| names.iter().any(is_git_s)) => {
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(false)
    };
    test().unwrap_or_else(|error: std::io::Error| error.kind() == ErrorKind::PermissionDenied)
}

/// Whether there may be objects to read.
pub(super) fn has_store(git_dir: &Path) -> bool {
    match Dir::open(git_dir).and_then(|dir| dir.metadata("objects")) {
        Ok(objects) => objects.is_dir() && is_repository(git_dir),
        Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
    }
}

/// The directory that really holds the objects of `git_dir`, which may be a linked work tree's.
pub(super) fn store_of(git_dir: &Path) -> Option<PathBuf> {
    let objects = real::canonical(&files::common_dir_of(git_dir).join("objects")).ok()?;
    objects.parent().filter(|_| objects.ends_with("objects")).map(Path::to_owned)
}

pub(super) fn repository_of(work_tree: &Path) -> Option<Repository> {
    real::open(&work_tree.join(".git")).ok()?;
    let git_dir = store_of(&files::git_dir_of(work_tree))?;
    Some(Repository { git_dir, work_tree: Some(work_tree.to_owned()) })
}

pub(super) fn repositories_at(dir: &Path) -> Vec<Repository> {
    let mut found = Vec::from_iter(repository_of(dir));
    let enclosing = dir.ancestors().find(|dir| dir.ends_with(".git"));
    let mut pending = vec![enclosing.unwrap_or(dir).to_owned(), dir.join(".git")];
    for _ in 0..MAX_MODULE_DIRS {
        let Some(path) = pending.pop() else { break };
        let Ok(opened) = Dir::open(&path) else { continue };
        let is_store = opened.child("objects").is_ok() && is_repository(&path);
        // A submodule's name may hold slashes.
        let below = match is_store {
            true => "modules",
            false if found.iter().any(|known| path.starts_with(known.git_dir.join("modules"))) => {
                "."
            }
            false => continue,
        };
        let names = opened.names_in(below).unwrap_or_default();
        pending.extend(names.iter().map(|name| path.join(below).join(name).components().collect()));
        if is_store && !found.iter().any(|known| known.git_dir == path) {
            found.push(Repository { git_dir: path, work_tree: None });
        }
    }
    found
}
