//! No session changes the policy, what it covers, or the stored state.

use std::fs;
use std::os::unix::fs::symlink;

use crate::common::*;

fn mount_everything<'w>(ws: &'w Workspace, session: &str) -> Mount<'w> {
    let point = ws.mount_point();
    ws.taintfs(&["mount", "--session", session])
        .arg(ws.root())
        .arg("--at")
        .arg(&point)
        .outcome()
        .ok();
    Mount { ws, session: session.into(), point }
}

#[test]
fn the_loaded_policy_is_restricted_and_cannot_be_changed() {
    let ws = Workspace::new();
    let text = fs::read_to_string(ws.policy()).unwrap();
    let m = mount_everything(&ws, "agent");
    m.write("other.yaml", "filesystem: {default: PUBLIC}");
    for attempt in [
        "echo >> policy.yaml",
        "rm -f policy.yaml",
        "mv -f other.yaml policy.yaml",
        "mv policy.yaml work/restricted/",
        "ln policy.yaml work/restricted/alias",
        "chmod 0 policy.yaml",
    ] {
        m.sh(attempt).fails();
        assert_eq!(fs::read_to_string(ws.policy()).unwrap(), text, "{attempt}");
    }
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(m.read("policy.yaml"), text);
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn no_policy_can_be_planted() {
    let ws = Workspace::new();
    let m = mount_everything(&ws, "agent");
    m.sh("mkdir -p home/made/taintfs; cd home/made; touch taintfs/policy.yaml triggerfish.yaml")
        .ok();
    for attempt in [
        "mv -T made .config",
        "ln -s made .config",
        "mv -T made .triggerfish",
        "ln -s made .triggerfish",
        "mkdir -p .config; mv -T made/taintfs .config/taintfs",
        "mkdir -p .config; ln -s ../made/taintfs .config/taintfs",
        "mkdir -p .config/taintfs; touch .config/taintfs/policy.yaml",
        "mkdir -p .triggerfish; ln -s ../made/triggerfish.yaml .triggerfish/",
    ] {
        m.sh(&format!("cd home; {attempt}")).fails();
        for place in [".config/taintfs/policy.yaml", ".triggerfish/triggerfish.yaml"] {
            assert!(!ws.home().join(place).exists(), "{attempt}");
        }
    }
    m.sh("mkdir -p home/.config/editor; touch home/.config/editor/settings").ok();
}

#[test]
fn the_state_directory_is_out_of_reach() {
    let ws = Workspace::new();
    let m = mount_everything(&ws, "agent");
    let stored = names(ws.state());
    assert_ne!(stored.len(), 0);
    for attempt in ["touch state/new", "mv state elsewhere", "rmdir state", "chmod 777 state"] {
        m.sh(attempt).fails();
    }
    for name in &stored {
        assert!(fs::symlink_metadata(m.path("state").join(name)).is_err(), "{name} can be reached");
    }
    assert_eq!(names(ws.state()), stored);
}

#[test]
fn a_rule_through_a_symlink_covers_the_real_place_for_good() {
    let ws = Workspace::with_policy("    \"$WORK/public/links/shortcut\": RESTRICTED");
    ws.write("public/store/target/doc", "secret");
    fs::create_dir(ws.real("public/links")).unwrap();
    symlink("../store/target", ws.real("public/links/shortcut")).unwrap();
    let m = ws.mount("agent");
    let before = snapshot(ws.real(""));
    for attempt in
        ["rm links/shortcut", "mv links/shortcut links/other", "mv links other", "mv store other"]
    {
        m.sh(&format!("cd public; {attempt}")).fails();
    }
    assert_eq!(snapshot(ws.real("")), before);
    assert!(m.path("public/links/shortcut").is_dir());
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(m.read("public/store/target/doc"), "secret");
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn a_lower_rule_cannot_be_pointed_at_a_higher_place() {
    let ws = Workspace::with_policy("    \"$WORK/internal/future/out\": PUBLIC");
    ws.write("restricted/out/doc", "secret");
    let m = ws.mount("agent");
    for attempt in [
        "ln -s ../restricted future",
        "ln -s ../restricted link; mv link future",
        "mkdir made; ln -s ../../restricted/out made/out; mv made future",
        "mkdir future; ln -s ../../restricted/out future/out",
    ] {
        m.sh(&format!("cd internal; {attempt}")).fails();
        let class = ws.ok(&["classify", "work/restricted/out/doc"]);
        assert!(class.starts_with("RESTRICTED\t"), "{attempt}: {class}");
    }
    m.sh("mkdir -p internal/future/out").ok();
}
