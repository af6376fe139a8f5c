//! Where coding agents keep their files in the home directory.
//!
//! An agent adds new kinds of per-project data with most releases. So a project sees nothing in an
//! agent's directory but what is listed here as its program or its settings.

use crate::decide::policy::Purpose;

pub(super) const PROGRAMS: &[&str] = &[
    "~/.local/share/claude",
    "~/.claude/local",
    "~/.codex/packages",
    "~/.opencode/bin",
    "~/.local/share/opencode/bin",
    "~/.local/share/cursor-agent",
];

/// A directory, and the entries in it that are the owner's settings or login.
pub(super) const STATE: &[(&str, &[&str])] = &[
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
    (
        "~/.codex",
        &[
            "auth.json",
            "config.toml",
            "AGENTS.md",
            "AGENTS.override.md",
            "prompts",
            "rules",
            "skills",
        ],
    ),
    (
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
    ),
    ("~/.cursor", &["cli-config.json", "mcp.json", "commands", "rules"]),
    ("~/.local/share/opencode", &["auth.json"]),
    ("~/.local/state/opencode", &[]),
    ("~/.cache/claude-cli-nodejs", &[]),
    ("~/.config/cursor/chats", &[]),
];

/// Files that a project sees only in part.
pub(super) const FILTERED: &[(&str, Purpose)] = &[
    ("~/.claude.json", Purpose::AgentIndex),
    // Its place when `CLAUDE_CONFIG_DIR` is set
    ("~/.claude/.claude.json", Purpose::AgentIndex),
    ("~/.codex/config.toml", Purpose::AgentIndex),
];
