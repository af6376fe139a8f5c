//! The model providers that taintfs knows.

use super::kind::Api;

/// One provider's hosts, and the variables that hold a key for it.
pub struct Provider {
    pub api: Api,
    /// Its API, and then where its agent logs in.
    pub hosts: &'static [&'static str],
    pub keys: &'static [&'static str],
    /// The variables that send its clients to another server, such as a gateway.
    pub base_urls: &'static [&'static str],
}

impl Provider {
    /// The host that its keys are for.
    pub fn api_host(&self) -> &'static str {
        self.hosts.first().copied().unwrap_or_default()
    }
}

pub const ANTHROPIC: Provider = Provider {
    api: Api::Anthropic,
    hosts: &["api.anthropic.com", "console.anthropic.com", "platform.claude.com"],
    keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    base_urls: &["ANTHROPIC_BASE_URL"],
};

pub const OPENAI: Provider = Provider {
    api: Api::OpenAi,
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    base_urls: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
};

pub const GEMINI: Provider = Provider {
    api: Api::Gemini,
    hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
    ],
    keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    base_urls: &["GOOGLE_GEMINI_BASE_URL"],
};

const fn like_openai(hosts: &'static [&'static str], keys: &'static [&'static str]) -> Provider {
    Provider { api: Api::OpenAi, hosts, keys, base_urls: &[] }
}

pub const ALL: &[Provider] = &[
    ANTHROPIC,
    OPENAI,
    GEMINI,
    like_openai(&["openrouter.ai"], &["OPENROUTER_API_KEY"]),
    like_openai(&["api.deepseek.com"], &["DEEPSEEK_API_KEY"]),
    like_openai(&["api.groq.com"], &["GROQ_API_KEY"]),
    like_openai(&["api.mistral.ai"], &["MISTRAL_API_KEY"]),
    like_openai(&["api.x.ai"], &["XAI_API_KEY"]),
];

/// The provider whose key a variable of this name holds.
pub fn of_key(name: &std::ffi::OsStr) -> Option<&'static Provider> {
    ALL.iter().find(|provider| provider.keys.iter().any(|key| name == *key))
}

/// Whether a key variable of this name holds a subscription's token.
pub fn is_login_variable(name: &str) -> bool {
    name.ends_with("_OAUTH_TOKEN")
}

/// The provider that a host of this name belongs to.
pub fn of_host(host: &str) -> Option<&'static Provider> {
    ALL.iter().find(|provider| provider.hosts.contains(&host))
}

/// The API that a host of this name serves.
pub fn api_of(host: &str) -> Option<Api> {
    of_host(host).map(|provider| provider.api)
}
