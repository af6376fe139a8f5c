//! The files in which agents keep a login or a key, as data. Each field is named by a JSON pointer.

use super::providers::{ANTHROPIC, GEMINI, OPENAI, is_login_variable};

/// Claude Code's index grows to several megabytes.
pub const MAX_SIZE: u64 = 64 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct KeyFile {
    /// It starts with `~/`.
    pub place: &'static str,
    pub role: Role,
    /// A session that may read the file also gets its other fields.
    pub keeps_rest: bool,
    /// The fields that a session of any label gets.
    pub harmless: &'static [&'static str],
    pub keys: &'static [StoredKey],
    /// The names of lists in which keys are assigned.
    pub lists: &'static [&'static str],
    /// The directory in which the agent keeps older versions of it.
    pub backups: Option<&'static str>,
}

impl KeyFile {
    pub fn is_json(&self) -> bool {
        self.place.contains(".json")
    }

    /// Whether it has nothing that a placeholder could be made of.
    pub fn shows_nothing(&self) -> bool {
        self.keys.is_empty() && !self.keeps_rest
    }

    /// The names under which its text may have a key.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let fields = self.keys.iter().filter_map(|key| key.field.rsplit('/').next());
        fields.chain(self.lists.iter().copied())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It holds credentials and little else.
    Login,
    /// Settings, which only sometimes hold a key.
    Settings,
    /// The same, but the agent rewrites it all the time, so it always has a placeholder, and a
    /// session keeps its own version.
    Index,
}

/// One credential in such a file.
#[derive(Debug, PartialEq, Eq)]
pub struct StoredKey {
    /// What its placeholder says. It has a `-`, so it is no variable's name.
    pub name: &'static str,
    pub field: &'static str,
    /// The host that it is for.
    pub host: &'static str,
    /// A field that sends the agent to another host.
    pub base_url: Option<&'static str>,
    pub login: Option<Login>,
}

impl StoredKey {
    /// Whether it is a subscription's token.
    pub fn is_login(&self) -> bool {
        self.login.is_some() || is_login_variable(self.field)
    }
}

/// What a subscription's access token comes with.
#[derive(Debug, PartialEq, Eq)]
pub struct Login {
    pub refresh_token: &'static str,
    pub expiry: Expiry,
    /// The ChatGPT account, which each request names.
    pub account: Option<&'static str>,
    /// How the owner renews it.
    pub cure: &'static str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Expiry {
    /// A field has it, in milliseconds since 1970.
    Field(&'static str),
    /// The token is a JWT, whose claims the agent reads. It reads those of its ID token too, and renews
    /// both when the last renewal is old.
    InToken { id_token: &'static str, last_refresh: &'static str },
}

const CHATGPT: &str = "chatgpt.com";

const fn key(name: &'static str, field: &'static str, host: &'static str) -> StoredKey {
    StoredKey { name, field, host, base_url: None, login: None }
}

const fn in_claude_settings(name: &'static str, field: &'static str) -> StoredKey {
    StoredKey { base_url: Some("/env/ANTHROPIC_BASE_URL"), ..key(name, field, ANTHROPIC.hosts[0]) }
}

const fn in_gemini_dotenv(name: &'static str, field: &'static str) -> StoredKey {
    StoredKey { base_url: Some("/GOOGLE_GEMINI_BASE_URL"), ..key(name, field, GEMINI.hosts[0]) }
}

const RENEW_OPENCODE: &str = "send one message with `opencode` outside taintfs";

const LOGIN: KeyFile = KeyFile {
    place: "",
    role: Role::Login,
    keeps_rest: false,
    harmless: &[],
    keys: &[],
    lists: &[],
    backups: None,
};
const SETTINGS: KeyFile = KeyFile { role: Role::Settings, keeps_rest: true, ..LOGIN };

const CLAUDE_INDEX: KeyFile = KeyFile {
    place: "~/.claude.json",
    role: Role::Index,
    // Without this it asks for a login, even if it has one.
    harmless: &["/hasCompletedOnboarding", "/theme"],
    keys: &[key("claude-console", "/primaryApiKey", ANTHROPIC.hosts[0])],
    backups: Some("~/.claude/backups"),
    ..SETTINGS
};

pub const ALL: &[KeyFile] = &[
    KeyFile {
        place: "~/.claude/.credentials.json",
        harmless: &[
            "/claudeAiOauth/scopes",
            "/claudeAiOauth/subscriptionType",
            "/claudeAiOauth/rateLimitTier",
        ],
        keys: &[StoredKey {
            login: Some(Login {
                refresh_token: "/claudeAiOauth/refreshToken",
                expiry: Expiry::Field("/claudeAiOauth/expiresAt"),
                account: None,
                cure: "start `claude` once outside taintfs. For a token that lasts a year, run \
                       `claude setup-token` there and export it as CLAUDE_CODE_OAUTH_TOKEN",
            }),
            ..key("claude-login", "/claudeAiOauth/accessToken", ANTHROPIC.hosts[0])
        }],
        ..LOGIN
    },
    CLAUDE_INDEX,
    // Its place when `CLAUDE_CONFIG_DIR` is set
    KeyFile {
        place: "~/.claude/.claude.json",
        keys: &[key("claude-console-moved", "/primaryApiKey", ANTHROPIC.hosts[0])],
        ..CLAUDE_INDEX
    },
    KeyFile {
        place: "~/.claude/settings.json",
        keys: &[
            in_claude_settings("claude-settings-key", "/env/ANTHROPIC_API_KEY"),
            in_claude_settings("claude-settings-token", "/env/ANTHROPIC_AUTH_TOKEN"),
            in_claude_settings("claude-settings-oauth", "/env/CLAUDE_CODE_OAUTH_TOKEN"),
        ],
        ..SETTINGS
    },
    KeyFile {
        place: "~/.codex/auth.json",
        harmless: &["/auth_mode", "/tokens/account_id"],
        keys: &[
            key("codex-key", "/OPENAI_API_KEY", OPENAI.hosts[0]),
            StoredKey {
                login: Some(Login {
                    refresh_token: "/tokens/refresh_token",
                    expiry: Expiry::InToken {
                        id_token: "/tokens/id_token",
                        last_refresh: "/last_refresh",
                    },
                    account: Some("/tokens/account_id"),
                    cure: "start `codex` once outside taintfs, or run `codex login` there",
                }),
                ..key("codex-login", "/tokens/access_token", CHATGPT)
            },
        ],
        ..LOGIN
    },
    KeyFile {
        place: "~/.codex/config.toml",
        // These fields are in the table of each provider.
        keys: &[StoredKey {
            base_url: Some("/base_url"),
            ..key("codex-provider", "/experimental_bearer_token", OPENAI.hosts[0])
        }],
        ..SETTINGS
    },
    KeyFile {
        place: "~/.gemini/oauth_creds.json",
        harmless: &["/scope", "/token_type"],
        keys: &[StoredKey {
            login: Some(Login {
                refresh_token: "/refresh_token",
                expiry: Expiry::Field("/expiry_date"),
                account: None,
                cure: "start `gemini` once outside taintfs. Its logins last an hour, so for longer \
                       work export a GEMINI_API_KEY",
            }),
            ..key("gemini-login", "/access_token", GEMINI.hosts[1])
        }],
        ..LOGIN
    },
    KeyFile {
        place: "~/.local/share/opencode/auth.json",
        harmless: &[
            "/anthropic/type",
            "/openai/type",
            "/openai/accountId",
            "/google/type",
            "/openrouter/type",
            "/deepseek/type",
            "/groq/type",
            "/mistral/type",
            "/xai/type",
        ],
        keys: &[
            key("opencode-anthropic", "/anthropic/key", ANTHROPIC.hosts[0]),
            key("opencode-openai", "/openai/key", OPENAI.hosts[0]),
            key("opencode-google", "/google/key", GEMINI.hosts[0]),
            key("opencode-openrouter", "/openrouter/key", "openrouter.ai"),
            key("opencode-deepseek", "/deepseek/key", "api.deepseek.com"),
            key("opencode-groq", "/groq/key", "api.groq.com"),
            key("opencode-mistral", "/mistral/key", "api.mistral.ai"),
            key("opencode-xai", "/xai/key", "api.x.ai"),
            StoredKey {
                login: Some(Login {
                    refresh_token: "/anthropic/refresh",
                    expiry: Expiry::Field("/anthropic/expires"),
                    account: None,
                    cure: RENEW_OPENCODE,
                }),
                ..key("opencode-claude", "/anthropic/access", ANTHROPIC.hosts[0])
            },
            StoredKey {
                login: Some(Login {
                    refresh_token: "/openai/refresh",
                    expiry: Expiry::Field("/openai/expires"),
                    account: Some("/openai/accountId"),
                    cure: RENEW_OPENCODE,
                }),
                ..key("opencode-chatgpt", "/openai/access", CHATGPT)
            },
        ],
        ..LOGIN
    },
    KeyFile {
        place: "~/.gemini/.env",
        keeps_rest: false,
        harmless: &["/GEMINI_MODEL"],
        keys: &[
            in_gemini_dotenv("gemini-key", "/GEMINI_API_KEY"),
            in_gemini_dotenv("gemini-google-key", "/GOOGLE_API_KEY"),
        ],
        ..SETTINGS
    },
    KeyFile {
        place: "~/.aider/oauth-keys.env",
        keeps_rest: false,
        keys: &[key("aider-openrouter", "/OPENROUTER_API_KEY", "openrouter.ai")],
        ..SETTINGS
    },
    KeyFile {
        place: "~/.aider.conf.yml",
        keys: &[
            key("aider-anthropic", "/anthropic-api-key", ANTHROPIC.hosts[0]),
            StoredKey {
                base_url: Some("/openai-api-base"),
                ..key("aider-openai", "/openai-api-key", OPENAI.hosts[0])
            },
            StoredKey {
                base_url: Some("/set-env/ANTHROPIC_API_BASE"),
                ..key("aider-env-anthropic", "/set-env/ANTHROPIC_API_KEY", ANTHROPIC.hosts[0])
            },
            StoredKey {
                base_url: Some("/openai-api-base"),
                ..key("aider-env-openai", "/set-env/OPENAI_API_KEY", OPENAI.hosts[0])
            },
            key("aider-env-gemini", "/set-env/GEMINI_API_KEY", GEMINI.hosts[0]),
            key("aider-env-openrouter", "/set-env/OPENROUTER_API_KEY", "openrouter.ai"),
            key("aider-env-deepseek", "/set-env/DEEPSEEK_API_KEY", "api.deepseek.com"),
            key("aider-env-groq", "/set-env/GROQ_API_KEY", "api.groq.com"),
            key("aider-env-mistral", "/set-env/MISTRAL_API_KEY", "api.mistral.ai"),
            key("aider-env-xai", "/set-env/XAI_API_KEY", "api.x.ai"),
        ],
        lists: &["api-key", "set-env"],
        ..SETTINGS
    },
    // The gate takes no key from these, but they may have secrets for MCP servers and other providers.
    KeyFile { place: "~/.claude/settings.local.json", ..SETTINGS },
    KeyFile { place: "~/.gemini/settings.json", ..SETTINGS },
    KeyFile { place: "~/.config/opencode/config.json", ..SETTINGS },
    KeyFile { place: "~/.config/opencode/opencode.json", ..SETTINGS },
    KeyFile { place: "~/.config/opencode/opencode.jsonc", ..SETTINGS },
    KeyFile { place: "~/.cursor/mcp.json", ..SETTINGS },
    // Logins to MCP servers and other agents, and a stand-in for a keyring. A run is shown nothing of them.
    KeyFile { place: "~/.codex/.credentials.json", ..LOGIN },
    KeyFile { place: "~/.gemini/a2a-oauth-tokens.json", ..LOGIN },
    KeyFile { place: "~/.gemini/gemini-credentials.json", ..LOGIN },
    KeyFile { place: "~/.gemini/mcp-oauth-tokens.json", ..LOGIN },
    KeyFile { place: "~/.local/share/opencode/mcp-auth.json", ..LOGIN },
];

/// The credential that a placeholder of this name stands for.
pub fn named(name: &str) -> Option<(&'static KeyFile, &'static StoredKey)> {
    ALL.iter().find_map(|file| Some((file, file.keys.iter().find(|key| key.name == name)?)))
}
