//! What the fields and tools in a request to a model mean, as data.
//!
//! A field is known by its name at any depth, so one that an API later accepts in a new place is still
//! judged. Gateways translate between the APIs, so what is refused in one is refused in all. Names here
//! are in lower case, without `_` and `-`, which covers both of Gemini's spellings.

use crate::decide::monitor::gate::Target;
use crate::decide::policy::Feature::{CodeExecution, Files, Mcp, WebFetch, WebSearch};
use crate::decide::policy::{Api, Feature};

/// What a value is, to the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// Nothing special. Its own fields are judged.
    Structure,
    /// The user's own, such as a tool's input or a JSON schema. The provider acts on nothing in it.
    Data,
    /// Blocks of a message.
    Content,
    /// OpenAI's items, which it stores, and each of which may only name a stored one.
    Items,
    /// A container, or the name of a stored one.
    Container,
    /// The user's own labels, among which a gateway looks for settings.
    Metadata,
    /// A value inside those.
    Label,
    /// More fields, which a gateway also takes as JSON in a string.
    Extra,
    /// An object whose names are the user's, and whose values are structure.
    Variables,
    /// Definitions of tools.
    Tool,
    /// Where a tool runs.
    Environment,
    /// An address that the provider contacts, unless it is a `data:` URL.
    Link,
    /// The same, or the address of a stored file.
    FileLink,
    /// Base64, in place of which some providers take an address.
    Inline,
    Model,
    /// A text, or an object that names a prompt which the provider stores.
    Prompt,
    Project,
    /// Anything but `null` turns the feature on.
    Needs(Feature<'static>),
    /// Anything but `null` and `[]` does.
    ListNeeds(Feature<'static>),
    /// It has the request or its answer delivered to someone else.
    Delivery,
}

pub(super) fn meaning(api: Api, name: &str) -> Meaning {
    use Api::{Anthropic, Gemini, OpenAi};
    match (api, name) {
        (_, "text" | "description" | "schema" | "signature" | "encryptedcontent") => Meaning::Data,
        (
            Anthropic,
            "input" | "inputschema" | "inputexamples" | "citations" | "data" | "tabs"
            | "statechanges",
        )
        | (
            OpenAi,
            "parameters" | "outputschema" | "arguments" | "clientmetadata"
            | "logitbias" | "annotations" | "action" | "instructions",
        )
        | (
            Gemini,
            "args" | "partialargs" | "response" | "parameters" | "parametersjsonschema"
            | "responseschema" | "responsejsonschema" | "partmetadata" | "labels" | "data",
        ) => Meaning::Data,

        // What Claude Code and Codex say of their own state, such as where a tool came from
        (Anthropic, "classifiercontext" | "ownershipmetadata")
        | (OpenAi, "internalchatmessagemetadatapassthrough") => Meaning::Data,

        (Anthropic, "content") => Meaning::Content,
        (OpenAi, "input") => Meaning::Items,
        (_, "container") => Meaning::Container,
        (_, "metadata") => Meaning::Metadata,
        (_, "extrabody") => Meaning::Extra,
        (_, "fileuri") => Meaning::FileLink,
        (_, "variables") => Meaning::Variables,
        (_, "tools") | (Anthropic, "definition") => Meaning::Tool,
        (OpenAi, "environment") => Meaning::Environment,
        (_, "filedata") | (OpenAi, "data") => Meaning::Inline,
        (OpenAi, "prompt") => Meaning::Prompt,
        (_, "model" | "models" | "fallbacks") => Meaning::Model,
        (Gemini, "project" | "cloudaicompanionproject" | "duetproject") => Meaning::Project,

        (_, "mcpservers") => Meaning::ListNeeds(Mcp),
        (_, "serverurl" | "connectorid" | "tunnelid") => Meaning::Needs(Mcp),
        (_, "urlcontext") => Meaning::Needs(WebFetch),
        (
            _,
            "websearchoptions" | "googlesearch" | "googlesearchretrieval" | "googlemaps"
            | "enterprisewebsearch" | "exaaisearch" | "parallelaisearch"
            // xAI and Groq
            | "searchparameters" | "searchsettings" | "compoundcustom"
            // OpenRouter, where a preset can hold plugins
            | "preset",
        ) => Meaning::Needs(WebSearch),
        (_, "plugins") => Meaning::ListNeeds(WebSearch),
        (_, "fileid" | "filesearch" | "cachedcontent" | "containerid" | "skillid" | "promptid"
            | "conversation" | "conversationid" | "previousresponseid" | "previousinteractionid") => Meaning::Needs(Files),
        (_, "fileids" | "vectorstoreids") => Meaning::ListNeeds(Files),
        (_, "codeexecution") => Meaning::Needs(CodeExecution),
        (_, "retrieval" | "modelarmorconfig" | "generationoutputconfig" | "gcsuri" | "apibase") => {
            Meaning::Delivery
        }
        _ if name.starts_with("webhook") || name.starts_with("callback") => Meaning::Delivery,
        _ if LINK_ENDINGS.iter().any(|ending| name.ends_with(ending)) => Meaning::Link,
        _ => Meaning::Structure,
    }
}

const LINK_ENDINGS: [&str; 5] = ["url", "urls", "uri", "uris", "endpoint"];

/// Whether a gateway such as LiteLLM could take a field of this name for a credential, another server
/// or a place to log to.
pub(super) fn is_gateway_setting(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 9] = [
        "authorization", "clientid", "customllmprovider", "ddsite", "modellist", "organization",
        "userconfig", "usessl", "sslverify",
    ];
    #[rustfmt::skip]
    const STARTS: [&str; 26] = [
        "arize", "aws", "azure", "bedrock", "braintrust", "callback", "databricks", "ddagent",
        "gcs", "helicone", "humanloop", "langfuse", "langsmith", "litellm", "lunary", "newrelic",
        "opik", "posthog", "s3", "sagemaker", "signoz", "userapikey", "vertex", "wandb", "watsonx",
        "weave",
    ];
    #[rustfmt::skip]
    const ENDINGS: [&str; 27] = [
        "accesskey", "accesstoken", "apibase", "apikey", "apitoken", "apiurl", "authtoken",
        "baseurl", "bearertoken", "callback", "callbacks", "credential", "credentials",
        "deploymenturl", "endpoint", "endpointurl", "header", "headers", "host", "password",
        "privatekey", "publickey", "secret", "secretkey", "tenantid", "webhookurl", "workspaceid",
    ];
    let (first, last) = (name.bytes().next(), name.bytes().last());
    // Nearly every name in a conversation is one of these.
    !matches!(name, "type" | "text" | "role" | "content" | "id" | "name" | "input" | "output")
        && (NAMES.contains(&name)
            || STARTS.iter().any(|it| it.bytes().next() == first && name.starts_with(it))
            || ENDINGS.iter().any(|it| it.bytes().last() == last && name.ends_with(it)))
}

/// Whether Gemini would read this from Google's storage, with the owner's credential.
pub(super) fn is_stored_file(uri: &str) -> bool {
    let target = Target::of_url(uri).filter(|_| uri.starts_with("http"));
    target.is_none_or(|target| target.host().ends_with("googleapis.com"))
}

/// The blocks in which Anthropic repeats a page that it has already found. Their `url` is only a label.
pub(super) const RESULT_BLOCKS: [&str; 2] = ["web_search_result", "web_fetch_result"];

/// The fields of a Gemini tool that the client carries out.
pub(super) const GEMINI_CLIENT_TOOLS: [&str; 2] = ["functiondeclarations", "computeruse"];

/// The types of tools that the client carries out, or that stay inside the provider.
const HARMLESS_TYPES: &[&str] = &[
    "advisor",
    "apply_patch",
    "bash",
    "browser_toolset",
    "computer",
    "computer_toolset",
    "computer_use_preview",
    "custom",
    "function",
    "image_generation",
    "local",
    "local_shell",
    "memory",
    "namespace",
    "programmatic_tool_calling",
    "shell",
    "text_editor",
    "tool_reference",
    "tool_search",
    "tool_search_tool_bm25",
    "tool_search_tool_regex",
    "wait",
];

/// The type that gives a container a network, for as long as the container lasts.
pub(super) const NETWORK_POLICY: &str = "allowlist";

/// The feature that an object of this `type` turns on.
pub(super) fn feature_of_type(written: &str) -> Option<Feature<'static>> {
    Some(match undated(written) {
        "web_search" | "web_search_preview" | "x_search" | "browser_search" => WebSearch,
        "web_fetch" | NETWORK_POLICY => WebFetch,
        "mcp" | "mcp_toolset" => Mcp,
        "file_search" | "item_reference" => Files,
        "code_execution" | "code_interpreter" | "container_auto" | "container_reference" => {
            CodeExecution
        }
        _ => return None,
    })
}

pub(super) fn is_harmless_type(written: &str) -> bool {
    HARMLESS_TYPES.contains(&undated(written))
}

/// A type without its version, such as `_20250305` or `_2025_03_11`.
fn undated(written: &str) -> &str {
    let is_date = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    written.split_once("_20").filter(|(_, rest)| is_date(rest)).map_or(written, |(name, _)| name)
}

/// Whether a model of this name searches the web with no tool in the request.
pub(super) fn searches_by_itself(model: &str) -> bool {
    const MARKS: [&str; 8] = [
        "-search",
        "deep-research",
        ":online",
        "@preset",
        "compound",
        "sonar",
        "perplexity",
        "openrouter/",
    ];
    let model = model.to_ascii_lowercase();
    !model.is_ascii() || MARKS.iter().any(|mark| model.contains(mark))
}

/// The feature that a word of the `anthropic-beta` header belongs to.
pub(super) fn feature_of_beta(beta: &str) -> Option<Feature<'static>> {
    const MARKS: [(&str, Feature); 7] = [
        ("mcp", Mcp),
        ("connector", Mcp),
        ("web-fetch", WebFetch),
        ("web-search", WebSearch),
        ("files-api", Files),
        ("skills", CodeExecution),
        ("code-execution", CodeExecution),
    ];
    let beta = beta.to_ascii_lowercase();
    MARKS.into_iter().find(|(mark, _)| beta.contains(mark)).map(|(_, feature)| feature)
}
