//! `taintfs check`.

use serde_json::Value;

use crate::common::Run;
use crate::*;

/// The subject and detail of each finding of one kind, with the workspace's path removed. The exit
/// status must agree with the findings.
#[track_caller]
fn found(ws: &Workspace, kind: &str) -> Vec<String> {
    let outcome = ws.taintfs(&["check", "--json"]).outcome();
    let text = outcome.stdout.replace(&format!("{}/", ws.work().display()), "");
    let report: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{outcome:?}"));
    let findings = report["findings"].as_array().unwrap();
    let has_problem = findings.iter().any(|finding| finding["severity"] == "problem");
    assert_eq!(outcome.code, Some(has_problem.into()));
    let line = |f: &Value| {
        format!("{}: {}", f["subject"].as_str().unwrap(), f["detail"].as_str().unwrap())
    };
    findings.iter().filter(|finding| finding["kind"] == kind).map(line).collect()
}

#[track_caller]
fn assert_found(ws: &Workspace, kind: &str, starts: &[&str]) {
    let found = found(ws, kind);
    let agree = found.len() == starts.len()
        && found.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(agree, "{found:#?}");
}

fn key() -> String {
    format!(
        "-----BEGIN OPENSSH PRIVATE {0}-----\nb3BlbnNzaA==\n-----END OPENSSH PRIVATE {0}-----\n",
        "KEY"
    )
}

#[test]
fn it_draws_the_policy_in_colour_only_where_that_is_wanted() {
    let mut ws = Workspace::new();
    ws.write_policy(
        &format!("{GUIDE}taintfs: {{hosts: {{'a.example:8443': INTERNAL}}}}").replace(
            "\"/home/you/public\"",
            "~/a/b/*: RESTRICTED\n    ~/a/c/*: INTERNAL\n    ~/a/*",
        ),
    );
    let plain = ws.ok(&["check"]);
    let parts = [
        "── ~/a  (not there)",
        "├── b",
        "└── c",
        "RESTRICTED    postgres",
        "CONFIDENTIAL  email",
        "a.example:8443",
    ];
    assert_holds(&plain, &parts);
    assert!(!plain.contains('\x1b') && !plain.contains("github-pat"));

    ws.set_env("TERM", "xterm");
    let on_terminal = |ws: &Workspace| {
        ws.command("script").args(["-qec", "taintfs check", "/dev/null"]).outcome().ok()
    };
    assert_holds(&on_terminal(&ws), &["\x1b[31mRESTRICTED"]);
    ws.set_env("NO_COLOR", "1");
    assert!(!on_terminal(&ws).contains('\x1b'));
}

#[test]
fn credentials_below_restricted_fail_the_check() {
    let ws =
        Workspace::with_policy("    '**/.env': INTERNAL\n    ~/.cargo/credentials.toml: INTERNAL");
    let token = format!("ghp_{}", "aB3".repeat(12));
    for (name, text) in [
        ("restricted/key", key()),
        ("public/.env.example", "A=1".into()),
        ("public/parser.rs", format!("\"BEGIN PRIVATE KEY-----\" ghp_{}", "x".repeat(36))),
        ("public/.pyenv/versions/3/lib/test/key.pem", key()),
        ("public/node_modules/a/test.pem", key()),
    ] {
        ws.write(name, text);
    }
    ws.sh("mkfifo work/public/pipe; ln -s ../restricted/key work/public/id_rsa").ok();
    ws.ok(&["check"]);

    ws.write("confidential/deploy\x1b", key());
    ws.write("internal/a/.env", "A=1");
    ws.write("public/ci.json", format!("{{\"token\": \"{token}\"}}"));
    ws.write(at(&ws, "home/.cargo/credentials.toml"), "x");
    let expected = [
        "confidential/deploy\\u{1b}: a private key",
        "internal/a/.env: an environment file",
        "public/ci.json: a GitHub token",
        "~/.cargo/credentials.toml: a credential store",
    ];
    assert_found(&ws, "credential", &expected);
    let outcome = ws.taintfs(&["check"]).outcome();
    assert!(outcome.code == Some(1) && !outcome.stdout.contains(&token));
    ws.ok(&["check", "work/restricted"]);
}

#[test]
fn a_git_directory_below_what_it_tracks_fails_in_every_index_format() {
    let formats = [
        ("", "true"),
        ("", "git add -N later"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --split-index"),
        ("--object-format=sha256", "true"),
        ("--separate-git-dir=../store", "true"),
    ];
    for (flag, then) in formats {
        let ws = Workspace::with_policy("    $WORK/public/repo/secret: CONFIDENTIAL");
        for name in ["later", &"long".repeat(50), "readme", "secret/a", "secret/b"] {
            ws.write(format!("public/repo/{name}"), "x");
        }
        ws.sh(&format!("cd work/public/repo; git init -q {flag}; git add readme long*")).ok();
        assert_found(&ws, "git-directory", &[]);
        ws.sh(&format!("cd work/public/repo; git add secret; {then}")).ok();
        let expected =
            "PUBLIC, but holds a copy of public/repo/secret/b, which is CONFIDENTIAL, and 1 more";
        assert_holds(&found(&ws, "git-directory").concat(), &[expected]);
        ws.fails(&["check"]);
    }
}

#[test]
fn a_worktree_above_its_repository_fails_and_a_damaged_index_is_reported() {
    let ws = Workspace::new();
    let script = "cd work/public; git init -q; git add file; git -c user.name=t -c user.email=t@example.com commit -qm m
                  git worktree add -q ../confidential/tree";
    ws.sh(script).ok();
    assert_found(
        &ws,
        "git-directory",
        &["public/.git: PUBLIC, but holds a copy of confidential/tree,"],
    );
    ws.sh("truncate -s 40 work/public/.git/index").ok();
    assert_found(
        &ws,
        "git-directory",
        &["public/.git: PUBLIC, but counts as RESTRICTED, because its index is damaged"],
    );
}

#[test]
fn hard_links_across_levels_fail() {
    let ws = Workspace::new();
    fs::hard_link(ws.path("public/file"), ws.path("public/same")).unwrap();
    ws.ok(&["check"]);
    fs::hard_link(ws.path("restricted/file"), ws.path("public/leak")).unwrap();
    assert_found(
        &ws,
        "hard-link",
        &["public/leak: PUBLIC, but also named restricted/file, which is RESTRICTED"],
    );
    ws.fails(&["check"]);
}

#[test]
fn servers_below_what_they_serve_fail() {
    let ws = Workspace::with_policy(
        "mcp_servers:
  db: {command: sh, args: ['@mcp/server-postgres@1'], classification: CONFIDENTIAL}
  files: {command: sh, args: [$WORK], classification: CONFIDENTIAL}
  fine: {command: sh, args: [$WORK/internal, 'git+https://github.com/a/weather'], classification: INTERNAL}
  github: {url: 'https://a.example', classification: PUBLIC, enabled: false}
  local: {command: sh, args: [work/public/server.sh], classification: PUBLIC}
  loose: {command: sh, args: [./work/public/a.py], classification: PUBLIC}
  new: {command: sh}
  own: {command: sh, args: [./work/public/own/a.py], classification: PUBLIC}
  typo: {command: not-installed, classification: PUBLIC}",
    );
    ws.write("public/server.sh", "");
    let low = [
        "MCP server db: CONFIDENTIAL, but servers of databases",
        "MCP server files: CONFIDENTIAL, but its arguments take in restricted",
    ];
    assert_found(&ws, "low-server", &low);
    assert_found(&ws, "untrusted-server", &["MCP server new"]);
    assert_found(&ws, "missing-command", &["MCP server loose: it would import", "MCP server typo"]);
    assert_found(&ws, "frozen-directory", &["MCP server own: imports from public/own"]);
    assert_found(&ws, "exposed-command", &["MCP server local: runs public/server.sh"]);
    ws.fails(&["check"]);
}

#[test]
fn idle_rules_and_differences_from_triggerfish_are_notes() {
    let ws = Workspace::new();
    ws.write_policy(
        "filesystem:
  paths: {work/public/*: PUBLIC, work/*: INTERNAL, work/restricted/*: RESTRICTED, work/public/file: PUBLIC,
          home: INTERNAL, typo/*: PUBLIC, '**/*.none': RESTRICTED, '**/fil*': PUBLIC}
web: {domains: {classifications: [{pattern: '*.a.example', classification: PUBLIC},
                                  {pattern: b.a.example, classification: INTERNAL}]}}",
    );
    assert_found(&ws, "matches-nothing", &["\"**/*.none\"", "\"typo/*\""]);
    assert_found(&ws, "triggerfish", &[]);
    ws.write(at(&ws, "home/.triggerfish/data"), "");
    let differences = [
        "\"home\": INTERNAL (policy.yaml:3): there a path without /* is exact",
        "\"work/restricted/*\": RESTRICTED (policy.yaml:2): there the first match wins, which is \"work/*\"",
        "host \"b.a.example\"",
    ];
    assert_found(&ws, "triggerfish", &differences);
    ws.ok(&["check"]);
}

#[test]
fn an_acknowledged_finding_counts_for_nothing_and_hides_no_other() {
    let ws = Workspace::with_policy("    \"$WORK/typo\": PUBLIC");
    ws.write("public/it's a key", key());
    let text = ws.taintfs(&["check"]).outcome().stdout;
    for (_, command) in text.lines().filter_map(|line| line.split_once("as it is: ")) {
        ws.sh(&format!("{command} --yes")).ok();
    }
    assert_holds(&ws.ok(&["check"]), &["no problems and no notes. The policy acknowledges 2 more"]);
    ws.write("public/other", key());
    assert_found(&ws, "credential", &["public/other"]);
    fs::remove_file(ws.path("public/it's a key")).unwrap();
    assert_found(&ws, "matches-nothing", &["credential:public/it's a key"]);
}

#[test]
fn a_socket_that_grants_the_machine_is_a_problem() {
    let powerful = [
        "docker.sock",
        "podman/podman.sock",
        "containerd/containerd.sock",
        "dbus/system_bus_socket",
        "user/1/bus",
        "systemd/private",
        "ssh-XXa/agent.1",
        "gnupg/S.gpg-agent.ssh",
        ".X11-unix/X0",
        "tmux-1/default",
    ];
    let names = powerful.iter().chain(&["postgresql/.s.PGSQL.5432", "redis/redis.sock"]);
    let lines: String =
        names.map(|name| format!("    \"$WORK/run/{name}\": RESTRICTED\n")).collect();
    let ws = Workspace::with_policy(&format!("taintfs:\n  sockets:\n{lines}"));
    let found = found(&ws, "powerful-socket");
    assert_eq!(found.len(), powerful.len(), "{found:#?}");
    assert_holds(&found.join("\n"), &powerful);
}

#[test]
fn scanning_under_a_mount_raises_nothing() {
    let ws = Workspace::new();
    ws.write("confidential/key", key());
    let _mounts = (ws.mount("beside"), ws.mount_over("over"));
    let outcome = ws.taintfs(&["check", "."]).outcome();
    assert_holds(&outcome.stdout, &["work/confidential/key", "Found 1 problem"]);
    assert_eq!([ws.taint("over"), ws.taint("beside")], [Level::Public; 2]);
}
