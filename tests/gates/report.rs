//! What `taintfs report` shows of the gates.

use serde_json::{Value, json};

use crate::client::*;
use crate::common::Run;

#[test]
fn tools_and_messages_are_counted_at_their_taint_without_their_contents() {
    let ws = workspace("");
    let send = |channel| {
        ws.taintfs(&["send", "--session", SESSION, channel, "--to", "Ann"])
            .with_input(b"agent-data")
    };
    send("public-chat").ok();
    let mut client = Client::ready(&ws, "internal");
    for _ in 0..2 {
        client.call("echo", json!({"say": "agent-data"})).unwrap();
    }
    send("public-chat").fails();

    let text = ws.ok(&["report", "--session", SESSION, "--json"]);
    assert!(!text.contains("agent-data"));
    let report: Value = serde_json::from_str(&text).unwrap();
    let [server, channel] = &report["contacts"].as_array().unwrap()[..] else { panic!("{text}") };
    let brief = |it: &Value| json!([it["kind"], it["name"], it["taint"], it["calls"]]);
    assert_eq!(brief(server), json!(["mcp", "internal", "INTERNAL", 2]));
    assert_eq!(brief(channel), json!(["channel", "public-chat", "PUBLIC", 1]));
    assert_eq!(channel["details"]["Ann"]["sent"], 10);
    assert!(server["details"]["echo"]["received"].as_u64().unwrap() > 20);
}
