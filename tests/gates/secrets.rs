//! Secrets, from a real Secret Service on a bus of the test's own.

use serde_json::json;

use crate::client::*;
use crate::common::{Background, Run, Workspace, eventually};

const SECRET: &str = "hunter2/\"correct horse\"";

const BUS: &str = "<busconfig><type>session</type><listen>unix:dir=.</listen>
<policy context='default'><allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy>
</busconfig>";

pub fn secret_service(ws: &mut Workspace) -> [Background; 2] {
    let address = format!("unix:path={}/bus", ws.root().display());
    ws.write(ws.root().join("bus.conf"), BUS);
    let flags = ["--config-file=bus.conf", "--print-address", "--address", &address];
    let mut bus = ws.command("dbus-daemon").args(flags).background();
    ws.set_env("DBUS_SESSION_BUS_ADDRESS", bus.hear());
    let start = "exec gnome-keyring-daemon --foreground --components=secrets --unlock 2>/dev/null";
    let mut keyring = ws.command("sh").args(["-c", start]).background();
    keyring.say("password");
    keyring.child.stdin.take();
    let store = ["store", "--label=test", "service", "triggerfish", "key", "token"];
    eventually("the secret is stored", || {
        ws.command("secret-tool").args(store).with_input(SECRET.as_bytes()).succeeded()
    });
    [bus, keyring]
}

fn with_secret(name: &str, reference: &str) -> String {
    server(
        name,
        "",
        &format!("classification: INTERNAL, env: {{TOKEN: '{reference}', PLAIN: word}}"),
    )
}

#[test]
fn a_secret_reaches_its_server_and_nothing_else() {
    let entries = [("a", "keychain:token"), ("b", "secret:token"), ("missing", "keychain:absent")];
    let mut ws = workspace(&entries.map(|(name, reference)| with_secret(name, reference)).concat());
    let _service = secret_service(&mut ws);
    ws.set_env("TAINTFS_LOG", "debug");

    for name in ["a", "b"] {
        let mut client = Client::ready(&ws, name);
        let process = client.server_process();
        let environment = std::fs::read_to_string(format!("/proc/{}/environ", process["pid"]));
        assert_has(&environment.unwrap(), &format!("TOKEN={SECRET}\0"));
        assert_eq!(
            (&process["env"]["TOKEN"], &process["env"]["PLAIN"]),
            (&json!("[secret]"), &json!("word"))
        );
        client.call("crash", json!({})).unwrap_err();
    }
    let in_state = |text: &str| ws.sh(&format!("grep -rF '{text}' state")).succeeded();
    eventually("its output is logged", || in_state("server-stderr [secret]"));
    assert!(!in_state("hunter2"));

    let error = Client::new(&ws, "missing", &[]).initialize("a").to_string();
    assert_has(&error, "secret `absent`: it is not in the keyring");
    assert_eq!(record(&ws, "missing"), "");
}

#[test]
fn without_a_secret_service_only_the_server_that_needs_one_fails() {
    let mut ws = workspace(&with_secret("a", "keychain:token"));
    ws.set_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/none", ws.root().display()));
    assert_has(&Client::new(&ws, "a", &[]).initialize("a").to_string(), "no Secret Service");
    assert_eq!(record(&ws, "a"), "");
    Client::ready(&ws, "public");
}
