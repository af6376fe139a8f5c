//! `reload`, and the reload that joining a session implies.

use std::fs::{self, File};
use std::io::Write;

use crate::assert_contains;
use crate::common::{Level, Workspace, assert_refused};

const RAISE_NOTES: &str = "    \"$WORK/public/notes\": RESTRICTED";

#[test]
fn an_edit_reaches_every_session_and_its_cached_data() {
    let ws = Workspace::new();
    ws.write("public/notes", "notes");
    let mounts = [ws.mount("a"), ws.mount("b")];
    mounts.iter().for_each(|m| drop(m.read("public/notes")));
    assert_contains(&ws.ok(&["reload"]), "session a: unchanged");
    ws.extend_policy(RAISE_NOTES);
    assert_eq!(ws.ok(&["reload"]), "session a: reloaded\nsession b: reloaded\n");
    for m in mounts {
        assert_eq!(m.taint(), Level::Public);
        m.read("public/notes");
        assert_eq!(m.taint(), Level::Restricted);
    }
}

#[test]
fn an_edit_reaches_open_descriptors() {
    let ws = Workspace::new();
    let m = ws.mount("a");
    m.raise(Level::Internal);
    let mut file = File::create(m.path("internal/out")).unwrap();
    file.write_all(b"before").unwrap();
    ws.extend_policy("    \"$WORK/internal/out\": PUBLIC");
    ws.ok(&["reload"]);
    assert_refused(file.write_all(b"after"));
    assert_eq!(ws.read("internal/out"), "before");
}

#[test]
fn a_broken_or_missing_policy_changes_nothing() {
    let ws = Workspace::new();
    let m = ws.mount("a");
    ws.write_policy("filesystem:\n  default: PUBLIC\n  path: {}\n");
    assert_contains(&ws.fails(&["reload"]), "policy.yaml:3");
    assert_contains(&ws.fails(&["mount", "work", "--session", "a"]), "policy.yaml:3");
    fs::remove_file(ws.policy()).unwrap();
    assert_contains(&ws.fails(&["reload"]), "keeps its old policy");
    m.raise(Level::Restricted);
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn a_mount_that_joins_brings_the_policy_up_to_date() {
    let ws = Workspace::new();
    ws.write("public/notes", "notes");
    let first = ws.mount("a");
    ws.extend_policy(RAISE_NOTES);
    let _second = ws.mount("a");
    first.read("public/notes");
    assert_eq!(first.taint(), Level::Restricted);
}

#[test]
fn only_an_explicit_reload_changes_a_live_session_to_another_file() {
    let ws = Workspace::new();
    let m = ws.mount("a");
    ws.write(ws.root().join("other.yaml"), "filesystem: {default: CONFIDENTIAL}");
    let join = ["--config", "other.yaml", "mount", "work", "--session", "a"];
    assert_contains(&ws.fails(&join), "in use under");
    m.raise(Level::Public);
    assert_eq!(m.taint(), Level::Public);
    ws.ok(&["--config", "other.yaml", "reload", "--session", "a"]);
    m.raise(Level::Public);
    assert_eq!(m.taint(), Level::Confidential);
}
