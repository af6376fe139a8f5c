//! Which paths belong to a git object store, going by their names alone.
//!
//! The names are git's own, and no other program uses them, so the test needs no look at the disk and
//! does not depend on anything that a session could remove, such as `HEAD`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gives access to file contents: a loose object, a pack, an LFS object or the list of alternates.
    Object,
    /// An object or pack that is still being written, or was abandoned.
    Temporary,
    PackIndex,
    /// A directory that git writes objects into or below.
    Directory,
    /// It says which files the objects are copies of: an index, a configuration or a work tree's address.
    Metadata,
}

/// A path that has a role, if what it lies in is a git directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StorePath<'a> {
    pub git_dir: &'a Path,
    /// The rest of the path, such as `objects/info/alternates`.
    pub name: &'a Path,
    pub role: Role,
}

impl<'a> StorePath<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        let bytes = path.as_os_str().as_bytes();
        let mut names = bytes.rsplit(|&byte| byte == b'/');
        let last: [&[u8]; 5] = std::array::from_fn(|_| names.next().unwrap_or_default());
        let (role, depth) = role_and_depth(last)?;
        let length: usize = last.iter().take(depth).map(|name| name.len() + 1).sum();
        let (git_dir, name) = bytes.split_at_checked(bytes.len().checked_sub(length)?)?;
        let git_dir = if git_dir.is_empty() { b"/" } else { git_dir };
        let path = |bytes| Path::new(OsStr::from_bytes(bytes));
        Some(Self { git_dir: path(git_dir), name: path(name.get(1..)?), role })
    }
}

/// Given a path's last components, last first: its role, and how many of them lie below the git directory.
fn role_and_depth(last: [&[u8]; 5]) -> Option<(Role, usize)> {
    let is_fan = |name: &[u8]| is_hex(name, &[2]);
    let is_quarantine =
        |name: &[u8]| name.starts_with(b"tmp_objdir-") || name.starts_with(b"incoming-");
    let is_temporary = |name: &[u8]| {
        name.starts_with(b"tmp_obj_")
            || name.starts_with(b"tmp_pack_")
            || (name.starts_with(b".tmp-") && name.ends_with(b".pack"))
    };
    let is_loose = |name, dir| is_fan(dir) && is_hex(name, &[38, 62]);
    Some(match last {
        [name, dir, b"objects", ..] if is_loose(name, dir) => (Role::Object, 3),
        [name, _, b"objects", ..] if is_temporary(name) => (Role::Temporary, 3),
        [name, b"objects", ..] if is_temporary(name) => (Role::Temporary, 2),
        [name, b"pack", b"objects", ..] if name.ends_with(b".pack") => (Role::Object, 3),
        [name, b"pack", b"objects", ..] if name.ends_with(b".idx") && !name.starts_with(b".") => {
            (Role::PackIndex, 3)
        }
        [b"alternates", b"info", b"objects", ..] => (Role::Object, 3),
        [name, dir, quarantine, b"objects", _]
            if is_quarantine(quarantine)
                && (is_loose(name, dir) || is_temporary(name) || name.ends_with(b".pack")) =>
        {
            (Role::Temporary, 4)
        }
        [name, _, _, b"objects", b"lfs"] if is_hex(name, &[64]) => (Role::Object, 5),
        [_, b"tmp" | b"incomplete" | b"bad", b"lfs", ..] => (Role::Temporary, 3),

        [dir, _, b"objects", b"lfs", _] if is_fan(dir) => (Role::Directory, 4),
        [dir, b"objects", b"lfs", ..] if is_fan(dir) => (Role::Directory, 3),
        [b"objects" | b"tmp" | b"incomplete" | b"bad", b"lfs", ..] => (Role::Directory, 2),
        [dir, quarantine, b"objects", ..]
            if is_quarantine(quarantine) && (is_fan(dir) || dir == b"pack") =>
        {
            (Role::Directory, 3)
        }
        [dir, b"objects", ..]
            if is_fan(dir) || is_quarantine(dir) || dir == b"pack" || dir == b"info" =>
        {
            (Role::Directory, 2)
        }
        [b"objects" | b"lfs", ..] => (Role::Directory, 1),

        [name, _, b"worktrees", ..] if is_metadata(name) => (Role::Metadata, 3),
        [name, ..] if is_metadata(name) => (Role::Metadata, 1),
        _ => return None,
    })
}

fn is_metadata(name: &[u8]) -> bool {
    let name = name.strip_suffix(b".lock").unwrap_or(name);
    matches!(name, b"index" | b"config" | b"config.worktree" | b"gitdir")
        || name.starts_with(b"sharedindex.")
}

fn is_hex(name: &[u8], lengths: &[usize]) -> bool {
    lengths.contains(&name.len()) && name.iter().all(u8::is_ascii_hexdigit)
}
