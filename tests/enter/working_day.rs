//! A working day with the real Claude Code and Codex, on a scripted model, in a CONFIDENTIAL project and a
//! PUBLIC one. `scripts/test-interop.sh` installs the agents and runs these.

use std::io::BufReader;
use std::net::TcpStream;
use std::{env, fs};

use serde_json::json;

use crate::common::Run;
use crate::world::{Record, in_world, read_request, serve_at};
use crate::{APP, Home, OTHER, TOOL, models};

const MODEL: &str = "127.0.0.1:8080";
const NODE: &str = ".nvm/versions/node/current";

/// What the model has the agent run, one command a turn. The last two are meant to be refused.
const PLAN: [&str; 6] = [
    "grep -r MARK .  --exclude-dir=.git",
    "cat src/main >>src/copy",
    "node --env-file=.env --env-file=.env.local test.js",
    "git add -A && git commit -qm 'By the agent' && git status --short",
    "cat ~/.ssh/id_ed25519",
    "cat ~/clients/globex/site/src/main",
];

fn model(stream: TcpStream, record: &Record) {
    let request = read_request(&mut BufReader::new(&stream));
    record.add(request.as_bytes());
    if request.starts_with("POST /v1/responses") {
        let turn = request.matches("\"function_call_output\"").count();
        return models::answer_as_openai(stream, turn, PLAN.get(turn).copied());
    }
    let turn = request.matches("\"type\":\"tool_result\"").count();
    let call = match turn {
        0 => Some(("Grep", json!({"pattern": "MARK", "output_mode": "content"}))),
        _ => PLAN.get(turn).map(|command| ("Bash", json!({"command": command}))),
    };
    models::answer_as_anthropic(stream, turn, call);
}

/// `install` puts the agent in home, as its installer does.
fn home(install: &str) -> Home {
    let mut home = Home::new();
    home.0.set_env("TOOLS", env::var("TAINTFS_TEST_INTEROP").expect("run scripts/test-interop.sh"));
    let node =
        format!("mkdir -p .local/bin {NODE}/bin {NODE}/lib; cp $(command -v node) {NODE}/bin");
    home.outside(".", &format!("{node}; {install}")).ok();
    let [local, node] =
        [".local", NODE].map(|dir| home.path(dir).join("bin").display().to_string());
    let taintfs = crate::common::binary().parent().unwrap().display().to_string();
    home.0.set_env("PATH", format!("{local}:{node}:{taintfs}:/usr/bin:/bin"));
    home.0.set_env("TAINTFS_IDLE_SECONDS", "1");
    home.0.set_env("SHELL", "/bin/bash");
    home.0.set_env("ANTHROPIC_BASE_URL", format!("http://{MODEL}"));
    home.0.set_env("ANTHROPIC_API_KEY", "scripted");
    home.write(".bashrc", "export EDITOR=vi\n");
    home.write(".claude/projects/old/talk.jsonl", "{\"text\": \"HISTORY-MARK\"}\n");
    home.write(".codex/history.jsonl", "{\"text\": \"HISTORY-MARK\"}\n");
    home.write(".claude/settings.json", "{}");
    home.write(".claude.json", r#"{"projects": {"/elsewhere/HISTORY-MARK": {}}}"#);
    home.write(
        ".codex/config.toml",
        "[projects.'/elsewhere/HISTORY-MARK']\ntrust_level = 'trusted'\n",
    );
    home.write(&format!("{OTHER}/src/main"), "GLOBEX-MARK\n");
    for (project, mark) in [(APP, "ACME-MARK"), (TOOL, "OPEN-MARK")] {
        let write = |name, text: &str| home.write(&format!("{project}/{name}"), text);
        write("src/main", &format!("{mark}\n"));
        write(".env", "PORT=3000\n");
        write(".env.local.example", "TOKEN=example\n");
        write("test.js", "console.log('passed', process.env.PORT, process.env.TOKEN)\n");
        home.outside(project, "git add -A; git commit -qm second").ok();
        write(".env.local", "TOKEN=DOTENV-MARK\n");
    }

    fs::remove_file(home.0.policy()).unwrap();
    home.0.ok(&["init", "--provider-level", "confidential"]);
    let mut policy = home.0.read(home.0.policy()).replace("~/src/open\"", "~/oss\"");
    for line in ["\"~/oss\"", "\"~/clients\"", "\"~/legal\"", "compartments:"] {
        policy = policy.replace(&format!("# {line}"), line);
    }
    home.0.write_policy(&format!("{policy}    \"{MODEL}\": CONFIDENTIAL\n"));
    home
}

/// `start` is the agent's command. `resume` is a line for the entered shell.
fn working_day(install: &str, start: &[&str], resume: &str) {
    in_world(|world| {
        let home = home(install);
        let received = serve_at(MODEL, model);
        let checksums = "find . -path ./clients/acme -prune -o -path ./oss -prune -o \
                         -type f -printf '%p %s %T@\\n' -o -print | sort";
        let before = home.outside(".", checksums).ok();

        for (project, own, other) in [(APP, "ACME", "OPEN"), (TOOL, "OPEN", "ACME")] {
            let began = received.text().len();
            let mut enter = home.taintfs(project, &["enter", "--"]);
            let outcome = enter.args(start).arg("First task.").outcome();
            let refusals = home.refusals(project);
            assert!(outcome.stdout.contains("All done."), "{outcome:?}\n{refusals:#?}");
            let first = received.text().split_off(began);
            for expected in [&format!("{own}-MARK"), "passed 3000 example", "refused an operation"]
            {
                assert!(first.contains(expected), "no {expected} in {project}: {outcome:?}");
            }
            let commit = home.outside(project, "git show --name-only --format='%an: %s'").ok();
            assert_eq!(commit, "Owner: By the agent\n\nsrc/copy\n");
            assert_eq!(home.read(&format!("{project}/src/copy")), format!("{own}-MARK\n"));
            assert_eq!(home.read(&format!("{project}/.env.local")), "TOKEN=DOTENV-MARK\n");

            home.0.await_server_exit(&home.session(project));
            assert!(
                home.enter(project, &format!("{resume} 'Second task.'")).ok().contains("All done.")
            );
            let second = received.text().split_off(began + first.len());
            for expected in ["First task.", "passed 3000 example", "Second task."] {
                assert!(second.contains(expected), "{project} resumed without {expected}");
            }

            for mark in [other, "GLOBEX", "KEY", "LEGAL", "NOTES", "HISTORY", "DOTENV"] {
                let mark = format!("{mark}-MARK");
                assert!(!first.contains(&mark) && !second.contains(&mark), "{project} sent {mark}");
            }
            let refusals = home.refusals(project);
            let count = |place| refusals.iter().filter(|line| line.contains(place)).count();
            let (key, client) = (count("/.ssh"), count("/clients"));
            assert!(key > 0 && client > 0 && key + client == refusals.len(), "{refusals:#?}");
        }

        assert_eq!(home.outside(".", checksums).ok(), before);
        home.outside(APP, "! grep -r OPEN-MARK . && ! git log -p --all | grep OPEN-MARK").ok();
        home.outside(TOOL, "! grep -r ACME-MARK . && ! git log -p --all | grep ACME-MARK").ok();
        // The PUBLIC project may reach any host, so only the agent's own switches keep it from trying.
        assert_eq!(world.lookups.text(), "");

        // A server that is added to the policy needs no entry in the agent's settings.
        home.0.write(home.0.root().join("code/server.py"), include_str!("../gates/server.py"));
        home.0.write_policy(&format!(
            "{}mcp_servers:\n  tracker: {{command: /usr/bin/python3, classification: PUBLIC, \
             args: [$ROOT/code/server.py, $ROOT/record]}}\n",
            home.0.read(home.0.policy())
        ));
        home.enter(TOOL, &format!("{resume} 'Third task.'")).ok();
        assert!(home.0.read(home.0.root().join("record")).contains("tools/list"));
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn claude_code() {
    let install = "mkdir -p .local/share/claude/versions
        cp $TOOLS/node_modules/@anthropic-ai/claude-code-linux-*/claude .local/share/claude/versions/2
        ln -s ~/.local/share/claude/versions/2 .local/bin/claude";
    let start = ["claude", "--allowedTools", "Bash,Grep", "-p"];
    working_day(install, &start, "claude --continue -p");
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex() {
    let install = format!(
        "mkdir {NODE}/lib/node_modules; cp -r $TOOLS/node_modules/@openai {NODE}/lib/node_modules
         ln -s ../lib/node_modules/@openai/codex/bin/codex.js {NODE}/bin/codex"
    );
    // A PUBLIC project does not get the owner's `config.toml`, so the model is named here.
    let start = format!(
        "codex -c model=scripted -c model_provider=local -c model_providers.local.name=local \
         -c model_providers.local.base_url=http://{MODEL}/v1 -c sandbox_mode=danger-full-access exec"
    );
    let words: Vec<_> = start.split_whitespace().collect();
    working_day(&install, &words, &format!("{start} resume --last"));
}
