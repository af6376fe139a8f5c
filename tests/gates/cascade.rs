//! One taint across files, MCP servers and channels.

use serde_json::json;

use crate::client::*;
use crate::common::Level;

#[test]
fn the_cascade() {
    let ws = workspace("");
    let flags = ["--session", SESSION];
    let call = |name: &str| {
        let mut command = ws.run_command(&flags, &format!("taintfs mcp {name}"));
        Client::of(&mut command).greeted().call("echo", json!([1])).unwrap();
        ws.taint(SESSION)
    };
    let post = || ws.run(&flags, "echo hello | taintfs send public-chat");

    assert_eq!(call("public"), Level::Public);
    ws.run(&flags, "cat internal/file").ok();
    assert_eq!(ws.taint(SESSION), Level::Internal);
    assert_eq!(call("confidential"), Level::Confidential);
    assert_has(&post().fails(), "refused");
    assert_eq!(record(&ws, "public-chat"), "");
    ws.reset(SESSION);
    post().ok();
    assert_eq!(record(&ws, "public-chat"), "hello\n");
}

#[test]
fn a_call_to_a_server_closes_lower_files() {
    let ws = workspace("");
    let mount = ws.mount(SESSION);
    mount.write("public/file", "before");
    raise(&ws, Level::Confidential);
    crate::common::assert_refused(std::fs::write(mount.path("public/file"), "after"));
    assert_eq!(ws.read("public/file"), "before");
}
