//! `taintfs classify`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::common::Run;
use crate::*;

fn levels(lines: &str) -> Vec<&str> {
    lines.lines().map(|line| line.split('\t').next().unwrap()).collect()
}

#[test]
fn a_line_gives_the_level_the_path_and_the_rule() {
    let ws = Workspace::new();
    link(&ws, "work/public/link", "../restricted");
    let expected = format!(
        "RESTRICTED\twork/public/link/new\t\"{}/restricted\": RESTRICTED (policy.yaml:7)\n\
         INTERNAL\thome\tdefault: INTERNAL (policy.yaml:2)\n",
        ws.work().display()
    );
    assert_eq!(ws.ok(&["classify", "work/public/link/new", "home"]), expected);

    let line: Value =
        serde_json::from_str(&ws.ok(&["classify", "--json", "./policy.yaml"])).unwrap();
    let rule = "\"policy.yaml\": RESTRICTED (the loaded policy)";
    let expected = json!({"path": "./policy.yaml", "real_path": ws.policy(), "level": "RESTRICTED", "compartments": [], "rule": rule, "writes": "refused"});
    assert_eq!(line, expected);
}

#[test]
fn a_name_cannot_forge_a_line() {
    let ws = Workspace::new();
    let name = OsStr::from_bytes(b"work/restricted/a\nPUBLIC\t\xff");
    let lines = ws.taintfs(&["classify"]).arg(name).outcome().ok();
    assert_eq!(levels(&lines), ["RESTRICTED"]);
    assert_holds(&lines, &[r"a\nPUBLIC\t\xff"]);
}

#[test]
fn one_bad_path_fails_the_command_but_not_the_others() {
    let ws = Workspace::new();
    link(&ws, "loop", "loop");
    let outcome = ws.taintfs(&["classify", "loop", "work/public"]).outcome();
    assert_eq!((outcome.code, levels(&outcome.stdout)), (Some(1), vec!["PUBLIC"]));
    assert_holds(&outcome.stderr, &["cannot classify loop"]);
}

#[test]
fn the_flag_beats_the_variable_and_the_working_directory_is_never_searched() {
    let mut ws = Workspace::new();
    for name in ["triggerfish.yaml", "policy.yaml", "other.yaml"] {
        ws.write(name, "filesystem: {default: PUBLIC}");
    }
    assert_eq!(levels(&ws.ok(&["--config", "work/other.yaml", "classify", "/srv"])), ["PUBLIC"]);
    ws.unset_env("TAINTFS_CONFIG");
    let lines = ws.taintfs(&["classify", "/srv"]).current_dir(ws.work()).outcome().ok();
    assert_eq!(lines, "INTERNAL\t/srv\tdefault: INTERNAL (built-in policy)\n");
}

#[test]
fn asking_about_a_mounted_directory_raises_nothing() {
    let ws = Workspace::new();
    link(&ws, "work/restricted/link", "../confidential/file");
    let _over = ws.mount_over("over");
    let lines = ws.ok(&["classify", "work/restricted/file", "work/restricted/link"]);
    assert_eq!(levels(&lines), ["RESTRICTED", "CONFIDENTIAL"]);
    assert_eq!(ws.taint("over"), Level::Public);
}

#[test]
fn a_path_in_a_mount_beside_has_the_level_of_the_real_file() {
    let ws = Workspace::new();
    let beside = ws.mount("beside");
    let outcome = ws.taintfs(&["classify"]).arg(beside.path("restricted/file")).outcome();
    assert_eq!(levels(&outcome.ok()), ["RESTRICTED"]);
    assert_eq!(ws.taint("beside"), Level::Public);
}

#[test]
fn inside_a_run_it_gives_the_level_there_and_raises_nothing() {
    let ws = Workspace::new();
    link(&ws, "work/public/up", "../confidential");
    link(&ws, "work/restricted/down", "../public");
    let script = "ln -s $WORK/restricted /var/tmp/link
                  taintfs classify restricted/file public/up/file restricted/down /etc/passwd /var/tmp/a /var/tmp/link/a
                  taintfs classify --json ~/.cache/a ~/.gitconfig public/up >&2";
    let outcome = ws.run(&["--session", "s"], script);
    let expected = ["RESTRICTED", "CONFIDENTIAL", "RESTRICTED", "PUBLIC", "PUBLIC", "RESTRICTED"];
    assert_eq!(levels(&outcome.stdout), expected, "{outcome:?}");
    let lines: Vec<Value> =
        outcome.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        lines.iter().map(|line| &line["writes"]).collect::<Vec<_>>(),
        ["private", "refused", "by-level"]
    );
    assert_eq!(lines[2]["real_path"], Value::Null);
    assert_eq!(ws.taint("s"), Level::Public);
}
