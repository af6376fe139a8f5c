//! The sections for MCP servers, channels and hosts.

use taintfs::decide::monitor::gate::channel;
use taintfs::decide::policy::{Command, Guard, Transport};

use crate::Level::{Confidential, Internal, Public};
use crate::places::assert_guards;
use crate::*;

fn command<'p>(policy: &'p Policy, server: &str) -> &'p Command {
    match &policy.mcp_server(server).unwrap().transport {
        Some(Transport::Stdio(command)) => command,
        other => panic!("{other:?}"),
    }
}

#[test]
fn servers_under_either_spelling() {
    let ws = Workspace::new();
    let text = "
mcp_servers:
  a: {command: sh, args: [-c, 8080], env: {PORT: 1, EMPTY: , KEY: 'keychain:k'}, classification: internal}
  b: {url: 'https://b.example', enabled: False, classification: UNTRUSTED, timeout: 3}
mcp:
  servers: {c: {command: not-installed}}";
    let policy = load(&ws, text);
    let [a, b, c] = ["a", "b", "c"].map(|name| policy.mcp_server(name).unwrap());
    assert_eq!([a.level, b.level, c.level], [Some(Internal), None, None]);
    assert_eq!([a.enabled, b.enabled], [true, false]);
    assert_eq!(a.rule, "MCP server \"a\": INTERNAL (policy.yaml:3)");
    assert_eq!(a.env.values().collect::<Vec<_>>(), ["", "keychain:k", "1"]);
    assert_eq!(command(&policy, "a").args, ["-c", "8080"]);
    assert_eq!(b.transport, Some(Transport::Url("https://b.example".into())));
    assert_eq!(command(&policy, "c").program, None);
}

#[test]
fn scalars_keep_their_spelling() {
    let ws = Workspace::new();
    let text = r#"
base: &base {command: sh, env: {007: 1.10, B: 'null', C: null, D: !tag 0x1F}}
mcp_servers:
  a: {<<: *base, args: [&n 1.10, 007, 0x1F, True, ~, 1e3, "a\tb", *n, 'it''s', +1]}"#;
    let policy = load(&ws, text);
    assert_eq!(command(&policy, "a").args.join(" "), "1.10 007 0x1F True ~ 1e3 a\tb 1.10 it's +1");
    let env = format!("{:?}", policy.mcp_server("a").unwrap().env);
    assert_eq!(env, r#"{"007": "1.10", "B": "null", "C": "", "D": "0x1F"}"#);
}

#[test]
fn a_command_is_resolved_at_load_and_cannot_be_changed_or_shadowed() {
    let ws = Workspace::new();
    program(&ws, "lib/tool.js", "#!/usr/bin/env -S engine --fast\n");
    program(&ws, "bin/engine", "");
    link(&ws, "bin/tool", "../lib/tool.js");
    ws.write(at(&ws, "main.conf"), "");
    let args = "[main.conf, --plugin=./later.py, '@scope/package', ./work, $ROOT/absent, https://x.example/a.js]";
    let policy = load(&ws, &format!("mcp_servers:\n  a: {{command: tool, args: {args}}}"));

    let command = command(&policy, "a");
    assert_eq!(command.program, Some(at(&ws, "bin/tool")));
    let expected =
        "$/main.conf --plugin=$/later.py @scope/package $/work $/absent https://x.example/a.js";
    assert_eq!(command.args.join(" "), expected.replace('$', ws.root().to_str().unwrap()));
    let frozen = "bin/tool lib/tool.js early/tool bin/engine early/engine main.conf later.py";
    assert_guards(&ws, &policy, Guard::Frozen, frozen);
    assert_guards(&ws, &policy, Guard::None, "work absent bin/other");
}

#[test]
fn what_a_command_imports_is_frozen() {
    let ws = Workspace::new();
    for name in ["python3", "node", "uv"] {
        program(&ws, &format!("bin/{name}"), "");
    }
    program(&ws, "conda/bin/python3.12", "");
    program(&ws, "own/tool", "#!/usr/bin/env python3\n");
    program(&ws, "own/post.sh", "#!/bin/sh\n");
    for name in ["top/srv/package.json", "top/srv/dist/index.js", "conda/lib/os.py", "py/main"] {
        ws.write(at(&ws, name), "");
    }
    link(&ws, "short.py", "py/main");
    let cases = [
        ("python3, args: [./py/a.py, ./data]", "py/json.py py/a/b", "data other node_modules"),
        ("python3, args: [-u, ./py/main]", "py/json.py", "other"),
        ("python3, args: [short.py]", "short.py py/json.py", "other"),
        (
            "python3, args: [-m, a, ./data], env: {PYTHONPATH: '$ROOT/py:$ROOT/b'}",
            "py/a b/a",
            "data",
        ),
        ("./own/tool", "own/json.py", "other"),
        ("./own/post.sh", "own/post.sh", "own/other"),
        ("sh, args: [own/post.sh]", "own/post.sh", "own/other"),
        ("./conda/bin/python3.12", "conda/lib/os.py", "conda/envs"),
        ("uv, args: [--directory, ./py, run, main]", "py/uv.toml", "other"),
        ("node, args: [./top/srv]", "top/srv/a.js top/node_modules", "top/other"),
        ("node, args: [./top/new/a.js]", "top/new/b.js top/package.json", "top/other"),
        (
            "node, args: [top/srv/dist/index.js]",
            "top/srv/lib/a.js top/node_modules/a node_modules/a",
            "top/package.json top/other",
        ),
        ("python3, args: [~/.claude/a.py]", "home/.claude/a.py", "home/.claude/history"),
    ];
    for (entry, frozen, free) in cases {
        let policy = load(&ws, &format!("mcp_servers:\n  a: {{command: {entry}}}"));
        assert_eq!(command(&policy, "a").exposed, None, "{entry}");
        assert_guards(&ws, &policy, Guard::Frozen, frozen);
        assert_guards(&ws, &policy, Guard::None, free);
    }
}

#[test]
fn where_sessions_work_only_a_shell_script_may_lie() {
    let ws = Workspace::new();
    let places = "filesystem: {paths: {a/b: PUBLIC}}\ntaintfs: {writable: [~/.w], private: [p/q]}";
    ws.sh("mkdir -m 1777 shared").ok();
    for dir in [".", "home", "a", "a/b", "home/.w", "p", "shared"] {
        program(&ws, &format!("{dir}/x.py"), "#!/usr/bin/python3\n");
        program(&ws, &format!("{dir}/x.sh"), "#!/usr/bin/env bash\n");
        let servers = format!("{{py: {{command: {dir}/x.py}}, sh: {{command: {dir}/x.sh}}}}");
        let policy = load(&ws, &format!("{places}\nmcp_servers: {servers}"));
        assert_eq!(command(&policy, "py").exposed, Some(at(&ws, dir)));
        assert_eq!(command(&policy, "sh").exposed, None);
        assert_guards(&ws, &policy, Guard::None, &format!("{dir}/other"));
    }
}

#[test]
fn channels_recipients_and_delivery() {
    let ws = Workspace::new();
    program(&ws, "post.sh", "");
    let text = "
channels:
  plain:
  slack: {classification: INTERNAL, botToken: x, user_classifications: {123: PUBLIC, boss: RESTRICTED}}
taintfs:
  deliver: {slack: [./post.sh, now], extra: [cat]}";
    let policy = load(&ws, text);
    let slack = policy.channel("slack").unwrap();
    let levels =
        [None, Some("123"), Some("boss"), Some("other")].map(|to| channel::level(slack, to).0);
    assert_eq!(levels, [Internal, Public, Internal, Internal]);
    assert_eq!(slack.deliver.as_ref().unwrap().program, Some(at(&ws, "post.sh")));
    assert_guards(&ws, &policy, Guard::Frozen, "post.sh");
    assert_eq!(
        ["plain", "extra"].map(|name| policy.channel(name).unwrap().level),
        [Public, Public]
    );
    assert!(policy.channel("unknown").is_none());
}

#[test]
fn the_denylist_wins_and_then_the_most_specific_host() {
    let ws = Workspace::new();
    let text = "
web:
  domains:
    denylist: ['*.paste.example', 'bad.corp.example']
    classifications:
      - {pattern: '*.corp.example', classification: INTERNAL}
      - {pattern: 'crm.corp.example', classification: CONFIDENTIAL}
      - {pattern: '10.*', classification: INTERNAL}
taintfs:
  hosts: {'api.paste.example': INTERNAL, 'localhost:11434': CONFIDENTIAL, '[0::1]:80': INTERNAL}";
    let policy = load(&ws, text);
    let cases = [
        ("paste.example", 443, None),
        ("API.Paste.example.", 443, None),
        ("bad.corp.example", 443, None),
        ("corp.example", 443, Some(Internal)),
        ("a.b.corp.example", 80, Some(Internal)),
        ("crm.corp.example", 443, Some(Confidential)),
        ("evilcorp.example", 443, Some(Public)),
        ("corp.example.evil.example", 443, Some(Public)),
        ("10.1.2.3", 80, Some(Internal)),
        ("10.evil.example", 80, Some(Public)),
        ("localhost", 11434, Some(Confidential)),
        ("localhost", 22, Some(Public)),
        ("::1", 80, Some(Internal)),
    ];
    for (name, port, level) in cases {
        let host = policy.host(name, port);
        assert_eq!((host.level, host.named), (level, level > Some(Public)), "{name}:{port}");
    }
    assert!(policy.host("localhost", 11434).listed.is_some());
    assert!(policy.host("corp.example", 443).listed.is_none());
}

#[test]
fn an_allowlist_shuts_out_all_else_but_model_providers() {
    let ws = Workspace::new();
    let text = "
web: {domains: {allowlist: [a.example], classifications: [{pattern: b.example, classification: INTERNAL}]}}
taintfs: {hosts: {c.example: INTERNAL}}";
    let policy = load(&ws, text);
    let levels =
        ["a", "b", "c", "d"].map(|name| policy.host(&format!("{name}.example"), 443).level);
    assert_eq!(levels, [Some(Public), None, Some(Internal), None]);
}
