//! A workspace with MCP servers and channels, and a client to talk to them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Background, Level, Run, Workspace, dir};

pub const SESSION: &str = "agent";

/// An entry of `mcp_servers` for the test server, which records to `ROOT/NAME.record`.
pub fn server(name: &str, mode: &str, more: &str) -> String {
    let args = format!("[$ROOT/code/server.py, $ROOT/{name}.record, '{mode}']");
    format!("  {name}: {{command: /usr/bin/python3, args: {args}, {more}}}\n")
}

/// A server and a channel named after each level, then `servers`. A channel appends to
/// `ROOT/NAME.record`.
pub fn policy(servers: &str) -> String {
    let each = |entry: &dyn Fn(String, Level) -> String| {
        Level::ALL.map(|level| entry(dir(level), level)).concat()
    };
    let usual = each(&|name, level| server(&name, "", &format!("classification: {level}")));
    let channels = each(&|name, level| {
        format!(
            "  {name}-chat: {{classification: {level}, user_classifications: {{U1: PUBLIC, Boss: RESTRICTED}}}}\n"
        )
    });
    let deliver = each(&|name, _| format!("    {name}-chat: [./deliver.sh]\n"));
    format!("mcp_servers:\n{usual}{servers}channels:\n{channels}taintfs:\n  deliver:\n{deliver}")
}

pub fn workspace(servers: &str) -> Workspace {
    let ws = Workspace::with_policy(&policy(servers));
    ws.write(ws.root().join("code/server.py"), include_str!("server.py"));
    let record = ws.root().join("$TAINTFS_CHANNEL.record");
    let body = format!(
        "{{ printf %s \"${{TAINTFS_TO:+$TAINTFS_TO: }}\"; cat; }} >>\"{}\"",
        record.display()
    );
    script(&ws, "deliver.sh", &body);
    ws
}

/// Writes an executable shell script below `ROOT`.
pub fn script(ws: &Workspace, name: &str, body: &str) {
    // By another process: a descriptor of ours could leak into a child and keep the file busy.
    let text = format!("#!/bin/sh\n{body}\n");
    ws.command("install").args(["-D", "/dev/stdin", name]).with_input(text.as_bytes()).ok();
}

/// All that has reached a server or a channel.
pub fn record(ws: &Workspace, name: &str) -> String {
    fs::read_to_string(ws.root().join(format!("{name}.record"))).unwrap_or_default()
}

/// Raises the session without a mount, by calling the server at that level.
pub fn raise(ws: &Workspace, level: Level) {
    Client::ready(ws, &dir(level)).call("echo", json!({"raise": true})).unwrap();
    assert_eq!(ws.taint(SESSION), level);
}

pub struct Client {
    pub process: Background,
    last_id: u64,
    /// Notifications heard while waiting for answers.
    pub heard: Vec<Value>,
}

impl Client {
    pub fn of(command: &mut Command) -> Self {
        Self { process: command.background(), last_id: 0, heard: Vec::new() }
    }

    pub fn new(ws: &Workspace, server: &str, flags: &[&str]) -> Self {
        Self::of(ws.taintfs(&["mcp", server, "--session", SESSION]).args(flags))
    }

    /// One that has shaken hands.
    #[track_caller]
    pub fn ready(ws: &Workspace, server: &str) -> Self {
        Self::new(ws, server, &[]).greeted()
    }

    #[track_caller]
    pub fn greeted(mut self) -> Self {
        let answer = self.initialize("a-client");
        assert!(answer["result"].is_object(), "{answer}");
        self.send(json!({"method": "notifications/initialized"}));
        self
    }

    pub fn initialize(&mut self, name: &str) -> Value {
        let capabilities = json!({"sampling": {}, "roots": {}, "experimental": {name: {}}});
        let info = json!({"name": name, "version": name});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
        self.ask("initialize", params)
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.say(&message.to_string());
    }

    /// The next message that is not a notification.
    #[track_caller]
    pub fn next(&mut self) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.process.hear()).unwrap();
            if message.get("id").is_some() {
                return message;
            }
            self.heard.push(message);
        }
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.next()
    }

    /// A tool's text, or that of its error.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}});
        let answer = self.ask("tools/call", params);
        assert_eq!(answer["id"], self.last_id);
        tool_text(&answer)
    }

    /// The server's `pid`, `cwd` and `env`.
    #[track_caller]
    pub fn server_process(&mut self) -> Value {
        serde_json::from_str(&self.call("process", json!({})).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn server_pid(&mut self) -> u32 {
        self.server_process()["pid"].as_u64().unwrap().try_into().unwrap()
    }

    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let answer = self.ask("tools/list", json!({}));
        let tools = answer["result"]["tools"].as_array().unwrap_or_else(|| panic!("{answer}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}

#[track_caller]
pub fn tool_text(answer: &Value) -> Result<String, String> {
    let result = &answer["result"];
    let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}"));
    if result["isError"] == true { Err(text.into()) } else { Ok(text.into()) }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in: {text}");
}
