//! What may pass between a client and an MCP server.

use serde_json::json;

use crate::client::*;
use crate::common::{Level, Run, dir, eventually, is_alive};

#[test]
fn every_pair_of_taint_and_server() {
    for taint in Level::ALL {
        let ws = workspace("");
        raise(&ws, taint);
        let mut expected = taint;
        for level in Level::ALL {
            let answer = Client::ready(&ws, &dir(level)).call("echo", json!({"say": "agent-data"}));
            assert_eq!(record(&ws, &dir(level)).contains("agent-data"), level >= taint);
            if level >= taint {
                assert_has(&answer.unwrap(), "agent-data");
                expected = level;
            } else {
                let refusal = answer.unwrap_err();
                assert_has(&refusal, &format!("({level})"));
                assert_has(&refusal, &format!("taint is {taint}"));
            }
            assert_eq!(ws.taint(SESSION), expected);
        }
    }
}

/// All that a client says at start-up, with `mark` wherever it may put text. Gives the answers.
fn start_up(client: &mut Client, mark: &str) -> String {
    let params = json!({"cursor": mark, "level": mark, "_meta": {"note": mark}});
    let mut answers = vec![client.ask("server/discover", params.clone()), client.initialize(mark)];
    client.send(json!({"method": "notifications/initialized", "params": params}));
    for method in [
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "logging/setLevel",
        "ping",
    ] {
        client.send(json!({"id": mark, "method": method, "params": params}));
        answers.push(client.next());
        assert!(answers.last().unwrap()["result"].is_object(), "{answers:?}");
    }
    json!([answers, client.heard]).to_string()
}

#[test]
fn starting_up_raises_nothing_and_brings_none_of_the_servers_data() {
    let ws = workspace("");
    let mut client = Client::new(&ws, "restricted", &[]);
    let answers = start_up(&mut client, "mark");
    assert_eq!(ws.taint(SESSION), Level::Public);
    assert_eq!(client.tools(), ["process", "echo"]);
    assert_has(&answers, "greet");
    assert_lacks(&answers, "server-data");

    client.call("echo", json!({"a": 1})).unwrap();
    assert_eq!(client.heard[0]["method"], "notifications/resources/list_changed");
    assert_has(&client.ask("resources/list", json!({})).to_string(), "server-data");
}

#[test]
fn starting_up_carries_nothing_down() {
    let ws = workspace("");
    raise(&ws, Level::Restricted);
    let mut client = Client::new(&ws, "public", &[]);
    start_up(&mut client, "agent-data");
    assert_eq!(client.tools(), ["process", "echo"]);
    assert_has(&record(&ws, "public"), "tools/list");
    assert_lacks(&record(&ws, "public"), "agent-data");
}

const REQUESTS: [&str; 5] = [
    "resources/read",
    "resources/subscribe",
    "prompts/get",
    "completion/complete",
    "vendor/unknown",
];

#[test]
fn every_kind_of_message_is_judged() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    for method in REQUESTS {
        assert_eq!(client.ask(method, json!({"x": "early"}))["result"]["from"], "server-data");
    }
    client.send(json!({"method": "notifications/vendor", "params": {"x": "early"}}));
    eventually("all arrive", || record(&ws, "public").matches("early").count() == 6);

    raise(&ws, Level::Internal);
    for method in REQUESTS {
        assert_has(&client.ask(method, json!({"x": "late"}))["error"].to_string(), "refused");
    }
    client.send(json!({"method": "notifications/vendor", "params": {"x": "late"}}));
    client.send(json!({"method": "tools/call", "params": {"name": "late"}}));
    client.send(json!({"id": "unasked", "result": {"x": "late"}}));
    assert!(client.ask("late", json!({}))["error"].is_object());
    assert_lacks(&record(&ws, "public"), "late\"");
}

#[test]
fn every_kind_of_request_raises() {
    let ws = workspace("");
    for method in REQUESTS {
        assert!(Client::ready(&ws, "confidential").ask(method, json!({}))["result"].is_object());
        assert_eq!(ws.taint(SESSION), Level::Confidential, "{method}");
        ws.reset(SESSION);
    }
}

#[test]
fn an_answer_to_the_servers_own_request_is_judged() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    for (word, allowed) in [("early", true), ("too-late", false)] {
        let params = json!({"name": "ask", "arguments": {"method": "sampling/createMessage"}});
        let question = client.ask("tools/call", params);
        assert_eq!(question["method"], "sampling/createMessage");
        if !allowed {
            raise(&ws, Level::Confidential);
        }
        client.send(json!({"id": question["id"], "result": {"text": word}}));
        let received = tool_text(&client.next()).unwrap();
        assert_has(&received, if allowed { word } else { "refused" });
        assert_eq!(record(&ws, "public").contains(word), allowed);
    }
}

#[test]
fn a_client_cannot_hand_the_server_new_roots() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "public");
    assert_lacks(&record(&ws, "public"), "roots");
    assert_has(&client.call("ask", json!({"method": "roots/list"})).unwrap(), "\"error\"");
}

#[test]
fn a_list_that_changes_is_followed_and_does_not_outlive_a_reset() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "confidential");
    client.call("grow", json!({})).unwrap();
    assert!(client.heard.iter().any(|it| it["method"] == "notifications/tools/list_changed"));
    assert_eq!(client.tools().len(), 3);
    ws.reset(SESSION);
    assert_eq!(client.tools().len(), 2);
    assert_eq!(ws.taint(SESSION), Level::Public);
}

#[test]
fn untrusted_and_disabled_servers_are_never_started() {
    let entries = [
        ("untrusted", "enabled: true", "UNTRUSTED"),
        ("disabled", "classification: PUBLIC, enabled: false", "enabled: false"),
    ];
    let ws = workspace(&entries.map(|(name, more, _)| server(name, "", more)).concat());
    for (name, _, why) in entries {
        let mut client = Client::ready(&ws, name);
        assert!(client.tools().is_empty());
        assert_has(&client.call("echo", json!({})).unwrap_err(), why);
        assert_eq!(record(&ws, name), "");
    }
    assert_has(&ws.fails(&["mcp", "absent"]), "no MCP server named `absent`");
}

#[test]
fn each_session_has_one_instance_which_a_reset_ends() {
    let ws = workspace("");
    let mut client = Client::ready(&ws, "internal");
    let pid = client.server_pid();
    assert_eq!(Client::ready(&ws, "internal").server_pid(), pid);
    let mut other =
        Client::of(&mut ws.taintfs(&["mcp", "internal", "--session", "other"])).greeted();
    let others = other.server_pid();
    assert_ne!(others, pid);

    ws.reset(SESSION);
    assert!(!is_alive(pid));
    assert_ne!(client.server_pid(), pid);
    assert_eq!(other.server_pid(), others);
}

#[test]
fn clients_that_use_the_same_ids_get_their_own_answers() {
    let ws = workspace("");
    let mut clients = [(); 3].map(|()| Client::ready(&ws, "public"));
    for id in 0..50 {
        for (who, client) in clients.iter_mut().enumerate() {
            let params = json!({"name": "echo", "arguments": [who, id]});
            client.send(json!({"id": id, "method": "tools/call", "params": params}));
        }
    }
    for (who, client) in clients.iter_mut().enumerate() {
        for id in 0..50 {
            let answer = client.next();
            assert_eq!(
                (&answer["id"], tool_text(&answer).unwrap()),
                (&json!(id), format!("[{who}, {id}]"))
            );
        }
    }
}

#[test]
fn a_reload_applies_to_a_connected_client() {
    let ws = workspace(&server("moving", "", "classification: PUBLIC"));
    let mut client = Client::ready(&ws, "moving");
    let pid = client.server_pid();
    ws.extend_policy(&policy(&server("moving", "", "classification: CONFIDENTIAL")));
    ws.ok(&["reload"]);
    assert!(!is_alive(pid));
    client.server_pid();
    assert_eq!(ws.taint(SESSION), Level::Confidential);
}

#[test]
fn a_client_that_closes_its_input_still_gets_its_answer_and_payloads_keep_their_bytes() {
    let ws = workspace("");
    let params =
        r#"{"name": "echo", "arguments": {"z": 123456789012345678901234567890, "a": "\ud83d"}}"#;
    let request =
        format!(r#"{{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{params}}}"#);
    let answer = ws.taintfs(&["mcp", "public"]).with_input(request.as_bytes()).ok();
    assert_has(&answer, "123456789012345678901234567890");
    assert_has(&record(&ws, "public"), params);
}

#[test]
fn a_burst_of_calls_is_answered_in_full() {
    let ws = workspace("");
    let call = |id| json!({"id": id, "method": "tools/call", "params": {"name": "echo"}});
    let burst: String = (0..2000).map(|id| format!("{}\n", call(id))).collect();
    let answers = ws.taintfs(&["mcp", "public"]).with_input(burst.as_bytes()).ok();
    assert_eq!(answers.matches(r#""text": "{}""#).count(), 2000);
}

#[test]
fn inside_a_run_a_server_above_the_ceiling_is_refused() {
    let ws = workspace("");
    let flags = ["--session", SESSION, "--ceiling", "INTERNAL"];
    let inside = |name| Client::of(&mut ws.run_command(&flags, &format!("taintfs mcp {name}")));
    let refusal = inside("confidential").greeted().call("echo", json!({"a": "agent-data"}));
    assert_has(&refusal.unwrap_err(), "ceiling");
    assert_lacks(&record(&ws, "confidential"), "agent-data");
    assert_eq!(ws.taint(SESSION), Level::Public);
    inside("internal").greeted().call("echo", json!({"a": 1})).unwrap();
    assert_eq!(ws.taint(SESSION), Level::Internal);
}
