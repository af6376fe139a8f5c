//! The coding agents that taintfs knows, as data.
//!
//! An agent adds new kinds of per-project data with most releases. So a project sees nothing in an
//! agent's directory but what is listed here as its program or its settings.

mod dotenv;
mod wiring;

use std::ffi::OsStr;
use std::path::Path;

pub use dotenv::assigned_value;
pub use wiring::Wiring;

use crate::decide::policy::providers::{self, ANTHROPIC, GEMINI, OPENAI, Provider};

/// One agent. A place starts with `~/`.
pub struct Agent {
    pub name: &'static str,
    pub command: &'static str,
    /// Where its installer puts it.
    pub programs: &'static [&'static str],
    /// Each directory that holds conversations, and the entries in it that are settings or the login.
    /// The first exists once the agent has been used.
    pub state: &'static [(&'static str, &'static [&'static str])],
    /// Files of settings that also have an entry for each project.
    pub indexes: &'static [&'static str],
    /// The providers that it can use. With none, taintfs does not know where it sends.
    pub providers: &'static [Provider],
    /// The hosts that `init` lists for it.
    pub hosts: &'static [&'static str],
    /// Files of settings that can give it another provider's URL.
    pub provider_settings: &'static [&'static str],
    /// Variables that send it to a cloud whose host they do not name.
    pub cloud_variables: &'static [&'static str],
    /// Files of variables from which it takes its key. The first that has a variable wins.
    pub key_files: &'static [&'static str],
    /// The name of its login, if it hides the gate's message that this has expired.
    pub silent_login: Option<&'static str>,
    /// Adds its hook and the MCP servers, and turns off its connectors, updater and telemetry.
    pub wire: fn(&mut Wiring),
}

const UNKNOWN: Agent = Agent {
    name: "",
    command: "",
    programs: &[],
    state: &[],
    indexes: &[],
    providers: &[],
    hosts: &[],
    provider_settings: &[],
    cloud_variables: &[],
    key_files: &[],
    silent_login: None,
    wire: |_| {},
};

pub const AGENTS: &[Agent] = &[
    Agent {
        name: "Claude Code",
        command: "claude",
        programs: &["~/.local/share/claude", "~/.claude/local"],
        state: &[
            (
                "~/.claude",
                &[
                    ".credentials.json",
                    "CLAUDE.md",
                    "settings.json",
                    "settings.local.json",
                    "keybindings.json",
                    "statusline.sh",
                    "statusline-command.sh",
                    "agents",
                    "commands",
                    "hooks",
                    "output-styles",
                    "plugins",
                    "rules",
                    "scripts",
                    "skills",
                ],
            ),
            ("~/.cache/claude-cli-nodejs", &[]),
        ],
        // The second is its place when `CLAUDE_CONFIG_DIR` is set.
        indexes: &["~/.claude.json", "~/.claude/.claude.json"],
        providers: &[ANTHROPIC],
        hosts: ANTHROPIC.hosts,
        provider_settings: &["~/.claude/settings.json"],
        cloud_variables: &[
            "CLAUDE_CODE_USE_BEDROCK",
            "CLAUDE_CODE_USE_VERTEX",
            "CLAUDE_CODE_USE_FOUNDRY",
        ],
        wire: wiring::claude,
        ..UNKNOWN
    },
    Agent {
        name: "Codex",
        command: "codex",
        programs: &["~/.codex/packages"],
        state: &[(
            "~/.codex",
            &[
                "auth.json",
                "config.toml",
                "hooks.json",
                "AGENTS.md",
                "AGENTS.override.md",
                "prompts",
                "rules",
                "skills",
            ],
        )],
        indexes: &["~/.codex/config.toml"],
        providers: &[OPENAI],
        hosts: OPENAI.hosts,
        provider_settings: &["~/.codex/config.toml"],
        silent_login: Some("codex-login"),
        wire: wiring::codex,
        ..UNKNOWN
    },
    Agent {
        name: "Gemini CLI",
        command: "gemini",
        state: &[(
            "~/.gemini",
            &[
                "oauth_creds.json",
                "google_accounts.json",
                "settings.json",
                "GEMINI.md",
                "commands",
                "extensions",
                "skills",
            ],
        )],
        providers: &[GEMINI],
        hosts: GEMINI.hosts,
        cloud_variables: &["GOOGLE_GENAI_USE_VERTEXAI"],
        key_files: &["~/.gemini/.env", "~/.env"],
        wire: wiring::gemini,
        ..UNKNOWN
    },
    Agent {
        name: "opencode",
        command: "opencode",
        programs: &["~/.opencode/bin", "~/.local/share/opencode/bin"],
        state: &[("~/.local/share/opencode", &["auth.json"]), ("~/.local/state/opencode", &[])],
        providers: providers::ALL,
        hosts: &[ANTHROPIC.hosts[0], OPENAI.hosts[0]],
        provider_settings: &[
            "~/.config/opencode/opencode.json",
            "~/.config/opencode/opencode.jsonc",
        ],
        wire: wiring::opencode,
        ..UNKNOWN
    },
    Agent {
        name: "aider",
        command: "aider",
        // It keeps its conversations in the project.
        state: &[("~/.aider", &["caches", "installs.json"])],
        providers: providers::ALL,
        hosts: &[ANTHROPIC.hosts[0], OPENAI.hosts[0]],
        provider_settings: &["~/.aider.conf.yml"],
        key_files: &["~/.env", "~/.aider/oauth-keys.env"],
        wire: wiring::aider,
        ..UNKNOWN
    },
    Agent {
        name: "Cursor's CLI",
        command: "cursor-agent",
        programs: &["~/.local/share/cursor-agent"],
        state: &[
            ("~/.cursor", &["cli-config.json", "mcp.json", "commands", "rules"]),
            ("~/.config/cursor", &["auth.json", "cli-config.json"]),
        ],
        ..UNKNOWN
    },
];

/// The agent that a command starts, by its name or its path.
pub fn started_by(program: &OsStr) -> Option<&'static Agent> {
    let name = Path::new(program).file_name()?;
    AGENTS.iter().find(|agent| name == agent.command)
}
