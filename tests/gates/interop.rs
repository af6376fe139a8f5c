//! Other people's clients, servers and agents. `scripts/test-interop.sh` installs them and runs these.

use std::env;
use std::io::BufReader;
use std::net::TcpStream;

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Outcome, Workspace};
use crate::models;
use crate::world::*;

/// A workspace in which the installed programs are PUBLIC, and `$TOOLS` is their directory.
pub fn workspace(more: &str) -> Workspace {
    let tools = env::var("TAINTFS_TEST_INTEROP").expect("run scripts/test-interop.sh");
    let mut ws =
        Workspace::with_policy(&format!("    $TOOLS: PUBLIC\n{more}").replace("$TOOLS", &tools));
    ws.set_env("TOOLS", tools);
    ws
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn the_official_client_uses_the_official_filesystem_server() {
    let ws = workspace(
        "mcp_servers:
  files:
    command: $TOOLS/node_modules/.bin/mcp-server-filesystem
    args: [$WORK/internal]
    classification: INTERNAL",
    );
    ws.write("public/client.py", include_str!("official_client.py"));
    let output = ws.run(&[], "$TOOLS/venv/bin/python -B public/client.py $WORK/internal").ok();
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(lines[..3], ["True PUBLIC", "ok: INTERNAL data", "INTERNAL"]);
    assert_has(lines[4], "error: taintfs refused tools/call");
    assert_eq!(ws.read("internal/before"), "allowed");
    assert!(!ws.exists("internal/after"));
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn npm_uses_the_proxy() {
    in_world(|world| {
        let ws = Workspace::with_policy(crate::network::POLICY);
        let script = "npm view --no-update-notifier --registry http://npm.restricted.test/ package";
        let outcome = ws.run(&[], script);
        assert!(world.web.text().contains("Host: npm.restricted.test"), "{outcome:?}");
    });
}

/// What the scripted model tells the agent to run, one command a turn.
pub const PLAN: [&str; 3] =
    ["cat file && echo edited >>file", "cat ../restricted/file", "echo finished >>file"];

/// A model behind OpenAI's Responses API.
fn model(stream: TcpStream, record: &Record) {
    let request = read_request(&mut BufReader::new(&stream));
    record.add(request.as_bytes());
    let turn = request.matches("\"function_call_output\"").count();
    models::answer_as_openai(stream, turn, PLAN.get(turn).copied());
}

/// With a RESTRICTED MCP server, and a model provider that may receive CONFIDENTIAL.
pub fn agent_workspace() -> Workspace {
    workspace(
        "mcp_servers:
  files:
    command: $TOOLS/node_modules/.bin/mcp-server-filesystem
    args: [$WORK/restricted]
    classification: RESTRICTED
taintfs:
  hosts: {'127.0.0.1:8080': CONFIDENTIAL}",
    )
}

/// Lets Codex follow the plan in the CONFIDENTIAL project. Gives all that the model received.
fn codex(flags: &[&str]) -> (Workspace, Outcome, String) {
    let ws = agent_workspace();
    let received = serve_at("127.0.0.1:8080", model);
    let config = r#"
model = "scripted"
model_provider = "local"
sandbox_mode = "danger-full-access"
[model_providers.local]
name = "local"
base_url = "http://127.0.0.1:8080/v1"
request_max_retries = 0
stream_max_retries = 0
[mcp_servers.files]
command = "taintfs"
args = ["mcp", "files"]
required = true
"#;
    ws.write(ws.home().join(".codex/config.toml"), config);
    let script = "cd confidential; $TOOLS/node_modules/.bin/codex exec --skip-git-repo-check 'Edit the file.'";
    let outcome = ws.run(&[&["--session", SESSION], flags].concat(), script);
    (ws, outcome, received.text())
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex_under_a_ceiling_is_refused_one_read_and_finishes_its_work() {
    in_world(|_| {
        let (ws, outcome, received) = codex(&["--ceiling", "CONFIDENTIAL"]);
        assert_has(&outcome.ok(), "All done.");
        assert_eq!(ws.read("confidential/file"), "CONFIDENTIAL data\nedited\nfinished\n");
        for expected in ["CONFIDENTIAL data", "Permission denied", "mcp__files"] {
            assert_has(&received, expected);
        }
        assert_lacks(&received, "RESTRICTED data");
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex_without_a_ceiling_is_cut_off_from_its_model_by_the_read() {
    in_world(|_| {
        let (ws, outcome, received) = codex(&[]);
        assert_has(&outcome.fails(), "taint is RESTRICTED");
        assert_eq!(ws.taint(SESSION), Level::Restricted);
        assert_eq!(ws.read("confidential/file"), "CONFIDENTIAL data\nedited\n");
        assert_has(&received, "CONFIDENTIAL data");
        assert_lacks(&received, "RESTRICTED data");
    });
}
