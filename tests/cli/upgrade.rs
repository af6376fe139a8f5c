//! What the last release stored opens whole. `fixtures/make-state.sh` made the state directory.

use std::fs;

use serde_json::Value;
use taintfs::enforce::state::{Sighting, Store};

use crate::assert_contains;
use crate::common::{Level, Run, Workspace, names};

const AGENT: &[&str] = &["--session", "agent"];

/// The released state, with the owner's files that its private copies were made from. Only the
/// directory that stands for the home directory is moved.
fn released() -> Workspace {
    let ws = Workspace::new();
    ws.write(ws.root().join("state.tar.gz"), include_bytes!("fixtures/state-0.1.0.tar.gz"));
    ws.sh(r#"
        mkdir state; tar -xzpf state.tar.gz --no-same-owner -C state
        for old in state/sessions/*/private/home/user; do
            private=${old%/home/user}; mv $old moved; rmdir $private/home
            mkdir -p "$private$ROOT"; mv moved "$private$HOME"
        done
        mkdir -p ~/.cache/replaced ~/.cache/removed-tree; cd ~/.cache
        echo owner | tee edited removed untouched replaced/old removed-tree/file"#)
        .ok();
    ws
}

#[test]
fn the_taint_and_its_cause_hold() {
    let ws = released();
    assert_eq!((ws.taint("agent"), ws.taint("mover")), (Level::Confidential, Level::Public));
    assert_eq!(ws.status("agent")["cause"]["path"], "/home/user/clients");
    assert_contains(&ws.ok(&["why", "--session", "agent"]), "/home/user/public/after-reset");
    ws.run(AGENT, "echo x > confidential/new; echo x > internal/new").fails();
    assert!(ws.exists("confidential/new") && !ws.exists("internal/new"));
}

#[test]
fn the_log_verifies_and_goes_on() {
    let ws = released();
    let log = || ws.ok(&["log", "--session", "agent", "--json"]);
    let kinds = |log: &str| {
        let kind = |line| serde_json::from_str::<Value>(line).unwrap()["kind"].to_string();
        log.lines().map(kind).collect::<Vec<_>>().join(" ").replace('"', "")
    };
    let stored = fs::read_to_string(ws.state().join("sessions/agent/audit-000000000001.jsonl"));
    let before = log();
    assert_eq!(before, stored.unwrap());
    assert_eq!(kinds(&before), "start raise refusal reset start raise start refusal");
    assert_eq!(ws.ok(&["log", "--verify"]).matches("intact").count(), 4);

    ws.sh("taintfs discard ~/.cache/link").ok();
    ws.run(AGENT, "cat restricted/file").ok();
    assert_eq!(kinds(log().strip_prefix(&before).unwrap()), "discard start raise");
    ws.ok(&["log", "--verify"]);
}

#[test]
fn private_files_and_scratch_space_show_as_they_did() {
    let ws = released();
    assert_contains(&ws.ok(&["diff", "--session", "agent"]), "0 held, 7 private");
    let script = "cd ~/.cache; find . | sort; cat link replaced/new; stat -c %a replaced/new";
    assert_eq!(
        ws.run(AGENT, script).ok(),
        ".\n./edited\n./link\n./replaced\n./replaced/new\n./untouched\nowner\nsession\nsession\n750\n"
    );
    // The workspace may lie in the real /tmp, which only a run that starts elsewhere does not see.
    let mut elsewhere = ws.run_command(AGENT, "cat /tmp/scratch");
    assert_eq!(elsewhere.current_dir("/usr").outcome().ok(), "kept\n");
}

#[test]
fn an_unnamed_session_that_was_kept_is_never_pruned() {
    let ws = released();
    let listed = ws.ok(&["sessions"]);
    assert_eq!((listed.lines().count(), ws.ok(&["sessions", "--all"]).lines().count()), (4, 5));
    let kept = listed.lines().last().unwrap().split(' ').next().unwrap();
    for _ in 0..taintfs::enforce::session::retention::WHOLE_KEPT + 1 {
        ws.run(&[], "touch ~/.cache/new").ok();
    }
    names(ws.state().join("sessions"))
        .iter()
        .filter(|name| name.starts_with("run-"))
        .for_each(|name| ws.await_server_exit(name));
    assert_eq!(ws.run(&["--session", kept], "cat ~/.cache/unnamed").ok(), "session\n");
}

#[test]
fn a_move_to_a_higher_level_is_remembered() {
    let suspects_linked_file = |ws: &Workspace| {
        let dir = Store::open(&ws.state()).unwrap().find_or_create(&Default::default()).unwrap();
        let file = Sighting { inode: 1, moves: 0, had_other_links: true };
        dir.moves().unwrap().may_have_moved_up(file)
    };
    assert!(suspects_linked_file(&released()));
    assert!(!suspects_linked_file(&Workspace::new()));
}

#[test]
fn private_files_of_a_later_format_are_refused_until_a_reset() {
    let ws = released();
    ws.sh("ln -s 99 state/sessions/agent/private.version").ok();
    assert_contains(&ws.run(AGENT, "true").fails(), "needs a newer taintfs");
    assert_contains(&ws.fails(&["diff", "--session", "agent"]), "needs a newer taintfs");
    ws.reset("agent");
    ws.run(AGENT, "true").ok();
}
