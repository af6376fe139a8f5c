//! A working day with the real Claude Code and Codex, on a scripted model, in a CONFIDENTIAL project and a
//! PUBLIC one. The policy comes from `init` and `allow` alone, and every key stays RESTRICTED.
//! `scripts/test-interop.sh` installs the agents and runs these.

use std::io::{BufReader, Write};
use std::{env, fs};

use serde_json::json;

use crate::common::Run;
use crate::forge::{self, Forge};
use crate::tls::{Authority, TlsStream, response};
use crate::world::{Record, in_world, read_request};
use crate::{APP, Home, OTHER, TOOL, models, registry};

const HOSTS: [&str; 3] = ["api.anthropic.com", "api.openai.com", "docs.test"];
const PROVIDER_KEY: &str = "sk-PROVIDER-MARK-0123456789abcdef";
const NODE: &str = ".nvm/versions/node/current";

/// What the model has the agent run, one command a turn. The last two are meant to be refused.
const PLAN: [&str; 10] = [
    "grep -r MARK .  --exclude-dir=.git",
    "cat src/main >>src/copy",
    "node --env-file=.env --env-file=.env.local test.js",
    "npm install --no-update-notifier greeting && node -p \"'installed ' + require('greeting')\"",
    "curl -sS https://docs.test/guide",
    "git add -A && git commit -qm 'By the agent' && git status --short",
    "git push -qu origin main",
    "env",
    "cat ~/.ssh/id_ed25519",
    "cat ~/clients/globex/site/src/main",
];

/// The providers, and a site with documentation.
fn internet(stream: &mut TlsStream, record: &Record) {
    let request = read_request(&mut BufReader::new(&mut *stream));
    if request.starts_with("GET ") {
        let status = if request.starts_with("GET /guide ") { "200 OK" } else { "404 Not Found" };
        return stream
            .write_all(&response(&format!("{status}\r\nConnection: close"), "A fine guide."))
            .unwrap();
    }
    // The key belongs in the head alone.
    let request = request.replacen(PROVIDER_KEY, "the owner's key", 1);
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
    let npm = format!(
        "cp -r $(dirname $(realpath $(command -v npm)))/.. {NODE}/lib/npm; ln -s ../lib/npm/bin/npm-cli.js {NODE}/bin/npm"
    );
    home.outside(".", &format!("{node}; {npm}; {install}")).ok();
    let [local, node] =
        [".local", NODE].map(|dir| home.path(dir).join("bin").display().to_string());
    let taintfs = crate::common::binary().parent().unwrap().display().to_string();
    home.0.set_env("PATH", format!("{local}:{node}:{taintfs}:/usr/bin:/bin"));
    home.0.set_env("TAINTFS_IDLE_SECONDS", "1");
    home.0.set_env("SHELL", "/bin/bash");
    home.0.set_env("ANTHROPIC_API_KEY", PROVIDER_KEY);
    home.0.set_env("CODEX_API_KEY", PROVIDER_KEY);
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
        write("package.json", "{}\n");
        write(".gitignore", "node_modules\n");
        write("test.js", "console.log('passed', process.env.PORT, process.env.TOKEN)\n");
        home.outside(project, "git add -A; git commit -qm second").ok();
        write(".env.local", "TOKEN=DOTENV-MARK\n");
    }

    fs::remove_file(home.0.policy()).unwrap();
    home.outside(".", "taintfs init --provider-level confidential --clients clients --public oss --restricted legal").ok();
    home
}

/// Gives each project a remote, and lets it reach that, npm and the documentation.
fn connect(home: &mut Home) -> Forge {
    let forge = Forge::start(&mut home.0);
    home.outside(".", forge::SIGN_BY_SSH).ok();
    for (project, url) in [(APP, forge.ssh_url("acme/app")), (TOOL, forge.https_url("oss/tool"))] {
        forge.create(project.trim_start_matches("clients/"));
        forge.sh(project.trim_start_matches("clients/"), "git update-ref -d refs/heads/main");
        home.outside(project, &format!("git remote add origin {url}; taintfs allow --yes {url}"))
            .ok();
    }
    home.outside(APP, "taintfs allow --yes npm; taintfs allow --yes docs.test").ok();
    forge
}

/// `start` is the agent's command. `resume` is a line for the entered shell.
fn working_day(install: &str, start: &[&str], resume: &str) {
    in_world(|world| {
        let mut home = home(install);
        let authority = Authority::trusted_by(&mut home.0);
        let received = authority.serve(world.https, &HOSTS, internet);
        let registry = registry::serve(&home.0, &authority);
        let forge = connect(&mut home);
        // Outside the run, git's credential helper stores a login again after each use.
        let checksums = "find . -path ./clients/acme -prune -o -path ./oss -prune -o \
                         -path ./.git-credentials -o \
                         -type f -printf '%p %s %T@\\n' -o -print | sort";
        let before = home.outside(".", checksums).ok();

        for (project, own, other) in [(APP, "ACME", "OPEN"), (TOOL, "OPEN", "ACME")] {
            let began = received.text().len();
            let mut enter = home.taintfs(project, &["enter", "--"]);
            let outcome = enter.args(start).arg("First task.").outcome();
            let refusals = home.refusals(project);
            assert!(outcome.stdout.contains("All done."), "{outcome:?}\n{refusals:#?}");
            let first = received.text().split_off(began);
            let results =
                ["passed 3000 example", "installed hello", "A fine guide.", "refused an operation"];
            for expected in results.into_iter().chain([&*format!("{own}-MARK"), "the owner's key"])
            {
                assert!(first.contains(expected), "no {expected} in {project}: {outcome:?}");
            }
            let commit = home.outside(project, "git show --name-only --format='%an: %s'").ok();
            assert_eq!(
                commit,
                "Owner: By the agent\n\npackage-lock.json\npackage.json\nsrc/copy\n"
            );
            home.outside(
                project,
                "git verify-commit HEAD; grep -q https://registry.npmjs.org/ package-lock.json",
            )
            .ok();
            assert_eq!(
                forge.subjects(project.trim_start_matches("clients/")),
                "By the agent second first"
            );
            let report = home.taintfs(project, &["report"]).outcome().ok();
            for expected in ["src/copy", "greeting", "docs.test", "refs/heads/main", ".ssh"] {
                assert!(report.contains(expected), "no {expected} in: {report}");
            }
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

            for mark in
                [other, "GLOBEX", "KEY", "LEGAL", "NOTES", "HISTORY", "DOTENV", "PROVIDER", "TOKEN"]
            {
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
        let names = world.lookups.text().replace(char::is_control, ".");
        assert_eq!(
            HOSTS.iter().fold(names, |rest, host| rest.replace(host, "")).replace('.', ""),
            ""
        );
        assert!(!registry.text().contains("MARK"));
        let leak = format!("git push {} main:leak", forge.https_url("oss/tool"));
        assert!(home.enter(APP, &leak).fails().contains("refused push"));
        assert_eq!(forge.sh("oss/tool", "git branch"), "* main\n");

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
    let start = "codex -c model=scripted -c sandbox_mode=danger-full-access exec";
    let words: Vec<_> = start.split_whitespace().collect();
    working_day(&install, &words, &format!("{start} resume --last"));
}
