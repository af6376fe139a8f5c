//! What `taintfs report` shows of the gates.

use serde_json::{Value, json};

use crate::client::*;
use crate::common::{Run, Workspace};
use crate::developer::{APP, Developer};
use crate::forge::Forge;
use crate::tls::{Authority, response};
use crate::world::in_world;
use crate::{registry, sockets};

/// The one party of this kind and name.
#[track_caller]
fn contact(ws: &Workspace, kind: &str, name: &str) -> Value {
    let report = ws.ok(&["report", "--session", SESSION, "--json"]);
    let report: Value = serde_json::from_str(&report).unwrap();
    let all = report["contacts"].as_array().unwrap().iter();
    let found = Vec::from_iter(all.filter(|it| it["kind"] == kind && it["name"] == name));
    let [party] = found[..] else { panic!("{name}: {}", report["contacts"]) };
    party.clone()
}

fn traffic(party: &Value) -> [u64; 3] {
    ["calls", "sent", "received"].map(|field| party[field].as_u64().unwrap())
}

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

#[test]
fn what_an_mcp_method_or_tool_name_carries_is_counted_and_not_kept() {
    let ws = workspace("");
    let data = "agent-data".repeat(1000);
    let mut client = Client::ready(&ws, "internal");
    client.send(json!({"method": data}));
    client.send(json!({"id": "unanswered", "method": "tools/call", "params": {"name": data}}));
    client.ask(&data, json!({}));
    let server = contact(&ws, "mcp", "internal");
    assert_lacks(&server.to_string(), "agent-data");
    assert_eq!(server["details"]["other"]["calls"], 2);
    assert!((30_000..31_000).contains(&traffic(&server)[1]), "{}", server["sent"]);

    client.call("grow", json!({})).unwrap();
    let added = client.tools().pop().unwrap();
    client
        .send(json!({"id": "also unanswered", "method": "tools/call", "params": {"name": added}}));
    client.ask("prompts/get", json!({}));
    let details = &contact(&ws, "mcp", "internal")["details"];
    assert_eq!(
        [&details["named-after-server-data"]["calls"], &details["prompts/get"]["calls"]],
        [1, 1]
    );
}

#[test]
fn a_host_is_listed_with_its_requests_and_bytes_even_if_it_does_not_answer() {
    in_world(|world| {
        let ws = Workspace::with_policy("taintfs:\n  hosts: {'*.web.test': INTERNAL}");
        let echo = "s = connect(b\"echo.web.test:7\")\ns.sendall(b\"12345\")\ns.recv(5, socket.MSG_WAITALL)";
        let script = format!(
            "cat internal/file; curl -sS http://a.web.test/path-data http://a.web.test/
            ! curl -sf http://plain.web.test:81/; ! curl -sf --proxytunnel http://tunnel.web.test:81/
            ! curl -sf http://refused.test/; {}",
            crate::network::python(echo)
        );
        ws.run(&["--session", SESSION], &script).ok();
        let web = contact(&ws, "host", "a.web.test:80");
        let [calls, sent, received] = traffic(&web);
        assert_eq!((calls, sent), (2, world.web.text().len() as u64));
        assert!(received > 10 && web["taint"] == "INTERNAL", "{web}");
        assert_eq!(traffic(&contact(&ws, "host", "echo.web.test:7")), [1, 5, 5]);
        for name in ["plain", "tunnel"] {
            assert_has(&world.lookups.text(), name);
            assert_eq!(traffic(&contact(&ws, "host", &format!("{name}.web.test:81"))), [1, 0, 0]);
        }
        let text = ws.ok(&["report", "--session", SESSION]);
        assert_has(&text, "1 request, 5 B sent, 5 B received");
        assert_lacks(&text, "path-data");
        assert_lacks(text.split_once("Refused").unwrap().0, "refused.test");
    });
}

#[test]
fn a_download_is_listed_by_package_and_its_bytes_under_the_host_that_served_them() {
    in_world(|world| {
        let hosts = registry::entries("INTERNAL");
        let mut ws = Workspace::with_policy(&format!("taintfs:\n  hosts:\n{hosts}"));
        let names = ["registry.npmjs.org", "files.test"];
        Authority::trusted_by(&mut ws).answer(world.https, &names, |request| match request {
            _ if request.contains("files.test") => response("200 OK", "x".repeat(50_000)),
            _ if request.contains("missing") => response("404 Not Found", ""),
            _ => response("302 Found\r\nLocation: https://files.test/file", ""),
        });
        let script = "for name in greeting missing; do
            curl -sS https://registry.npmjs.org/$name/-/$name-1.0.0.tgz; done | wc -c";
        assert_eq!(ws.run(&["--session", SESSION], script).ok(), "50000\n");
        let packages = contact(&ws, "package", "registry.npmjs.org:443");
        let details = Vec::from_iter(packages["details"].as_object().unwrap().keys());
        assert_eq!(details, ["greeting@1.0.0"]);
        let [registry, files] =
            names.map(|it| traffic(&contact(&ws, "host", &format!("{it}:443"))));
        assert_eq!((registry[0], files[0]), (2, 1));
        assert!(registry[2] < 50_000 && files[2] > 50_000, "{registry:?} {files:?}");
        let text = ws.ok(&["report", "--session", SESSION]);
        assert_eq!(text.matches("registry.npmjs.org:443").count(), 1, "{text}");
        for part in ["registry, ", "2 requests", "greeting@1.0.0", "files.test:443  host, "] {
            assert!(text.contains(part), "{text}");
        }
    });
}

#[test]
fn a_socket_is_listed_with_its_connections_and_bytes() {
    let ws = Workspace::with_policy(sockets::POLICY);
    let path = ws.home().join(".db/socket");
    sockets::serve(&path);
    let script = sockets::talking_to("~/.db/socket", "say(\"one\")\ns = None\nsay(\"three\")");
    assert_eq!(ws.run(&["--session", SESSION], &script).ok(), "one\nthree\n");
    let socket = contact(&ws, "socket", path.to_str().unwrap());
    assert_eq!((traffic(&socket), &socket["taint"]), ([2, 8, 8], &json!("CONFIDENTIAL")));
}
