//! Servers given by `url`.

use serde_json::json;

use crate::client::*;
use crate::common::{Background, Level, Run, Workspace};

/// Starts the test server and enters it as `remote`, at `url` with its port for `PORT`.
fn remote(ws: &Workspace, args: &[&str], url: &str) -> Background {
    let mut process = ws
        .command("/usr/bin/python3")
        .args(["code/server.py", "remote.record"])
        .args(args)
        .background();
    let url = url.replace("PORT", &process.hear());
    ws.extend_policy(&policy(&format!("  remote: {{url: '{url}', classification: INTERNAL}}\n")));
    process
}

#[test]
fn each_http_transport_is_judged_like_a_command() {
    for mode in ["http", "json", "sse"] {
        let ws = workspace("");
        let _server = remote(&ws, &[mode], "http://127.0.0.1:PORT/mcp");
        let mut client = Client::ready(&ws, "remote");
        assert_eq!(client.tools(), ["process", "echo"], "{mode}");
        assert_eq!(ws.taint(SESSION), Level::Public);
        assert_eq!(client.call("echo", json!([1])).unwrap(), "[1]");
        assert_eq!(ws.taint(SESSION), Level::Internal);

        raise(&ws, Level::Confidential);
        assert_has(&client.call("echo", json!(["agent-data"])).unwrap_err(), "refused");
        assert_lacks(&record(&ws, "remote"), "agent-data");
        ws.reset(SESSION);
        assert_eq!(record(&ws, "remote").contains("session ended"), mode != "sse");
    }
}

#[test]
fn a_redirect_is_not_followed_and_errors_do_not_quote_the_url() {
    let ws = workspace("");
    let server = remote(&ws, &["json"], "http://user:url-key@127.0.0.1:PORT/moved");
    let error = || Client::new(&ws, "remote", &[]).initialize("a")["error"].to_string();
    assert_has(&error(), "status 307");
    assert_lacks(&record(&ws, "remote"), "initialize");
    drop(server);
    assert_has(&error(), "cannot be reached");
    assert_lacks(&error(), "url-key");
}

#[test]
fn https_needs_a_certificate_that_the_owner_trusts() {
    let mut ws = workspace("");
    ws.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
           -keyout key.pem -out cert.pem")
        .ok();
    let _server = remote(&ws, &["http", "cert.pem", "key.pem"], "https://127.0.0.1:PORT/mcp");
    assert_has(&Client::new(&ws, "remote", &[]).initialize("a").to_string(), "certificate");

    ws.kill_server(SESSION);
    ws.set_env("SSL_CERT_FILE", ws.root().join("cert.pem"));
    assert_eq!(Client::ready(&ws, "remote").call("echo", json!([1])).unwrap(), "[1]");
}

#[test]
fn streams_that_the_server_closes_are_resumed_and_no_request_is_repeated() {
    let ws = workspace("");
    let _server = remote(&ws, &["polled"], "http://127.0.0.1:PORT/mcp");
    let mut client = Client::ready(&ws, "remote");
    // Until this call, the server answers 503 when the stream for notifications is resumed.
    assert_eq!(client.call("grow", json!({})).unwrap(), "grown");
    assert_eq!(record(&ws, "remote").matches("\"grow\"").count(), 1);

    let logged = |client: &Client| -> Vec<_> {
        client.heard.iter().filter_map(|message| message["params"]["data"].as_u64()).collect()
    };
    while logged(&client).len() < 2 {
        let message = serde_json::from_str(&client.process.hear()).unwrap();
        client.heard.push(message);
    }
    assert_eq!(logged(&client), [1, 2]);
}
