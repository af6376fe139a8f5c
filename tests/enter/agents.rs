//! What a known agent is started with. A script stands in for each; `working_day.rs` runs the real ones.

use crate::common::{Outcome, Run};
use crate::{APP, Home, TOOL};

/// Each agent's command prints its arguments and its environment.
fn home(more: &str) -> Home {
    let mut home = Home::new();
    home.set_levels_and("CONFIDENTIAL", more);
    for command in ["claude", "codex", "gemini", "aider"] {
        home.write(&format!(".local/bin/{command}"), "#!/bin/sh\necho started \"$@\"; env\n");
    }
    home.write(".local/bin/node", "#!/bin/sh\n");
    home.outside(".", "chmod +x .local/bin/*").ok();
    let path = format!("{}:/usr/bin:/bin", home.path(".local/bin").display());
    home.0.set_env("PATH", path);
    home
}

fn start(home: &Home, dir: &str, agent: &str) -> Outcome {
    home.taintfs(dir, &["enter", "--", agent, "mine"]).outcome()
}

#[test]
fn an_agent_is_not_started_if_its_provider_may_not_receive_the_label() {
    let mut home =
        home("taintfs:\n  hosts: {api.anthropic.com: INTERNAL, 'localhost:9': RESTRICTED}");
    let refused = start(&home, APP, "claude");
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(125), ""));
    let cure = "`taintfs allow host:api.anthropic.com CONFIDENTIAL`";
    assert!(refused.stderr.contains(cure), "{refused:?}");
    assert!(start(&home, TOOL, "claude").ok().contains("started"));

    home.0.set_env("ANTHROPIC_BASE_URL", "http://localhost:9");
    assert!(start(&home, APP, "claude").ok().contains("started"));
    start(&home, APP, "codex").fails();
    home.write(
        ".codex/config.toml",
        "[model_providers.mine]\nbase_url = 'http://localhost:9/v1'\n",
    );
    assert!(start(&home, APP, "codex").ok().contains("started"));
}

#[test]
fn an_agent_in_the_shell_gets_the_servers_that_the_project_can_call() {
    let home = home(
        "mcp_servers:
  \"it's\": {command: /bin/cat, classification: PUBLIC}
  acme-db: {command: /bin/cat, classification: CONFIDENTIAL}",
    );
    for script in ["codex mine", "cat $CLAUDE_CODE_PLUGIN_DIRS/.mcp.json"] {
        let given = home.enter(TOOL, script).ok();
        assert!(given.contains("\"it's\"") && !given.contains("acme-db"), "{given}");
    }
    assert!(home.enter(APP, "codex mine").ok().contains("acme-db\"]}} mine\n"));
    assert!(!home.exists(".codex") && !home.exists(".claude"));
}

#[test]
fn only_a_listed_providers_key_is_taken_from_an_agents_dotenv() {
    let policy =
        |entry| format!("taintfs:\n  hosts: {{generativelanguage.googleapis.com: {entry}}}");
    let home = home(&policy("{level: CONFIDENTIAL, kind: any}"));
    home.write(".gemini/.env", "GEMINI_API_KEY=\"listed\"\nDATABASE=OTHER-MARK\n");
    home.write(".env", "GEMINI_API_KEY=second\nOPENAI_API_KEY=sk-UNLISTED-MARK-0123456789\n");
    home.write(&format!("{APP}/.env"), "GOOGLE_API_KEY=PROJECT-MARK\n");
    for (agent, key) in [("gemini", "listed"), ("aider", "second")] {
        let given = start(&home, APP, agent).ok();
        assert!(given.contains(&format!("GEMINI_API_KEY={key}\n")), "{given}");
        assert!(!given.contains("-MARK"), "{given}");
    }
    assert!(!home.enter(APP, "env").ok().contains("API_KEY"));
    home.set_levels_and("CONFIDENTIAL", &policy("CONFIDENTIAL"));
    assert!(start(&home, APP, "gemini").ok().contains("GEMINI_API_KEY=taintfs-placeholder"));
}

#[test]
fn opencode_and_cursor_keep_private_state_and_see_no_other_conversation() {
    let home = home("");
    let login = "{\n  \"openai\": {\n    \"type\": \"api\"\n  }\n}\n";
    for dir in [".local/share/opencode", ".config/cursor"] {
        home.write(&format!("{dir}/auth.json"), login);
        home.write(&format!("{dir}/prompts"), "elsewhere\n");
        home.enter(APP, &format!("cd ~/{dir}; test ! -e prompts; echo here >prompts")).ok();
        let seen = home.enter(APP, &format!("cat ~/{dir}/*")).ok();
        assert_eq!(seen, format!("{login}here\n"));
        assert_eq!(home.read(&format!("{dir}/prompts")), "elsewhere\n");
    }
}
