//! The headers and the query that a provider is sent, and the credential that the session presented.

use bytes::Bytes;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use http::{HeaderMap, Method, Request, Uri};

use super::allowance::Allowance;
use super::{fields, routes};
use crate::decide::monitor::gate::keys::{self, Presented};

/// These say what the client is and how it wants to be answered. A final `*` stands for anything.
const HEADERS: &[&str] = &[
    "accept",
    "if-none-match",
    "user-agent",
    "x-client-request-id",
    "x-stainless-*",
    // Anthropic and Claude Code
    "anthropic-dangerous-direct-browser-access",
    "anthropic-version",
    "anthropic-workspace-id",
    "x-app",
    "x-cc-*",
    "x-claude-1p-*",
    "x-claude-code-*",
    // OpenAI and Codex
    "openai-beta",
    "openai-organization",
    "openai-project",
    "originator",
    "session-id",
    "session_id",
    "thread-id",
    "version",
    "x-codex-*",
    "x-openai-account-routing-override",
    "x-openai-fedramp",
    "x-openai-internal-codex-*",
    "x-openai-memgen-request",
    "x-openai-subagent",
    // Gemini
    "x-goog-api-client",
];

const BETA: HeaderName = HeaderName::from_static("anthropic-beta");

pub(super) fn headers(given: &HeaderMap, allowance: Allowance) -> HeaderMap {
    let is_listed = |name: &HeaderName| {
        HEADERS.iter().any(|listed| match listed.strip_suffix('*') {
            Some(start) => name.as_str().starts_with(start),
            None => name == listed,
        })
    };
    let listed = given.iter().filter(|(name, _)| is_listed(name));
    let mut sent: HeaderMap = listed.map(|(name, value)| (name.clone(), value.clone())).collect();

    // Clients name betas that a request does not use, so one that is not allowed is only left out.
    let betas = given.get_all(BETA).iter().flat_map(HeaderValue::to_str);
    let betas = betas.flat_map(|list| list.split(',')).map(str::trim);
    let is_allowed =
        |beta: &&str| fields::feature_of_beta(beta).is_none_or(|it| allowance.allows(it));
    let betas = betas.filter(is_allowed).collect::<Vec<_>>().join(",");
    sent.extend(
        HeaderValue::try_from(betas).into_iter().filter(|it| !it.is_empty()).map(|it| (BETA, it)),
    );
    sent
}

fn parameters(uri: &Uri) -> impl Iterator<Item = (&str, &str)> {
    uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='))
}

/// The path, with those parameters that are known. Some servers also split a query at `;`.
pub(super) fn uri(request: &Request<Bytes>) -> Option<Uri> {
    let given = request.uri();
    let known =
        if request.method() == Method::GET { routes::GET_PARAMETERS } else { routes::PARAMETERS };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-%=".contains(c);
    let kept = parameters(given)
        .filter(|(name, value)| known.contains(name) && value.chars().all(is_plain));
    let mut uri = given.path().to_owned();
    for (index, (name, value)) in kept.enumerate() {
        uri.extend([if index == 0 { "?" } else { "&" }, name, "=", value]);
    }
    uri.parse().ok()
}

/// Of several credentials, a placeholder says most of what the session wants.
pub(super) fn presented(request: &Request<Bytes>) -> Option<Presented> {
    let in_headers =
        [keys::ANTHROPIC_HEADER, AUTHORIZATION, keys::GEMINI_HEADER, keys::AZURE_HEADER]
            .into_iter()
            .filter_map(|name| Some((request.headers().get(&name)?.to_str().ok()?, name)));
    let in_query = parameters(request.uri()).filter(|(name, _)| *name == "key");
    let all = in_headers.chain(in_query.map(|(_, value)| (value, keys::GEMINI_HEADER)));
    all.filter(|(value, _)| !value.is_empty())
        .map(|(value, header)| Presented { header, source: keys::source_in(value).map(Into::into) })
        .min_by_key(|presented| presented.source.is_none())
}
