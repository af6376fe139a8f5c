//! `why`, `hook` and `log`.

use std::fs;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::common::{Level, Mount, Run, Workspace, assert_refused, eventually};

fn write_down(m: &Mount, name: &str) {
    m.raise(Level::Confidential);
    assert_refused(fs::write(m.path("public").join(name), "x"));
}

fn hook(ws: &Workspace, event: &str) -> String {
    let input = json!({"hook_event_name": event, "tool_name": "Bash", "tool_response": "Permission denied"});
    ws.taintfs(&["hook"]).with_input(input.to_string().as_bytes()).ok()
}

#[test]
fn why_gives_the_refusal_its_cause_and_the_ways_on_also_once_the_server_is_gone() {
    let ws = Workspace::new();
    let m = ws.mount("default");
    assert_contains(&ws.ok(&["why"]), "Nothing has been refused");
    m.sh("cat confidential/file; echo x > public/file").fails();
    let text = ws.ok(&["why"]);
    let work = ws.work().display().to_string();
    for part in [
        &format!("{work}/public/file (PUBLIC)"),
        &format!("{work}/confidential"),
        "PUBLIC (policy.yaml:4)",
        "process  cat",
        &format!("  {work}/confidential\n  {work}/restricted\nTrying"),
        "taintfs reset --session default",
    ] {
        assert_contains(&text, part);
    }
    drop(m);
    eventually("the server ends", || ws.status("default")["pid"].is_null());
    assert_eq!(ws.ok(&["why"]), text);
    let why: Value = serde_json::from_str(&ws.ok(&["why", "--json"])).unwrap();
    assert_eq!(why["refusal"]["reason"], "write-down");
    assert_eq!(why["cause"]["level"], "CONFIDENTIAL");
    ws.ok(&["reset"]);
    assert_contains(&ws.ok(&["why"]), "Nothing has been refused");
}

#[test]
fn the_hook_speaks_once_for_each_new_refusal_whatever_the_tool_printed() {
    let ws = Workspace::new();
    assert_eq!(hook(&ws, "PostToolUse"), "");
    let m = ws.mount("default");
    assert_eq!(hook(&ws, "PostToolUse"), "");
    for event in ["PostToolUse", "PostToolUseFailure"] {
        write_down(&m, event);
        assert_eq!(hook(&ws, "Stop"), "");
        let output: Value = serde_json::from_str(&hook(&ws, event)).unwrap();
        let text = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
        assert_contains(text, &format!("public/{event}"));
        let expected = json!({"hookEventName": event, "additionalContext": text});
        assert_eq!(output, json!({"hookSpecificOutput": expected}));
        assert_eq!(hook(&ws, event), "");
    }
    // Status 2 would block the agent's tool call.
    assert_eq!(ws.taintfs(&["hook"]).with_input(b"nonsense").code, Some(1));
}

#[test]
fn inside_a_run_both_speak_of_that_session_alone() {
    let ws = Workspace::new();
    write_down(&ws.mount("other"), "elsewhere");
    let script = r#"
        hook() { echo '{"hook_event_name": "PostToolUse"}' | taintfs hook; }
        test -z "$(hook)"
        taintfs status | grep -q 'taint *PUBLIC'
        cat confidential/file >/dev/null
        if touch public/inside; then exit 1; fi
        hook
        taintfs why
        for command in 'why --session other' 'status --session other' log sessions reset reload; do
            if taintfs $command; then exit 1; fi
        done"#;
    let text = ws.run(&["--session", "own"], script).ok();
    let (hook, why) = text.split_once('\n').unwrap();
    for text in [hook, why] {
        assert_contains(text, "public/inside");
        assert_contains(text, "taintfs reset --session own");
        assert!(!text.contains("elsewhere"));
    }
    assert_eq!(ws.taint("own"), Level::Confidential);
}

#[test]
fn a_name_cannot_act_on_the_terminal_or_forge_a_line() {
    let ws = Workspace::new();
    let m = ws.mount("default");
    write_down(&m, "a\u{1b}[2J\nforged");
    for command in ["why", "log"] {
        let text = ws.ok(&[command]);
        assert_contains(&text, r"a\u{1b}[2J\nforged");
        assert!(!text.contains('\u{1b}'));
    }
}

#[test]
fn the_log_is_a_timeline_of_one_session_or_all() {
    let ws = Workspace::new();
    let (a, _b) = (ws.mount("a"), ws.mount("b"));
    a.read("confidential/file");
    assert_refused(fs::write(a.path("public/file"), "x"));
    a.reset();
    let field = |args: &[&str], name: &str| {
        let value = |line| serde_json::from_str::<Value>(line).unwrap()[name].to_string();
        ws.ok(args).lines().map(value).collect::<Vec<_>>().join(" ").replace('"', "")
    };
    assert_eq!(field(&["log", "--json", "--session", "a"], "kind"), "start raise refusal reset");
    assert_eq!(field(&["log", "--json"], "session"), "a b a a a");
    assert_contains(&ws.ok(&["log"]), "a  raise    PUBLIC -> CONFIDENTIAL");
    let stored = fs::read_to_string(ws.state().join("sessions/a/audit-000000000001.jsonl"));
    assert_eq!(ws.ok(&["log", "--json", "--session", "a"]), stored.unwrap());
}

#[test]
fn following_shows_new_records_and_new_sessions() {
    let ws = Workspace::new();
    let a = ws.mount("a");
    let mut follower = ws.taintfs(&["log", "--follow"]).background();
    assert_contains(&follower.hear(), "a  start");
    a.raise(Level::Restricted);
    assert_contains(&follower.hear(), "a  raise");
    let _b = ws.mount("b");
    assert_contains(&follower.hear(), "b  start");
}

#[test]
fn verification_names_the_session_the_file_and_the_line() {
    let ws = Workspace::new();
    write_down(&ws.mount("a"), "x");
    drop(ws.mount("b"));
    assert_contains(&ws.ok(&["log", "--verify"]), "a: intact, 3 records");
    ws.sh("sed -i 2s/CONFIDENTIAL/PUBLIC/ state/sessions/a/audit-*").ok();
    let outcome = ws.taintfs(&["log", "--verify"]).outcome();
    assert_eq!(outcome.code, Some(1));
    assert_contains(&outcome.stdout, "a: DAMAGED: audit-000000000001.jsonl, line 2");
    assert_contains(&outcome.stdout, "b: intact");
}
