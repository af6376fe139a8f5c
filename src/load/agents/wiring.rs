//! What each agent is given in a project: its hook, the policy's MCP servers, and the switches that
//! turn off its connectors, updater and telemetry. No file of the owner's is changed.
//!
//! This is a convenience. The gates refuse the same traffic from an agent that ignores it.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

const HOOK: &str = "taintfs hook";

/// What one agent needs.
#[derive(Default)]
pub struct Wiring<'a> {
    /// Where the run sees the files.
    dir: &'a str,
    servers: &'a [&'a str],
    /// These replace the caller's.
    pub variables: Vec<(&'static str, String)>,
    /// These yield to the caller's, which lead to settings that the agent must not lose.
    pub defaults: Vec<(&'static str, String)>,
    /// Each file's relative path and contents.
    pub files: Vec<(String, String)>,
    /// These go before the caller's arguments.
    pub arguments: Vec<String>,
    /// A line for the shell, which is run in the session before the agent starts.
    pub preparation: String,
}

impl<'a> Wiring<'a> {
    pub fn new(dir: &'a str, servers: &'a [&'a str]) -> Self {
        Self { dir, servers, ..Self::default() }
    }

    fn set(&mut self, variables: &[(&'static str, &str)]) {
        self.variables.extend(variables.iter().map(|&(name, value)| (name, value.to_owned())));
    }

    /// Returns the file's path in the run.
    fn add_file(&mut self, name: &str, contents: impl ToString) -> String {
        self.files.push((name.to_owned(), contents.to_string()));
        format!("{}/{name}", self.dir)
    }

    fn server_table(&self, entry: fn(&str) -> Value) -> Map<String, Value> {
        self.servers.iter().map(|name| ((*name).to_owned(), entry(name))).collect()
    }
}

fn stdio_server(name: &str) -> Value {
    json!({"command": "taintfs", "args": ["mcp", "--", name]})
}

fn hook_groups() -> Value {
    json!([{"hooks": [{"type": "command", "command": HOOK}]}])
}

/// A plugin is the one way to add hooks and servers through the environment.
pub(super) fn claude(wiring: &mut Wiring) {
    wiring.set(&[
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    ]);
    let hooks = json!({"PostToolUse": hook_groups(), "PostToolUseFailure": hook_groups()});
    let servers = wiring.server_table(stdio_server);
    wiring.add_file("claude/.claude-plugin/plugin.json", json!({"name": "taintfs"}));
    wiring.add_file("claude/hooks/hooks.json", json!({"hooks": hooks}));
    wiring.add_file("claude/.mcp.json", json!({"mcpServers": servers}));
    wiring.defaults.push(("CLAUDE_CODE_PLUGIN_DIRS", format!("{}/claude", wiring.dir)));
}

/// Codex takes no settings from the environment.
pub(super) fn codex(wiring: &mut Wiring) {
    // It runs a hook only if its settings hold this digest of the hook's normal form: JSON with sorted
    // keys and the defaults filled in. So this trusts our hook and no other.
    let normal_form = format!(
        r#"{{"event_name":"post_tool_use","hooks":[{{"async":false,"command":"{HOOK}","timeout":600,"type":"command"}}]}}"#
    );
    let digest = hex::encode(Sha256::digest(normal_form));
    let switches = [
        "check_for_update_on_startup",
        "analytics.enabled",
        "feedback.enabled",
        "features.apps",
        "features.plugins",
    ];
    let mut settings = Vec::from(switches.map(|key| format!("{key}=false")));
    settings
        .push(format!(r#"hooks.PostToolUse=[{{hooks=[{{type="command",command="{HOOK}"}}]}}]"#));
    settings.push(format!(
        r#"hooks.state={{"/<session-flags>/config.toml:post_tool_use:0:0"={{trusted_hash="sha256:{digest}"}}}}"#
    ));
    // The prefix keeps an entry from being merged with the owner's own for the same server.
    let server = |name: &&str| {
        let [key, name] = [&format!("taintfs-{name}"), *name].map(toml_edit::Value::from);
        format!(r#"{key}={{command="taintfs",args=["mcp","--",{name}]}}"#)
    };
    let servers: Vec<_> = wiring.servers.iter().map(server).collect();
    settings.push(format!("mcp_servers={{{}}}", servers.join(",")));
    wiring.arguments.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
}

/// It takes further settings only from files that root owns. So these go into the session's private copy
/// of its directory, as it starts.
pub(super) fn gemini(wiring: &mut Wiring) {
    const INSTALL: &str = r#"
const fs = require("fs"), dir = `${require("os").homedir()}/.gemini`, file = `${dir}/settings.json`;
fs.cpSync(`${__dirname}/extension`, `${dir}/extensions/taintfs`, { recursive: true });
let settings;
try {
  settings = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : {};
} catch {
  console.error(`taintfs: ${file} is not plain JSON, so its updater and usage statistics stay as set`);
  process.exit();
}
const before = JSON.stringify(settings);
settings.general = { ...settings.general, enableAutoUpdate: false, enableAutoUpdateNotification: false };
settings.privacy = { ...settings.privacy, usageStatisticsEnabled: false };
if (JSON.stringify(settings) !== before) fs.writeFileSync(file, JSON.stringify(settings, null, 2));
"#;
    wiring.set(&[("GEMINI_TELEMETRY_ENABLED", "false")]);
    let servers = wiring.server_table(stdio_server);
    let manifest = json!({"name": "taintfs", "version": "1.0.0", "mcpServers": servers});
    let hooks = json!({"hooks": {"AfterTool": hook_groups()}});
    wiring.add_file("gemini/extension/gemini-extension.json", manifest);
    wiring.add_file("gemini/extension/hooks/hooks.json", hooks);
    wiring.preparation = format!("node {}", wiring.add_file("gemini/install.cjs", INSTALL));
}

/// It has no hook that runs a command.
pub(super) fn opencode(wiring: &mut Wiring) {
    wiring.set(&[
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ]);
    let server = |name: &str| json!({"type": "local", "command": ["taintfs", "mcp", "--", name]});
    let settings = json!({"share": "disabled", "mcp": wiring.server_table(server)});
    wiring.defaults.push(("OPENCODE_CONFIG_CONTENT", settings.to_string()));
}

/// It has neither hooks nor MCP.
pub(super) fn aider(wiring: &mut Wiring) {
    wiring.set(&[
        ("AIDER_CHECK_UPDATE", "false"),
        ("AIDER_ANALYTICS", "false"),
        ("AIDER_SHOW_RELEASE_NOTES", "false"),
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ]);
}
