//! The policy file, and the commands that write and review it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../common/mod.rs"]
mod common;

mod built_in;
mod check;
mod classify;
mod edit;
mod errors;
mod gates;
mod init;
mod monitor;
mod oracle;
mod places;
mod rules;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, str};

use common::{Level, Workspace};
use taintfs::decide::policy::Policy;
use taintfs::load::config::{self, Sources};

const GUIDE: &str = include_str!("fixtures/guide.yaml");

/// The workspace's variables, and `more`, in whose values `$ROOT` stands for the workspace. An empty
/// value unsets.
fn sources(ws: &Workspace, more: &[(&str, &str)]) -> Sources {
    let usual = [
        ("HOME", "$ROOT/home"),
        ("TAINTFS_CONFIG", "$ROOT/policy.yaml"),
        ("TAINTFS_STATE_DIR", "$ROOT/state"),
        ("PATH", "$ROOT/early:$ROOT/bin:/usr/bin:/bin"),
    ];
    Sources::from_variables(None, |name| {
        let (_, value) = more.iter().chain(&usual).find(|(known, _)| *known == name)?;
        (!value.is_empty()).then(|| value.replace("$ROOT", ws.root().to_str().unwrap()).into())
    })
}

fn try_load(ws: &Workspace, text: &str) -> Result<Policy, config::Error> {
    ws.write_policy(text);
    config::load(&sources(ws, &[]))
}

#[track_caller]
fn load(ws: &Workspace, text: &str) -> Policy {
    try_load(ws, text).unwrap()
}

/// A path from the workspace's root, unless it is absolute.
fn at(ws: &Workspace, path: &str) -> PathBuf {
    ws.root().join(path)
}

fn link(ws: &Workspace, name: &str, target: impl AsRef<Path>) {
    fs::create_dir_all(at(ws, name).parent().unwrap()).unwrap();
    symlink(target, at(ws, name)).unwrap();
}

fn program(ws: &Workspace, name: &str, text: &str) {
    ws.write(at(ws, name), text);
    fs::set_permissions(at(ws, name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn assert_levels(ws: &Workspace, policy: &Policy, expected: &[(&str, Level)]) {
    for &(path, level) in expected {
        assert_eq!(policy.classify(&at(ws, path)).level, level, "{path}");
    }
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
