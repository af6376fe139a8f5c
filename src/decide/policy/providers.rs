//! The model providers that taintfs knows.

use super::kind::Api;

/// One provider's hosts, and the variables that hold a key for it.
pub struct Provider {
    /// Its API, and then where its agent logs in.
    pub hosts: &'static [&'static str],
    pub keys: &'static [&'static str],
    /// The variables that send its clients to another server, such as a gateway.
    pub base_urls: &'static [&'static str],
}

pub const ANTHROPIC: Provider = Provider {
    hosts: &["api.anthropic.com", "console.anthropic.com", "platform.claude.com"],
    keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    base_urls: &["ANTHROPIC_BASE_URL"],
};

pub const OPENAI: Provider = Provider {
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    base_urls: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
};

pub const GEMINI: Provider = Provider {
    hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
    ],
    keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    base_urls: &["GOOGLE_GEMINI_BASE_URL"],
};

pub const ALL: &[Provider] = &[
    ANTHROPIC,
    OPENAI,
    GEMINI,
    Provider { hosts: &["openrouter.ai"], keys: &["OPENROUTER_API_KEY"], base_urls: &[] },
    Provider { hosts: &["api.deepseek.com"], keys: &["DEEPSEEK_API_KEY"], base_urls: &[] },
    Provider { hosts: &["api.groq.com"], keys: &["GROQ_API_KEY"], base_urls: &[] },
    Provider { hosts: &["api.mistral.ai"], keys: &["MISTRAL_API_KEY"], base_urls: &[] },
    Provider { hosts: &["api.x.ai"], keys: &["XAI_API_KEY"], base_urls: &[] },
];

/// The provider whose key a variable of this name holds.
pub fn of_key(name: &std::ffi::OsStr) -> Option<&'static Provider> {
    ALL.iter().find(|provider| provider.keys.iter().any(|key| name == *key))
}

/// The API that a host of this name serves.
pub fn api_of(host: &str) -> Option<Api> {
    let known = [(ANTHROPIC, Api::Anthropic), (OPENAI, Api::OpenAi), (GEMINI, Api::Gemini)];
    known.into_iter().find(|(provider, _)| provider.hosts.contains(&host)).map(|(_, api)| api)
}
