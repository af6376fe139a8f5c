//! What `taintfs report` shows of the gates.

use serde_json::{Value, json};

use crate::client::*;
use crate::common::Run;
use crate::developer::{APP, Developer};
use crate::forge::Forge;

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

#[test]
fn a_push_is_listed_with_its_refs_and_a_refused_one_only_as_a_refusal() {
    let dev = Developer::new(Forge::ssh_url);
    let script = format!(
        "git commit -q --allow-empty -m ours; git push -q origin HEAD:topic; ! git push {} HEAD:leak",
        dev.lib
    );
    dev.enter(APP, &script).ok();
    let report: Value = serde_json::from_str(&dev.outside(APP, "taintfs report --json")).unwrap();
    let [push] = &report["contacts"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        json!([push["kind"], push["name"], push["compartments"], push["calls"]]),
        json!(["push", dev.app, ["acme"], 1])
    );
    assert_has(&push["details"].to_string(), "topic");
    assert!(push["sent"].as_u64().unwrap() > 100);
    assert_eq!(report["refusals"][0]["path"], dev.lib);
    let page = dev.outside(APP, "taintfs report --html -");
    assert_has(&page, &dev.app);
    assert_lacks(&page, &dev.lib);
}
