//! `taintfs init`.

use serde_json::{Value, json};

use crate::Level::{Confidential, Internal, Restricted};
use crate::common::Run;
use crate::*;

const PLACE: &str = "home/.config/taintfs/policy.yaml";

/// A machine with no policy, and no agent on `PATH`.
fn machine() -> Workspace {
    let mut ws = Workspace::new();
    ws.unset_env("TAINTFS_CONFIG");
    ws.set_env("PATH", at(&ws, "bin"));
    ws
}

fn written(ws: &Workspace) -> Policy {
    config::load(&sources(ws, &[("TAINTFS_CONFIG", &format!("$ROOT/{PLACE}"))])).unwrap()
}

#[test]
fn it_covers_credentials_and_admits_the_agents_that_it_finds() {
    let ws = machine();
    program(&ws, "bin/codex", "");
    ws.write(at(&ws, "home/.claude/.credentials.json"), format!("sk-ant-{}", "aB3".repeat(20)));
    ws.write(at(&ws, "home/.ssh/id_rsa"), "key");
    ws.write(at(&ws, "home/.npmrc"), format!("//r.example/:_authToken={}", "aB3".repeat(9)));
    let summary: Value =
        serde_json::from_str(&ws.ok(&["init", "--provider-level", "confidential", "--json"]))
            .unwrap();
    assert_eq!(summary["agents"], json!(["Claude Code", "Codex"]));
    assert_eq!(summary["credential_stores"], json!(["~/.ssh", "~/.npmrc"]));
    assert_eq!(summary["commands"][0], "taintfs enter -- claude");

    let policy = written(&ws);
    let secret = ["home/.ssh/id_rsa", "home/.npmrc", "home/.aws/not-yet", "work/.env"];
    assert_levels(&ws, &policy, &secret.map(|path| (path, Restricted)));
    assert_levels(&ws, &policy, &[("home/.claude/.credentials.json", Internal)]);
    let level = |host| policy.host(host, 443).level.unwrap();
    assert_eq!([level("api.anthropic.com"), level("api.openai.com")], [Confidential; 2]);
    assert_eq!(level("generativelanguage.googleapis.com"), Level::Public);
    assert_eq!(fs::metadata(at(&ws, PLACE)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_holds(&ws.ok(&["check"]), &["no problems and no notes"]);
}

#[test]
fn it_writes_a_rule_for_a_moved_store_unless_its_directory_is_missing() {
    let mut ws = machine();
    ws.write(at(&ws, "models/token"), "key");
    ws.set_env("HF_HOME", at(&ws, "models"));
    ws.set_env("GOCACHE", at(&ws, "built"));
    let printed = ws.ok(&["init", "--print"]);
    assert!(printed.contains("models/token\": RESTRICTED"), "{printed}");
    assert!(!printed.contains("built/"), "{printed}");
}

#[test]
fn with_no_terminal_and_no_agent_it_still_writes_a_sound_policy() {
    let ws = machine();
    let printed = ws.ok(&["init", "--print"]);
    assert!(!at(&ws, "home/.config").exists());
    assert_holds(&ws.ok(&["init"]), &["up to INTERNAL", "taintfs enter -- bash"]);
    assert_eq!(ws.read(at(&ws, PLACE)), printed);
    assert_levels(&ws, &written(&ws), &[("home/.ssh", Restricted), ("home/.npmrc", Internal)]);
}

#[test]
fn on_a_terminal_it_asks_until_it_gets_a_level() {
    let ws = machine();
    program(&ws, "bin/claude", "");
    let mut script = ws.command("/usr/bin/script");
    script.args(["-qec", &format!("'{}' init", common::binary().display()), "/dev/null"]);
    let screen = script.with_input(b"secret\nconfidential\n").ok();
    assert_holds(&screen, &["highest level", "unknown level \"secret\""]);
    assert_eq!(written(&ws).host("api.anthropic.com", 443).level, Some(Confidential));
}

#[test]
fn it_neither_overwrites_a_policy_nor_displaces_one() {
    for existing in [PLACE, "home/.triggerfish/triggerfish.yaml"] {
        let ws = machine();
        ws.write(at(&ws, existing), "not even: [yaml");
        let before = common::snapshot(ws.home());
        assert_holds(&ws.fails(&["init"]), &[existing, "already the policy"]);
        assert_eq!(common::snapshot(ws.home()), before);
    }
    let ws = machine();
    link(&ws, PLACE, "elsewhere");
    assert_holds(&ws.fails(&["init"]), &["already the policy"]);
    assert_holds(&ws.ok(&["--config", "new/p.yaml", "init"]), &["new/p.yaml"]);
}
