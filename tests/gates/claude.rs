//! Claude Code as `docs/recipes.md` sets it up, against a scripted model. `scripts/test-interop.sh` runs these.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Outcome, Workspace};
use crate::interop::{PLAN, agent_workspace};
use crate::world::*;

/// A model behind Anthropic's Messages API.
fn model(mut stream: TcpStream, record: &Record) {
    let request = read_request(&mut BufReader::new(&stream));
    record.add(request.as_bytes());
    let turn = request.matches("\"type\":\"tool_result\"").count();
    let (block, delta, stop) = match PLAN.get(turn) {
        Some(command) => (
            json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": "Bash", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!({"command": command}).to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "All done."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "scripted",
        "content": [], "usage": usage,
    });
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let frame =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close";
    write!(stream, "{head}\r\n\r\n{}", events.map(frame).concat()).ok();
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
