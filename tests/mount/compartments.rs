//! One client's data stays in that client's places.

use std::fs;
use std::os::unix::fs::symlink;

use crate::common::*;

const POLICY: &str = r#"    "$WORK/clients": CONFIDENTIAL
channels: {mail: {classification: CONFIDENTIAL}, chat: {classification: RESTRICTED}}
taintfs:
  compartments: ["$WORK/clients/*", "$WORK/internal/mail/*", "$WORK/internal/beta"]
  shared: ["channel:mail"]
  deliver: {mail: [/bin/true], chat: [/bin/true]}"#;

fn workspace() -> Workspace {
    let ws = Workspace::with_policy(POLICY);
    for place in ["clients/acme", "clients/globex", "internal/mail/acme", "internal/beta"] {
        ws.write(format!("{place}/file"), format!("{place}\n"));
    }
    ws
}

#[test]
fn data_stays_in_its_compartment_at_any_level() {
    let ws = workspace();
    let m = ws.mount("agent");
    assert_eq!(names(m.path("clients")), ["acme", "globex"]);
    assert_eq!(ws.label("agent").to_string(), "CONFIDENTIAL");
    let text = fs::read(m.path("clients/acme/file")).unwrap();
    assert_eq!(ws.status("agent")["compartments"], serde_json::json!(["acme"]));
    for place in ["clients/globex", "clients", "confidential", "restricted"] {
        assert_refused(fs::write(m.path(format!("{place}/copy")), &text));
        assert!(!ws.exists(format!("{place}/copy")));
    }
    fs::write(m.path("clients/acme/copy"), &text).unwrap();
    assert_eq!(ws.read("clients/acme/copy"), "clients/acme\n");

    let why = ws.ok(&["why", "--session", "agent"]);
    assert!(why.contains("is at CONFIDENTIAL{acme}") && why.contains("clients/acme\n"), "{why}");
    assert!(ws.ok(&["log", "--session", "agent"]).contains("CONFIDENTIAL -> CONFIDENTIAL{acme}"));

    fs::read(m.path("clients/globex/file")).unwrap();
    assert_eq!(ws.label("agent").to_string(), "CONFIDENTIAL{acme,globex}");
    assert_refused(fs::write(m.path("clients/acme/copy"), "both"));
    m.reset();
    fs::write(m.path("confidential/copy"), "none").unwrap();
}

#[test]
fn nothing_moves_or_links_out_but_the_same_name_is_the_same_compartment() {
    let ws = workspace();
    let m = ws.mount("agent");
    assert_refused(fs::rename(m.path("internal/beta"), m.path("internal/gamma")));
    assert_refused(fs::rename(m.path("internal/mail"), m.path("internal/post")));
    assert_refused(fs::rename(m.path("internal/mail/acme"), m.path("internal/mail/globex")));
    assert_refused(symlink("../../confidential", m.path("internal/mail/new")));
    assert_errno(fs::hard_link(m.path("internal/file"), m.path("internal/beta/link")), Errno::XDEV);
    fs::rename(m.path("internal/file"), m.path("internal/beta/moved")).unwrap();
    m.reset();
    let mail = fs::read(m.path("internal/mail/acme/file")).unwrap();
    fs::write(m.path("clients/acme/mail"), &mail).unwrap();
    assert_refused(fs::write(m.path("clients/globex/mail"), &mail));
    assert_eq!(ws.read("clients/acme/mail"), "internal/mail/acme\n");
    assert_eq!(names(ws.real("internal")), ["beta", "mail"]);
}

#[test]
fn a_ceiling_with_compartments_refuses_the_others_and_a_level_allows_all() {
    let ws = workspace();
    let m = ws.mount_with("one", &["--ceiling", "confidential{acme}"]);
    assert_refused(fs::read(m.path("clients/globex/file")));
    assert_refused(fs::write(m.path("clients/globex/new"), ""));
    fs::read(m.path("clients/acme/file")).unwrap();
    assert_eq!(ws.label("one").to_string(), "CONFIDENTIAL{acme}");
    assert_eq!(
        ws.run(&["--ceiling", "confidential"], "cat clients/*/file").ok(),
        "clients/acme\nclients/globex\n"
    );
}

#[test]
fn the_compartments_outlast_the_server_in_a_format_that_older_releases_refuse() {
    let ws = workspace();
    let version = || {
        let stored = fs::read(ws.state().join("sessions/agent/taint.json")).unwrap();
        serde_json::from_slice::<serde_json::Value>(&stored).unwrap()["version"].clone()
    };
    ws.run(&["--session", "agent"], "cat internal/file").ok();
    assert_eq!(version(), 1);
    ws.run(&["--session", "agent"], "cat internal/beta/file").ok();
    ws.kill_server("agent");
    assert_eq!((version(), ws.label("agent").to_string()), (2.into(), "INTERNAL{beta}".into()));
    ws.run(&["--session", "agent"], "echo x > internal/beta/new; ! touch internal/new").ok();
    ws.ok(&["log", "--session", "agent", "--verify"]);
}

#[test]
fn only_a_shared_gate_is_trusted_with_a_compartment() {
    let ws = workspace();
    let script = "echo | taintfs send chat; cat clients/acme/file; echo | taintfs send mail; ! echo | taintfs send chat";
    ws.run(&[], script).ok();
    ws.run(&["--channel", "mail"], "cat clients/acme/file").ok();
    assert_eq!(
        ws.run(&["--channel", "chat"], "cat confidential/file; ! cat clients/acme/file").ok(),
        "CONFIDENTIAL data\n"
    );
}

#[test]
fn a_child_that_is_a_symlink_takes_its_place_into_the_compartment() {
    let ws = workspace();
    ws.write("confidential/disk/file", "");
    symlink("../confidential/disk", ws.real("clients/initech")).unwrap();
    symlink("acme", ws.real("clients/current")).unwrap();
    let labels = ws.ok(&["classify", "work/confidential/disk/file", "work/clients/current/file"]);
    let labels: Vec<_> = labels.lines().map(|line| line.split('\t').next().unwrap()).collect();
    assert_eq!(labels, ["CONFIDENTIAL{initech}", "CONFIDENTIAL{acme}"]);
    assert_refused(fs::remove_file(ws.mount("agent").path("clients/initech")));
}

#[test]
fn a_repository_that_spans_compartments_has_them_all() {
    let ws = workspace();
    let commit =
        "git init -q; git add .; git -c user.name=T -c user.email=t@example.org commit -qm first";
    ws.sh(&format!("cd work/clients/acme; {commit}; cd ../../internal; {commit}")).ok();
    ws.run(&["--session", "one"], "git -C clients/acme show HEAD:file").ok();
    assert_eq!(ws.label("one").to_string(), "CONFIDENTIAL{acme}");
    ws.run(&["--session", "all"], "git -C internal show HEAD:beta/file").ok();
    assert_eq!(ws.label("all").to_string(), "INTERNAL{*}");
}

#[test]
fn an_object_of_unknown_origin_may_be_from_any_compartment() {
    let ws = workspace();
    ws.sh("cd work/internal; git init -q; cp beta/file .git/objects/pack/tmp_pack_unfinished").ok();
    ws.run(&["--session", "agent"], "cat internal/.git/objects/pack/tmp_pack_unfinished").ok();
    assert_eq!(ws.label("agent").to_string(), "RESTRICTED{*}");
}

#[test]
fn a_linked_child_inside_another_is_in_both() {
    let ws = workspace();
    ws.write("confidential/disk/inner/file", "inner");
    symlink(ws.path("confidential/disk"), ws.path("clients/first")).unwrap();
    symlink(ws.path("confidential/disk/inner"), ws.path("clients/second")).unwrap();
    ws.run(&["--session", "agent"], "cat confidential/disk/inner/file").ok();
    assert_eq!(ws.label("agent").to_string(), "CONFIDENTIAL{first,second}");
}

/// The place `lab` is a compartment that no rule covers.
fn with_lab() -> Workspace {
    let ws = Workspace::with_policy("taintfs: {compartments: [\"$WORK/lab\"]}");
    ws.write("lab/file", "echo lab\n");
    ws
}

#[test]
fn a_compartment_with_no_rule_covers_streams_and_start_up_files() {
    let ws = with_lab();
    ws.sh("taintfs run --session stream -- cat < work/lab/file").ok();
    symlink(ws.path("lab/file"), ws.home().join(".bashrc")).unwrap();
    ws.run(&["--session", "shell"], "cat ~/.bashrc").ok();
    for session in ["stream", "shell"] {
        assert!(ws.label(session).to_string().ends_with("{lab}"));
    }
}

#[test]
fn a_compartment_with_no_rule_covers_its_separate_git_directory() {
    let ws = with_lab();
    ws.sh("cd work/lab; git init -q --separate-git-dir ../internal/store; git add .").ok();
    ws.run(&["--session", "agent"], "cat internal/store/objects/??/* > /dev/null").ok();
    assert!(ws.label("agent").to_string().ends_with("{lab}"));
}

#[test]
fn check_shows_compartments_and_mistakes_name_their_line() {
    let ws = workspace();
    fs::hard_link(ws.real("clients/acme/file"), ws.real("clients/globex/link")).unwrap();
    let report = ws.taintfs(&["check", "work"]).outcome().stdout;
    assert!(report.contains("clients/*") && report.contains("CONFIDENTIAL{globex}"), "{report}");
    for (line, cause) in [
        ("compartments: [\"~/*\"]", "home cannot be"),
        ("compartments: [\"~/a/*/b\"]", "glob"),
        ("shared: [\"mcp:absent\"]", "no MCP server"),
        ("shared: [github]", "mcp:NAME"),
    ] {
        ws.write_policy(&format!("taintfs:\n  {line}"));
        let error = ws.fails(&["classify", "work"]);
        assert!(error.contains("policy.yaml:2") && error.contains(cause), "{error}");
    }
}
