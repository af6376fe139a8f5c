//! The methods and paths of each provider, as data. Any other is refused.

use http::StatusCode;

use crate::decide::policy::Api::{self, Anthropic, Gemini, OpenAi};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// The body is JSON of this API, and is judged.
    Json(Api),
    /// It is sent with no body.
    Read,
    /// It stores a file in the owner's account.
    Upload,
    /// It reads or deletes stored files, which other sessions may have filled at any level.
    Stored,
    /// It would make, renew or end a login.
    Login,
    /// Claude Code asks whether it may fetch from a domain, before it asks the gate.
    DomainCheck,
    /// Agents do this unasked, and work without it. The gate answers, so it is no refusal to report.
    Local(StatusCode, &'static str),
}

const ACCEPTED: Route = Route::Local(StatusCode::OK, "{}");
const ABSENT: Route = Route::Local(StatusCode::NOT_FOUND, "{}");

/// `METHOD PATH`, where `*` is one name and a final `**` is anything.
type Table = &'static [(&'static str, Route)];

/// Other providers serve these too.
const MESSAGES: Table = &[
    ("POST /v1/messages", Route::Json(Anthropic)),
    ("POST /v1/messages/count_tokens", Route::Json(Anthropic)),
];

const MODELS_AND_FILES: Table = &[
    ("GET /v1/models", Route::Read),
    ("GET /v1/models/*", Route::Read),
    ("POST /v1/files", Route::Upload),
    ("GET /v1/files", Route::Stored),
    ("GET /v1/files/*", Route::Stored),
    ("GET /v1/files/*/content", Route::Stored),
    ("DELETE /v1/files/*", Route::Stored),
];

const CLAUDE_CODE: Table = &[
    // The account's plan, and what its organisation requires
    ("GET /api/oauth/profile", Route::Read),
    ("GET /api/oauth/usage", Route::Read),
    ("GET /api/claude_cli_profile", Route::Read),
    ("GET /api/claude_cli/bootstrap", Route::Read),
    ("GET /api/claude_code/policy_limits", Route::Read),
    ("GET /api/claude_code/settings", Route::Read),
    ("GET /api/claude_code_penguin_mode", Route::Read),
    ("GET /api/web/domain_info", Route::DomainCheck),
    ("GET /api/hello", ACCEPTED),
    ("HEAD /api/hello", ACCEPTED),
    ("GET /v1/oauth/hello", ACCEPTED),
    ("HEAD /", ACCEPTED),
    ("POST /api/event_logging/**", ACCEPTED),
    ("POST /api/claude_code/metrics", ACCEPTED),
    ("POST /api/eval/*", ABSENT),
    ("GET /v1/mcp_servers", ABSENT),
    ("GET /mcp-registry/**", ABSENT),
    ("GET /api/**", ABSENT),
    ("POST /v1/oauth/**", Route::Login),
    ("POST /api/oauth/claude_cli/**", Route::Login),
];

const OPENAI: Table = &[
    ("POST /v1/responses", Route::Json(OpenAi)),
    ("POST /v1/responses/compact", Route::Json(OpenAi)),
    ("POST /v1/responses/input_tokens", Route::Json(OpenAi)),
    ("POST /v1/chat/completions", Route::Json(OpenAi)),
    ("POST /v1/completions", Route::Json(OpenAi)),
    ("POST /v1/embeddings", Route::Json(OpenAi)),
    ("POST /v1/moderations", Route::Json(OpenAi)),
    ("POST /v1/images/generations", Route::Json(OpenAi)),
    // DeepSeek and Mistral
    ("POST /responses", Route::Json(OpenAi)),
    ("POST /chat/completions", Route::Json(OpenAi)),
    ("POST /beta/chat/completions", Route::Json(OpenAi)),
    ("POST /beta/completions", Route::Json(OpenAi)),
    ("POST /v1/fim/completions", Route::Json(OpenAi)),
    ("GET /models", Route::Read),
];

const CODEX: Table = &[
    ("POST /backend-api/codex/responses", Route::Json(OpenAi)),
    ("POST /backend-api/codex/responses/compact", Route::Json(OpenAi)),
    ("POST /backend-api/codex/images/generations", Route::Json(OpenAi)),
    ("GET /backend-api/codex/models", Route::Read),
    // The account's plan, and what its organisation requires
    ("GET /backend-api/wham/accounts/check", Route::Read),
    ("GET /backend-api/wham/config/bundle", Route::Read),
    ("GET /backend-api/wham/config/requirements", Route::Read),
    ("GET /backend-api/wham/usage", Route::Read),
    ("POST /backend-api/codex/analytics-events/events", ACCEPTED),
    ("POST /backend-api/wham/statsig/bootstrap", ABSENT),
    ("POST /backend-api/ps/mcp", ABSENT),
    ("GET /backend-api/**", ABSENT),
    ("POST /oauth/*", Route::Login),
    ("POST /api/accounts/**", Route::Login),
];

const GEMINI: Table = &[
    ("POST /v1/models/*:generateContent", Route::Json(Gemini)),
    ("POST /v1/models/*:streamGenerateContent", Route::Json(Gemini)),
    ("POST /v1/models/*:countTokens", Route::Json(Gemini)),
    ("POST /v1/models/*:embedContent", Route::Json(Gemini)),
    ("POST /v1/models/*:batchEmbedContents", Route::Json(Gemini)),
    ("GET /v1/models", Route::Read),
    ("GET /v1/models/*", Route::Read),
    ("POST /v1/openai/chat/completions", Route::Json(OpenAi)),
    ("POST /v1/openai/embeddings", Route::Json(OpenAi)),
    ("GET /v1/openai/models", Route::Read),
];

const GEMINI_CLI: Table = &[
    ("POST /v1internal:generateContent", Route::Json(Gemini)),
    ("POST /v1internal:streamGenerateContent", Route::Json(Gemini)),
    ("POST /v1internal:countTokens", Route::Json(Gemini)),
    // The account's plan, and what its organisation requires
    ("POST /v1internal:loadCodeAssist", Route::Json(Gemini)),
    ("POST /v1internal:fetchAdminControls", Route::Json(Gemini)),
    ("POST /v1internal:retrieveUserQuota", Route::Json(Gemini)),
    ("GET /v1internal:getCodeAssistGlobalUserSetting", Route::Read),
    ("POST /v1internal:listExperiments", ACCEPTED),
    ("POST /v1internal:recordCodeAssistMetrics", ACCEPTED),
    // Gemini CLI asks for a new login unless Google knows its token, which is a placeholder.
    ("POST /tokeninfo", Route::Local(StatusCode::OK, r#"{"scope":"","expires_in":3600}"#)),
    ("POST /token", Route::Login),
    ("POST /revoke", Route::Login),
    ("POST /v1internal:onboardUser", Route::Login),
];

/// What providers and gateways put before an API's paths. No other prefix passes, since on a shared
/// gateway it would choose whose account logs the request.
const PREFIXES: [&str; 5] = ["", "/api", "/openai", "/anthropic", "/gemini"];

/// The query parameters that are sent with a body. Google and gateways read others as its fields.
pub(super) const PARAMETERS: &[&str] = &["alt", "beta"];

pub(super) const GET_PARAMETERS: &[&str] = &[
    "after",
    "after_id",
    "alt",
    "before_id",
    "beta",
    "client_version",
    "domain",
    "entrypoint",
    "limit",
    "model",
    "order",
    "page",
    "pageSize",
    "pageToken",
];

/// Gemini's is not this one, since there a `:` starts the name of a method.
const MODEL: &str = "/v1/models/*";

/// The route, and what its `*` stood for.
pub(super) fn find<'p>(api: Api, method: &str, path: &'p str) -> Option<(Route, &'p str)> {
    let tables: &[Table] = match api {
        Anthropic => &[MESSAGES, MODELS_AND_FILES, CLAUDE_CODE],
        OpenAi => &[OPENAI, MESSAGES, MODELS_AND_FILES, CODEX],
        Gemini => &[GEMINI, GEMINI_CLI],
    };
    let paths = PREFIXES.iter().filter_map(|prefix| path.strip_prefix(prefix));
    tables.iter().copied().flatten().find_map(|(pattern, route)| {
        let pattern = pattern.strip_prefix(method)?.strip_prefix(' ')?;
        let name = paths.clone().find_map(|path| match pattern.strip_prefix("/v1/") {
            Some(rest) if api == Gemini => {
                let versions = ["/v1/", "/v1beta/", "/v1alpha/"].into_iter();
                matches(rest, versions.filter_map(|version| path.strip_prefix(version)).next()?)
            }
            _ => matches(pattern, path),
        })?;
        Some((*route, name))
    })
}

/// No route that is sent on has `**`, so no server can read its path as leading elsewhere.
fn matches<'p>(pattern: &str, path: &'p str) -> Option<&'p str> {
    match pattern.split_once('*') {
        None => (pattern == path).then_some(""),
        Some((before, "*")) => path.strip_prefix(before),
        Some((before, after)) => {
            let name = path.strip_prefix(before)?.strip_suffix(after)?;
            let is_valid =
                if pattern == MODEL { is_model_name(name) } else { is_plain(name, "._-") };
            is_valid.then_some(name)
        }
    }
}

/// Such as `ft:gpt-4o:acme::1a` or `meta/llama3:8b`. Some SDKs escape the separators.
fn is_model_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("%3a", ":").replace("%2f", "/");
    name.split('/').all(|part| is_plain(part, "._-:@"))
}

fn is_plain(name: &str, marks: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
