//! Servers and clients that misbehave.

use serde_json::json;

use crate::client::*;
use crate::common::{Level, eventually, is_alive};

#[test]
fn a_crash_is_a_tool_error_and_the_next_call_starts_afresh() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    let error = client.call("crash", json!({})).unwrap_err();
    assert_has(&error, "exit status: 1");
    assert_lacks(&error, "server-stderr");
    assert_eq!(client.call("echo", json!([1])).unwrap(), "[1]");
}

#[test]
fn a_server_that_does_not_start_is_explained_without_its_output() {
    let level = "classification: RESTRICTED";
    let missing = format!("  missing: {{command: no-such-program, {level}}}\n");
    let ws = workspace(
        &[server("broken", "broken", level), server("silent", "silent", level), missing].concat(),
    );
    for (name, seconds, why) in [
        ("broken", "60", "exit status: 1"),
        ("silent", "1", "silent for 1"),
        ("missing", "60", "`no-such-program` was not found"),
    ] {
        let error =
            Client::new(&ws, name, &["--timeout", seconds]).initialize("a")["error"].to_string();
        assert_has(&error, why);
        assert_lacks(&error, "server-stderr");
    }
    assert_eq!(ws.taint(SESSION), Level::Public);
}

#[test]
fn silence_times_out_but_progress_does_not() {
    let ws = workspace("");
    let _started = Client::ready(&ws, "public");
    let mut client = Client::new(&ws, "public", &["--timeout", "2"]).greeted();
    assert_has(&client.call("never-answered", json!({})).unwrap_err(), "silent for 2 seconds");
    eventually("it is cancelled", || record(&ws, "public").contains("notifications/cancelled"));
    assert_eq!(client.call("slow", json!({})).unwrap(), "done");
    assert_eq!(client.heard.len(), 8);
}

#[test]
fn oversized_and_malformed_answers_are_tool_errors() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    assert_has(&client.call("huge", json!({})).unwrap_err(), "32 MiB");
    assert_has(&client.call("garbage", json!({})).unwrap_err(), "not JSON-RPC");
    assert_eq!(client.call("echo", json!([1])).unwrap(), "[1]");
}

#[test]
fn bad_input_is_answered_and_goes_no_further() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    let batch = r#"[{"jsonrpc":"2.0","id":1,"method":"bad-input"}]"#;
    let twice = r#"{"id":1,"method":"ping","method":"bad-input"}"#;
    for line in ["bad-input", batch, twice, "{}", &"bad-input".repeat(4 << 20)] {
        client.process.say(line);
        assert_eq!(client.next()["error"]["code"], -32700);
    }
    assert_eq!(client.call("echo", json!([1])).unwrap(), "[1]");
    assert_lacks(&record(&ws, "public"), "bad-input");
}

#[test]
fn a_reset_fails_the_calls_that_are_open() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "confidential");
    client.send(json!({"id": 1, "method": "tools/call", "params": {"name": "never-answered"}}));
    eventually("it arrives", || record(&ws, "confidential").contains("never-answered"));
    ws.reset(SESSION);
    assert_has(&tool_text(&client.next()).unwrap_err(), "reset");
    assert_eq!(ws.taint(SESSION), Level::Public);
}

#[test]
fn a_client_that_stops_reading_does_not_hold_up_a_reset() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "confidential");
    let pid = client.server_pid();
    client.send(json!({"id": "a", "method": "tools/call", "params": {"name": "never-answered"}}));
    let params = json!({"name": "echo", "arguments": "x".repeat(4 << 20)});
    client.send(json!({"id": "b", "method": "tools/call", "params": params}));
    client.process.child.stdin.take();
    eventually("it arrives", || record(&ws, "confidential").len() > 4 << 20);
    ws.reset(SESSION);
    assert!(!is_alive(pid));
    // Had the reset waited, the gate would have given up on this client.
    let mut answered = [client.next(), client.next()].map(|answer| answer["id"].to_string());
    answered.sort();
    assert_eq!(answered, ["\"a\"", "\"b\""]);
}

#[test]
fn a_client_that_is_not_reading_holds_up_nobody_and_can_carry_on() {
    let ws = workspace("");
    let mut stopped = Client::ready(&ws, "public");
    stopped.heard.clear();
    let mut other = Client::ready(&ws, "public");
    assert_eq!(other.call("chatter", json!({"count": 100})).unwrap(), "done");
    assert_eq!(stopped.call("echo", json!([1])).unwrap(), "[1]");
    assert_eq!(stopped.heard.len(), 100);

    // Past the limit, it loses log messages and nothing else.
    stopped.heard.clear();
    assert_eq!(other.call("chatter", json!({"count": 1200})).unwrap(), "done");
    other.call("grow", json!({})).unwrap();
    assert_eq!(stopped.call("echo", json!([2])).unwrap(), "[2]");
    assert!((800..1200).contains(&stopped.heard.len()), "{}", stopped.heard.len());
    assert_eq!(stopped.heard.last().unwrap()["method"], "notifications/tools/list_changed");
}

#[test]
fn an_answer_that_still_waits_for_its_client_is_dropped_at_a_reset() {
    let ws = workspace("");
    let mut stopped = Client::ready(&ws, "confidential");
    for (id, text) in [("a", "x".repeat(4 << 20)), ("b", "server-data".into())] {
        let params = json!({"name": "echo", "arguments": text});
        stopped.send(json!({"id": id, "method": "tools/call", "params": params}));
    }
    eventually("they arrive", || record(&ws, "confidential").contains(r#":"server-data""#));
    // The server answers in order, so the gate has both answers once this call returns.
    raise(&ws, Level::Confidential);
    ws.reset(SESSION);
    assert!(tool_text(&stopped.next()).is_ok());
    assert_has(&tool_text(&stopped.next()).unwrap_err(), "reset");
}

#[test]
fn clients_that_choose_one_progress_token_each_get_their_own_progress() {
    let ws = workspace("");
    let mut clients = [(); 2].map(|()| Client::ready(&ws, "public"));
    for (number, client) in clients.iter_mut().enumerate() {
        let meta = json!({"progressToken": "same"});
        let params = json!({"name": "pair", "arguments": {"progress": number}, "_meta": meta});
        client.send(json!({"id": 1, "method": "tools/call", "params": params}));
    }
    for (number, client) in clients.iter_mut().enumerate() {
        client.heard.clear();
        client.next();
        let heard: Vec<_> = client.heard.iter().map(|message| &message["params"]).collect();
        assert_eq!(heard, [&json!({"progressToken": "same", "progress": number})]);
    }
}
