//! Claude Code as `docs/recipes.md` sets it up, against a scripted model. `scripts/test-interop.sh` runs these.

use std::io::BufReader;
use std::net::TcpStream;

use serde_json::json;

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Outcome, Workspace};
use crate::interop::{PLAN, agent_workspace};
use crate::models;
use crate::world::*;

/// A model behind Anthropic's Messages API.
fn model(stream: TcpStream, record: &Record) {
    let request = read_request(&mut BufReader::new(&stream));
    record.add(request.as_bytes());
    let turn = request.matches("\"type\":\"tool_result\"").count();
    let call = PLAN.get(turn).map(|command| ("Bash", json!({"command": command})));
    models::answer_as_anthropic(stream, turn, call);
}

/// Lets Claude Code follow the plan in the CONFIDENTIAL project. Gives all that the model received.
fn claude(flags: &[&str]) -> (Workspace, Outcome, String) {
    let mut ws = agent_workspace();
    let received = serve_at("127.0.0.1:8080", model);
    ws.set_env("ANTHROPIC_BASE_URL", "http://127.0.0.1:8080");
    ws.set_env("ANTHROPIC_API_KEY", "scripted");
    ws.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    ws.set_env("CLAUDE_CODE_MAX_RETRIES", "0");
    let hook = json!([{"hooks": [{"type": "command", "command": "taintfs hook"}]}]);
    let settings = json!({
        "hooks": {"PostToolUse": hook, "PostToolUseFailure": hook},
        "permissions": {"allow": ["Bash"], "additionalDirectories": [ws.work()]},
    });
    ws.write(ws.home().join(".claude/settings.json"), settings.to_string());
    let claude = "$TOOLS/node_modules/@anthropic-ai/claude-code-linux-*/claude";
    ws.sh(&format!("{claude} mcp add --scope user files -- taintfs mcp files")).ok();
    let script = format!("cd confidential; {claude} -p 'Edit the file.'");
    let outcome = ws.run(&[&["--session", SESSION], flags].concat(), &script);
    (ws, outcome, received.text())
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn under_a_ceiling_it_is_told_why_one_read_failed_and_finishes_its_work() {
    in_world(|_| {
        let (ws, outcome, received) = claude(&["--ceiling", "CONFIDENTIAL"]);
        assert_has(&outcome.ok(), "All done.");
        assert_eq!(ws.read("confidential/file"), "CONFIDENTIAL data\nedited\nfinished\n");
        for expected in ["CONFIDENTIAL data", "refused an operation", "mcp__files"] {
            assert_has(&received, expected);
        }
        assert_lacks(&received, "RESTRICTED data");
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn without_a_ceiling_it_is_cut_off_from_its_model_by_the_read() {
    in_world(|_| {
        let (ws, outcome, received) = claude(&[]);
        assert_has(&outcome.fails(), "taintfs why");
        assert_eq!(ws.taint(SESSION), Level::Restricted);
        assert_eq!(ws.read("confidential/file"), "CONFIDENTIAL data\nedited\n");
        assert_has(&received, "CONFIDENTIAL data");
        assert_lacks(&received, "RESTRICTED data");
    });
}
