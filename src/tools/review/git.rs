//! Git directories that are lower than files they track, and so hold copies of them.
//!
//! The index is parsed here. Running `git` would obey a configuration that a session may have written,
//! and would read through any taintfs mount.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::scan::Entry;
use super::{Finding, Kind, read, shown};
use crate::decide::policy::Policy;
use crate::load::config;
use crate::os::real;

const MAX_INDEX: u64 = 512 << 20;
const MAX_TEXT: u64 = 1 << 20;
/// The mode of an entry that is only a pointer to a submodule.
const GITLINK: u32 = 0o160000;

pub(super) fn review(policy: &Policy, entry: &Entry<'_>) -> Option<Finding> {
    let tree = entry.path.parent().filter(|_| entry.path.ends_with(".git"))?;
    compare(policy, tree, entry.path).unwrap_or_else(|error| {
        let is_fault = error.kind() != ErrorKind::NotFound;
        is_fault.then(|| Finding::new(Kind::Unread, shown(policy, entry.path), error))
    })
}

fn compare(policy: &Policy, tree: &Path, dot_git: &Path) -> io::Result<Option<Finding>> {
    // In a linked worktree or a submodule, `.git` is a file that points to the directory.
    let own = pointer(dot_git, b"gitdir: ").unwrap_or_else(|| dot_git.to_owned());
    let common = pointer(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
    let objects = config::real_path(&common.join("objects"), |_| true)?;
    let level = policy.classify(&objects).level;
    let settings = read(&common.join("config"), MAX_TEXT).unwrap_or_default();
    let is_sha256 =
        |line: &str| line.trim_start().starts_with("objectformat") && line.contains("sha256");
    let hash_size = if String::from_utf8_lossy(&settings).lines().any(is_sha256) { 32 } else { 20 };

    let mut higher = std::collections::BTreeSet::new();
    for file in
        fs::read_dir(real::proc_path(&real::open(&own)?))?.collect::<io::Result<Vec<_>>>()?
    {
        let name = file.file_name();
        if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
            let index = read(&own.join(name), MAX_INDEX)?;
            let visit = |tracked: &[u8]| {
                let path = tree.join(OsStr::from_bytes(tracked));
                let own_level = policy.classify(&path).level;
                if own_level > level {
                    higher.insert((own_level, path));
                }
            };
            each_tracked(&index, hash_size, visit)
                .ok_or_else(|| io::Error::other("its index is damaged, or in an unknown format"))?;
        }
    }
    Ok(higher.last().map(|(highest, path)| {
        let others = match higher.len() - 1 {
            0 => String::new(),
            count => format!(", and {count} more above {level}"),
        };
        let detail =
            format!("{level}, but tracks {}, which is {highest}{others}", shown(policy, path));
        Finding::new(
            Kind::GitDirectory,
            shown(policy, objects.parent().unwrap_or(&objects)),
            detail,
        )
    }))
}

/// The path that a one-line file holds after `prefix`.
fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let text = read(file, MAX_TEXT).ok()?;
    Some(file.with_file_name(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii_end())))
}

/// Visits each path in an index of version 2, 3 or 4, as gitformat-index(5) lays them out.
fn each_tracked(index: &[u8], hash_size: usize, mut visit: impl FnMut(&[u8])) -> Option<()> {
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let version = number(index, 4)
        .filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let mut rest = index.get(12..)?;
    let mut path = Vec::new();
    for _ in 0..number(index, 8)? {
        let mode = number(rest, 24)?;
        let is_extended = rest.get(40 + hash_size)? & 0x40 != 0;
        let mut at = 40 + hash_size + if is_extended { 4 } else { 2 };
        // Version 4 says how much of the previous path to drop, and has no padding.
        let dropped = if version == 4 { offset(rest, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let tail = std::ffi::CStr::from_bytes_until_nul(rest.get(at..)?).ok()?.to_bytes();
        path.extend(tail);
        let size = at + tail.len() + 1;
        rest = rest.get(if version == 4 { size } else { size.next_multiple_of(8) }..)?;
        if mode != GITLINK && !path.is_empty() {
            visit(&path);
        }
    }
    Some(())
}

/// Git's variable-width number, in which each continued byte also adds one.
fn offset(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
