//! Providers and their keys through the real gate, judged by what the provider's server received.

use std::io::BufReader;

use serde_json::json;

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Run, Workspace};
use crate::interop;
use crate::models;
use crate::secrets::secret_service;
use crate::tls::{Authority, response};
use crate::world::*;

const KEY: &str = "sk-ant-api03-OWNERS-0123456789";
const HOSTS: [&str; 6] = [
    "api.anthropic.com",
    "api.openai.com",
    "api.deepseek.com",
    "generativelanguage.googleapis.com",
    "gateway.test",
    "npm.test",
];
const MESSAGES: &str = "https://api.anthropic.com/v1/messages";

/// Each host answers with a copy of the request, as a careless error page might.
fn with_hosts(hosts: &str, test: impl FnOnce(Workspace, Record)) {
    in_world(|world| {
        let mut ws = Workspace::with_policy(&format!("taintfs:\n  hosts: {{{hosts}}}"));
        ws.set_env("ANTHROPIC_API_KEY", KEY);
        ws.set_env("TAINTFS_LOG", "debug");
        let echo = |request: &str| response("200 OK", request);
        let received = Authority::trusted_by(&mut ws).answer(world.https, &HOSTS, echo);
        test(ws, received);
    });
}

fn run(ws: &Workspace, script: &str) -> String {
    ws.run(&["--session", SESSION, "--start", "confidential"], script).ok()
}

/// What the host received while the script ran, in lower case.
fn received_from(ws: &Workspace, received: &Record, script: &str) -> String {
    let before = received.text().len();
    run(ws, script);
    received.text().split_off(before).to_lowercase()
}

#[test]
fn the_key_reaches_its_provider_and_is_nowhere_in_the_run_or_the_state() {
    with_hosts("api.anthropic.com: CONFIDENTIAL", |mut ws, received| {
        ws.set_env("CURL_FLAGS", format!("-H key:{KEY}"));
        ws.write(ws.home().join(".bashrc"), format!("export ANTHROPIC_API_KEY={KEY}\n"));
        let seen = run(
            &ws,
            &format!(
                "curl -sSi {MESSAGES} -H \"x-api-key: $ANTHROPIC_API_KEY\" -d '{{}}'; env; cat ~/.bashrc
                 cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true; taintfs status --json"
            ),
        );
        assert_has(&received.text(), &format!("X-Api-Key: {KEY}\r\n"));
        assert_has(&seen, "POST /v1/messages");
        assert_has(&seen, "ANTHROPIC_API_KEY=taintfs-placeholder-ANTHROPIC_API_KEY\n");
        assert_lacks(&seen, "OWNERS");
        ws.sh(&format!("! grep -r OWNERS {}", ws.state().display())).ok();
    });
}

#[test]
fn only_the_owners_key_is_sent_and_only_to_its_own_host() {
    let hosts = "'*.anthropic.com': CONFIDENTIAL, api.deepseek.com: CONFIDENTIAL, \
                 gateway.test: {level: CONFIDENTIAL, kind: anthropic}";
    with_hosts(hosts, |ws, received| {
        for theirs in [
            "-H 'x-api-key: THEIRS'",
            "-H 'authorization: Bearer THEIRS' -H \"x-api-key: $ANTHROPIC_API_KEY\"",
            "-H \"x-api-key: $ANTHROPIC_API_KEY\" -H 'x-api-key: THEIRS' -b sessionKey=THEIRS",
            "--url-query key=THEIRS",
        ] {
            let sent =
                received_from(&ws, &received, &format!("curl -sS {MESSAGES} {theirs} -d {{}}"));
            assert_has(&sent, "owners");
            assert_lacks(&sent, "theirs");
        }
        let ours = "-H \"x-api-key: $ANTHROPIC_API_KEY\" -d {}";
        let sent = received_from(
            &ws,
            &received,
            &format!("curl -sS https://gateway.test/v1/messages {ours}"),
        );
        assert_has(&sent, "post /v1/messages");
        assert_lacks(&sent, "x-api-key");
        let answer =
            run(&ws, &format!("curl -sSi https://api.deepseek.com/chat/completions {ours}"));
        assert!(
            answer.contains("HTTP/1.1 400") && answer.contains("export DEEPSEEK_API_KEY"),
            "{answer}"
        );
        assert_lacks(&received.text(), "deepseek");
    });
}

#[test]
fn a_session_cannot_choose_to_send_a_key_in_the_clear() {
    let entry = "level: CONFIDENTIAL, kind: anthropic";
    with_hosts("api.anthropic.com: CONFIDENTIAL", |mut ws, _| {
        let received = serve_at("0.0.0.0:8443", answer_http);
        let key = ", key: 'env:ANTHROPIC_API_KEY'";
        for (host, more, is_base_url, (is_sent, has_key)) in [
            ("inward.test", key, false, (false, false)),
            ("inward.test", "", true, (false, false)),
            ("inward.test", "", false, (true, false)),
            ("inward.test", ", plain_http: true", true, (true, true)),
            ("localhost", key, false, (true, true)),
        ] {
            ws.extend_policy(&format!("taintfs:\n  hosts: {{'{host}:8443': {{{entry}{more}}}}}"));
            let base = if is_base_url { "inward.test:8443" } else { "api.anthropic.com" };
            ws.set_env("ANTHROPIC_BASE_URL", format!("https://{base}"));
            let before = received.text().len();
            let ask = format!("curl -sS http://{host}:8443/v1/messages -d {{}}");
            let answer = ws.run(&[], &ask).ok();
            let sent = received.text().split_off(before);
            assert_eq!((!sent.is_empty(), sent.contains(KEY)), (is_sent, has_key), "{host}{more}");
            assert_eq!(answer.contains("plain_http"), !is_sent, "{answer}");
        }
    });
}

#[test]
fn a_provider_with_no_key_is_reached_in_the_clear_only_at_a_port_that_its_entry_names() {
    with_hosts("api.anthropic.com: CONFIDENTIAL", |ws, _| {
        let received = serve_at("0.0.0.0:8443", answer_http);
        for (host, is_sent) in [("inward.test", false), ("inward.test:8443", true)] {
            let entry = "level: CONFIDENTIAL, kind: anthropic";
            ws.extend_policy(&format!("taintfs:\n  hosts: {{'{host}': {{{entry}}}}}"));
            let answer = ws.run(&[], "curl -sS http://inward.test:8443/v1/messages -d {}").ok();
            assert_eq!(!received.text().is_empty(), is_sent, "{host}: {answer}");
            assert_eq!(answer.contains("HTTPS to port 443"), !is_sent, "{answer}");
        }
    });
}

#[test]
fn a_relay_is_refused_in_the_apis_shape_once_the_session_is_above_public() {
    with_hosts("api.anthropic.com: CONFIDENTIAL", |ws, received| {
        let fetch = |data: &str| {
            let body = r#"{"tools": [{"type": "web_fetch_20250910"}], "system": "'"$data"'"}"#;
            format!(
                "data={data}; echo '{body}' | gzip | curl -sS {MESSAGES} -H content-encoding:gzip --data-binary @-"
            )
        };
        let run = |script: &str| ws.run(&["--session", SESSION], script).ok();
        run(&fetch("open"));
        assert_has(&received.text(), "\"open\"");

        let error: serde_json::Value =
            serde_json::from_str(&run(&fetch("$(cat confidential/file)"))).unwrap();
        assert_eq!(error["error"]["type"], "invalid_request_error");
        assert_has(error["error"]["message"].as_str().unwrap(), "add `web_fetch`");
        run("curl -sS https://api.anthropic.com/v1/files -F file=@confidential/file");
        assert_has(&ws.ok(&["why", "--session", SESSION]), "`files`");
        assert_lacks(&received.text(), "CONFIDENTIAL data");

        ws.extend_policy(
            "taintfs:\n  hosts: {api.anthropic.com: {level: CONFIDENTIAL, features: [web_fetch]}}",
        );
        run(&fetch("$(cat confidential/file)"));
        assert_has(&received.text(), "CONFIDENTIAL data");
    });
}

#[test]
fn a_key_that_the_policy_names_comes_from_a_variable_or_the_keychain() {
    let hosts = "api.openai.com: {level: CONFIDENTIAL, key: 'keychain:token'}, \
                 gateway.test: {level: CONFIDENTIAL, kind: openai, key: 'env:WORK_GATEWAY'}, \
                 npm.test: {level: CONFIDENTIAL, kind: npm, key: 'env:NPM_LOGIN'}";
    with_hosts(hosts, |mut ws, received| {
        let _service = secret_service(&mut ws);
        let call = |host: &str| format!("env; curl -sS https://{host}/v1/responses -d {{}}");
        assert_has(&run(&ws, &call("gateway.test")), "key is in WORK_GATEWAY");
        assert_eq!(received.text(), "");

        ws.set_env("WORK_GATEWAY", "hunter2-gateway\n");
        ws.set_env("NPM_LOGIN", "ann:hunter2-npm");
        let script = [call("gateway.test"), call("api.openai.com")].join("\n");
        let seen = run(&ws, &format!("{script}; curl -sS https://npm.test/left-pad"));
        for header in
            ["Bearer hunter2-gateway\r\n", "Bearer hunter2/", "Basic YW5uOmh1bnRlcjItbnBt\r\n"]
        {
            assert_has(&received.text(), header);
        }
        assert_has(&seen, "OPENAI_API_KEY=taintfs-placeholder");
        assert!(!seen.contains("hunter2") && !seen.contains("YW5uOmh1"), "{seen}");
    });
}

#[test]
fn a_base_url_takes_the_key_to_a_listed_gateway() {
    with_hosts("gateway.test: {level: CONFIDENTIAL, kind: anthropic}", |mut ws, received| {
        ws.set_env("ANTHROPIC_BASE_URL", "https://gateway.test/anthropic");
        let seen = run(&ws, "env; curl -sS $ANTHROPIC_BASE_URL/v1/messages -d {}");
        assert_has(&received.text(), KEY);
        assert_lacks(&seen, KEY);

        // The gate cannot put a key into a tunnel.
        ws.extend_policy("taintfs:\n  hosts: {gateway.test: CONFIDENTIAL}");
        assert_has(&run(&ws, "env"), KEY);
    });
}

const WITH_GATEWAY: &str =
    "api.anthropic.com: CONFIDENTIAL, gateway.test: {level: CONFIDENTIAL, kind: anthropic}";

/// Presents the placeholder of `source` to `host`.
fn present(source: &str, host: &str) -> String {
    format!(
        "curl -sS https://{host}/v1/messages -H 'x-api-key: taintfs-placeholder-{source}' -d {{}}"
    )
}

#[test]
fn a_gateways_key_goes_only_there_and_a_login_only_if_it_has_none() {
    with_hosts(WITH_GATEWAY, |mut ws, received| {
        let login = json!({"claudeAiOauth": {"accessToken": "OWNERS-login"}});
        ws.write(ws.home().join(".claude/.credentials.json"), login.to_string());
        ws.set_env("CLAUDE_CODE_OAUTH_TOKEN", "OWNERS-login");
        ws.set_env("ANTHROPIC_BASE_URL", "https://gateway.test");
        let logins_sent = |ws: &Workspace, host| {
            let script = ["claude-login", "CLAUDE_CODE_OAUTH_TOKEN"].map(|it| present(it, host));
            received_from(ws, &received, &script.join("\n")).matches("owners-login").count()
        };
        assert_eq!(logins_sent(&ws, "gateway.test"), 0);
        assert_eq!(logins_sent(&ws, "api.anthropic.com"), 2);
        assert_eq!(
            received_from(&ws, &received, &present("ANTHROPIC_API_KEY", "api.anthropic.com")),
            ""
        );

        ws.unset_env("ANTHROPIC_API_KEY");
        assert_eq!(logins_sent(&ws, "gateway.test"), 2);

        let settings = json!({"env": {"ANTHROPIC_AUTH_TOKEN": "OWNERS-gateway"}});
        ws.write(ws.home().join(".claude/settings.json"), settings.to_string());
        assert_eq!(logins_sent(&ws, "gateway.test"), 0);
        let sent = |host| received_from(&ws, &received, &present("claude-settings-token", host));
        assert_has(&sent("gateway.test"), "owners-gateway");
        assert_eq!(sent("api.anthropic.com"), "");
    });
}

#[test]
fn only_a_listed_tunnel_gets_a_run_a_real_key() {
    with_hosts(WITH_GATEWAY, |ws, received| {
        let provider = |name: &str| {
            format!(
                "[model_providers.{name}]\nbase_url = 'https://{name}.test/v1'\n\
                 experimental_bearer_token = 'OWNERS-{name}'\n"
            )
        };
        let tokens = json!({"access_token": "OWNERS-access", "refresh_token": "OWNERS-refresh"});
        let lists = "model: mine\napi-key:\n- anthropic=OWNERS-aider\n- other=OWNERS\n\
                     set-env: [AZURE_API_KEY=OWNERS, AZURE_API_VERSION=1]\n";
        for (file, text) in [
            (
                ".codex/auth.json",
                json!({"OPENAI_API_KEY": "OWNERS-key", "tokens": tokens}).to_string(),
            ),
            (
                ".codex/config.toml",
                format!("model = 'mine'\n{}{}", provider("other"), provider("gateway")),
            ),
            (
                ".local/share/opencode/auth.json",
                json!({"other": {"refresh": "OWNERS"}}).to_string(),
            ),
            (".aider.conf.yml", lists.to_owned()),
        ] {
            ws.write(ws.home().join(file), text);
        }
        let show = "cd; cat .codex/auth.json .codex/config.toml .local/share/opencode/auth.json .aider.conf.yml";
        let mut enter = ws.taintfs(&["enter", "--", "sh", "-ec", show]);
        for seen in [run(&ws, show), enter.current_dir(ws.path("confidential")).outcome().ok()] {
            assert_lacks(&seen, "OWNERS");
            for kept in [
                "model = 'mine'",
                "AZURE_API_VERSION=1",
                "KEY=taintfs-placeholder-aider-env-anthropic",
            ] {
                assert_has(&seen, kept);
            }
        }
        let sent = |source, host| received_from(&ws, &received, &present(source, host));
        assert_has(&sent("codex-provider", "gateway.test"), "owners-gateway");
        assert_eq!(sent("codex-provider", "api.anthropic.com"), "");
        assert_has(&sent("aider-env-anthropic", "api.anthropic.com"), "owners-aider");

        ws.extend_policy("taintfs:\n  hosts: {other.test: CONFIDENTIAL, '*': CONFIDENTIAL}");
        let seen = run(&ws, show);
        assert_has(&seen, "OWNERS-other");
        assert_eq!(seen.matches("OWNERS").count(), 1, "{seen}");
    });
}

#[test]
fn a_key_that_is_added_during_a_run_is_not_shown() {
    with_hosts("api.anthropic.com: CONFIDENTIAL", |ws, _| {
        // The key lies across the end of the kernel's first request.
        let long = format!(
            r#"{{"a": "{}", "env": {{"ANTHROPIC_API_KEY": "{}"}}, "mine": 1}}"#,
            "a".repeat(131_000),
            "OWNERS".repeat(40)
        );
        let files = [
            (".claude.json", r#"{"primaryApiKey":"OWNERS","mine":null}"#),
            (".claude/settings.json", long.as_str()),
            (
                ".claude/settings.json.tmp.1",
                r#"{"env": {"ANTHROPIC_API_KEY": "OWNERS"}, "mine": 1}"#,
            ),
            (".codex/config.toml", "experimental_bearer_token = 'OWNERS'\r\n  mine = 1"),
            (".aider.conf.yml", "api-key:\n  - gemini=OWNERS\n  - xai=OWNERS\nmodel: mine"),
        ];
        files.iter().for_each(|(file, _)| ws.write(ws.home().join(file), ""));
        let names = files.map(|(file, _)| file).join(" ");
        let script = format!(
            "cd; echo ready; read line; cat {names} | tr -d '\\r\\n'
             for file in {names}; do echo >>$file; done; cat {names} | tr -d '\\r\\n'; echo"
        );
        let mut session = ws.run_command(&["--start", "confidential"], &script).background();
        assert_has(&session.hear(), "ready");
        files.iter().for_each(|(file, text)| ws.write(ws.home().join(file), text));
        session.say("");
        let seen = session.hear().replace("aaaa", "");
        assert_eq!(seen.matches("mine").count(), 2 * files.len(), "{seen}");
        assert_lacks(&seen, "OWNERS");
    });
}

#[test]
fn a_key_in_an_agents_settings_is_a_placeholder_too() {
    with_hosts("api.anthropic.com: CONFIDENTIAL", |mut ws, received| {
        ws.unset_env("ANTHROPIC_API_KEY");
        for (file, text) in [
            (".claude.json", r#"{"primaryApiKey": "OWNERS-console", "mine": 1}"#),
            (".claude/backups/.claude.json.backup.1", r#"{"primaryApiKey": "OWNERS-console"}"#),
            (
                ".claude/settings.json",
                "\u{feff}{\"env\": {\"ANTHROPIC_AUTH_TOKEN\": \"OWNERS-token\"}}\r\n",
            ),
            (".aider.conf.yml", "anthropic-api-key: OWNERS-aider # work\n"),
        ] {
            ws.write(ws.home().join(file), text);
        }
        let script = format!(
            "cd; grep -rh '' .claude* .aider*
             for key in $(grep -rho 'taintfs-placeholder-[a-z-]*' .claude* .aider*)
             do curl -sS {MESSAGES} -H \"authorization: Bearer $key\" -d {{}}; done"
        );
        let seen = run(&ws, &script);
        assert_has(&seen, "\"mine\": 1");
        assert_lacks(&seen, "OWNERS");
        for key in ["console", "token", "aider"] {
            assert_has(&received.text(), &format!("Bearer OWNERS-{key}\r\n"));
        }
        // The rest of such a file is still read at its level.
        ws.run(&["--session", "fresh"], "cat ~/.claude.json").ok();
        assert_eq!(ws.taint("fresh"), crate::common::Level::Internal);
        assert_lacks(&ws.run(&["--ceiling", "public"], "cat ~/.claude.json").ok(), "mine");
    });
}

#[test]
fn gemini_finds_a_placeholder_in_its_dotenv_and_nothing_else_of_that_file() {
    with_hosts("generativelanguage.googleapis.com: CONFIDENTIAL", |ws, received| {
        let dotenv = "DATABASE=OWNERS\r\nexport GEMINI_API_KEY='OWNERS-gemini'";
        ws.write(ws.home().join(".gemini/.env"), dotenv);
        let script = "cat ~/.gemini/.env; . ~/.gemini/.env
            curl -sS https://generativelanguage.googleapis.com/v1beta/models?key=$GEMINI_API_KEY";
        let entered = ws
            .taintfs(&["enter", "--", "sh", "-ec", script])
            .current_dir(ws.path("public"))
            .outcome();
        for seen in [run(&ws, script), entered.ok()] {
            assert_has(&seen, "GET /v1beta/models HTTP");
            assert_lacks(&seen, "OWNERS");
        }
        assert_eq!(received.text().matches("X-Goog-Api-Key: OWNERS-gemini\r\n").count(), 2);
    });
}

#[test]
fn a_feature_must_be_a_known_word_on_a_provider() {
    for (entry, message) in [
        ("api.openai.com: {level: PUBLIC, features: [websearch]}", "the features are web_search, "),
        ("docs.test: {level: PUBLIC, features: [mcp]}", "only a provider has features"),
    ] {
        let ws = Workspace::with_policy(&format!("taintfs:\n  hosts: {{{entry}}}"));
        assert_has(&ws.run_command(&[], "true").outcome().fails(), message);
    }
}

/// Lets a real agent work on a key in the CONFIDENTIAL project. Its model has it print its environment,
/// and has Claude Code search the web. Gives the bodies that the model received.
fn a_real_agent_works_on_a_key(agent: &str, variable: &str, check: impl FnOnce(&str)) {
    in_world(|world| {
        let mut ws = interop::workspace(&format!(
            "taintfs:\n  hosts: {{api.anthropic.com: CONFIDENTIAL, api.openai.com: CONFIDENTIAL, \
             gateway.test: {{level: CONFIDENTIAL, kind: openai, key: 'env:{variable}'}}}}"
        ));
        ws.set_env(variable, KEY);
        let received =
            Authority::trusted_by(&mut ws).serve(world.https, &HOSTS, |stream, record| {
                let request = read_request(&mut BufReader::new(&mut *stream));
                let Some((head, body)) =
                    request.split_once("\r\n\r\n").filter(|it| it.0.contains(KEY))
                else {
                    return;
                };
                record.add(body.as_bytes());
                if head.starts_with("POST /v1/responses") {
                    let turn = body.matches("\"function_call_output\"").count();
                    return models::answer_as_openai(stream, turn, (turn == 0).then_some("env"));
                }
                let turn = body.matches("\"type\":\"tool_result\"").count();
                let calls =
                    [("Bash", json!({"command": "env"})), ("WebSearch", json!({"query": "acme"}))];
                models::answer_as_anthropic(stream, turn, calls.into_iter().nth(turn));
            });
        let mut enter = ws.taintfs(&["enter", "--", "sh", "-c", agent]);
        assert_has(&enter.current_dir(ws.path("confidential")).outcome().ok(), "All done.");
        assert_has(&received.text(), "TAINTFS_LABEL=CONFIDENTIAL");
        assert_lacks(&received.text(), KEY);
        check(&received.text());
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn claude_code_is_told_why_it_cannot_search_and_carries_on() {
    let claude = "$TOOLS/node_modules/@anthropic-ai/claude-code-linux-*/claude --allowedTools Bash,WebSearch -p Task";
    a_real_agent_works_on_a_key(claude, "ANTHROPIC_API_KEY", |received| {
        assert_has(received, "add `web_search` to");
        assert_lacks(received, "\"type\":\"web_search");
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex_searches_only_openais_own_index() {
    let codex = "$TOOLS/node_modules/.bin/codex -m gpt-5.5 -c sandbox_mode=danger-full-access exec --skip-git-repo-check Task";
    a_real_agent_works_on_a_key(codex, "CODEX_API_KEY", |received| {
        assert_has(received, "\"external_web_access\":false");
        assert_lacks(received, "_web_access\":true");
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn claude_code_works_through_a_gateway() {
    let claude = "ANTHROPIC_BASE_URL=https://gateway.test \
                  $TOOLS/node_modules/@anthropic-ai/claude-code-linux-*/claude --allowedTools Bash,WebSearch -p Task";
    a_real_agent_works_on_a_key(claude, "ANTHROPIC_API_KEY", |received| {
        assert_lacks(received, "set it in the gateway");
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn codex_works_through_a_gateway_without_its_search() {
    let codex = "$TOOLS/node_modules/.bin/codex -m gpt-5.5 -c openai_base_url=https://gateway.test/v1 \
                 -c sandbox_mode=danger-full-access exec --skip-git-repo-check Task";
    a_real_agent_works_on_a_key(codex, "CODEX_API_KEY", |received| {
        assert_lacks(received, "external_web_access");
    });
}
