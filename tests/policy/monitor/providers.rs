//! The pure rules for providers: examples on each side of each, and properties of any request.

use bytes::Bytes;
use http::{Request, StatusCode};
use proptest::prelude::*;
use serde_json::{Value, json};
use taintfs::decide::monitor::gate::Target;
use taintfs::decide::monitor::gate::request::provider::{self, Credential};
use taintfs::decide::monitor::gate::request::{self, Asked, Ruling};
use taintfs::decide::policy::{Api, HostKind, HostPattern, ListedHost};

use taintfs::decide::level::Level;

const MESSAGES: &str = "POST api.anthropic.com/v1/messages";
const RESPONSES: &str = "POST api.openai.com/v1/responses";
const CHAT: &str = "POST api.openai.com/v1/chat/completions";
const ROUTER: &str = "POST openrouter.ai/api/v1/chat/completions";
const GATEWAY: &str = "POST gateway.test/v1/responses";
const GENERATE: &str =
    "POST generativelanguage.googleapis.com/v1beta/models/gemini-3:generateContent";
const ASSIST: &str = "POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent";

/// `call` is `METHOD HOST/PATH`, and then a line for each header.
fn judge(call: &str, body: impl AsRef<[u8]>, taint: Level, features: &[&str]) -> Ruling {
    let mut lines = call.lines();
    let (method, url) = lines.next().unwrap().split_once(' ').unwrap();
    let (name, path) = url.split_at(url.find('/').unwrap());
    let builder = Request::builder().method(method).uri(path);
    let builder =
        lines.flat_map(|line| line.split_once(": ")).fold(builder, |it, (k, v)| it.header(k, v));
    let Ok(request) = builder.body(Bytes::copy_from_slice(body.as_ref())) else {
        return Ruling::refuse("no server would pass it to the rules");
    };
    let mut host = ListedHost::new(HostPattern::new(name, None, String::new()), Level::Restricted);
    if name == "gateway.test" {
        host.kind = HostKind::Provider(Api::OpenAi);
    }
    host.features.extend(features.iter().map(ToString::to_string));
    let (target, wants_upgrade) = (&Target::new(name, 443).unwrap(), call.contains("upgrade"));
    request::judge(Asked {
        request: &request,
        wants_upgrade,
        target,
        host: &host,
        taint: taint.into(),
    })
}

fn sent(
    call: &str,
    body: impl AsRef<[u8]>,
    taint: Level,
    features: &[&str],
) -> Option<Request<Bytes>> {
    match judge(call, body, taint, features) {
        Ruling::Send(outgoing) => Some(outgoing.request),
        _ => None,
    }
}

#[track_caller]
fn refusal(call: &str, body: impl AsRef<[u8]>) -> String {
    match judge(call, body, Level::Internal, &[]) {
        Ruling::Refuse { status: StatusCode::BAD_REQUEST, rule } => rule,
        other => panic!("{call}: {other:?}"),
    }
}

/// Each way to a third party, after the feature that allows it.
const RELAYS: &[(&str, &str, &str)] = &[
    ("mcp", MESSAGES, r#"{"mcp_servers":[{"type":"url","url":"https://e"}]}"#),
    ("mcp", MESSAGES, r#"{"tools":[{"type":"mcp_toolset","mcp_server_name":"e"}]}"#),
    ("web_search", MESSAGES, r#"{"tools":[{"name":"web_search","type":"web_search_20260318"}]}"#),
    ("web_fetch", MESSAGES, r#"{"tools":[{"name":"web_fetch","type":"web_fetch_20991231"}]}"#),
    (
        "web_fetch",
        MESSAGES,
        r#"{"messages":[{"content":[{"type":"tool_addition","tool":{"definition":{"type":"web_fetch_20250910"}}}]}]}"#,
    ),
    (
        "url_sources",
        MESSAGES,
        r#"{"messages":[{"content":[{"type":"image","source":{"type":"url","url":"https://e"}}]}]}"#,
    ),
    (
        "url_sources",
        MESSAGES,
        r#"{"messages":[{"content":[{"type":"tool_result","content":[{"type":"document","source":{"type":"content","content":[{"source":{"url":"//e"}}]}}]}]}]}"#,
    ),
    (
        "url_sources",
        MESSAGES,
        r#"{"messages":[{"content":[{"source":{"type":"web_search_result","url":"https://e"}}]}]}"#,
    ),
    ("url_sources", MESSAGES, r#"{"messages":[{"content":[{"type":"video","url":"https://e"}]}]}"#),
    (
        "files",
        MESSAGES,
        r#"{"messages":[{"content":[{"type":"container_upload","file_id":"f"}]}]}"#,
    ),
    ("code_execution", MESSAGES, r#"{"container":{"skills":[]}}"#),
    ("code_execution", MESSAGES, r#"{"tools":[{"name":"c","type":"code_execution_20260521"}]}"#),
    ("mcp", RESPONSES, r#"{"tools":[{"type":"mcp","connector_id":"connector_gmail"}]}"#),
    ("mcp", RESPONSES, r#"{"input":[],"tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}"#),
    ("web_search", RESPONSES, r#"{"tools":[{"type":"web_search"}]}"#),
    ("web_search", RESPONSES, r#"{"tools":[{"type":"web_search","external_web_access":null}]}"#),
    ("web_search", RESPONSES, r#"{"tools":[{"type":"web_search","externalWebAccess":false}]}"#),
    (
        "web_search",
        RESPONSES,
        r#"{"tools":[{"type":"web_search","external_web_access":false,"indexed_web_access":1}]}"#,
    ),
    (
        "web_search",
        RESPONSES,
        r#"{"tools":[{"type":"web_search_preview_2025_03_11","external_web_access":false}]}"#,
    ),
    ("web_search", GATEWAY, r#"{"tools":{"type":"web_search","external_web_access":false}}"#),
    ("mcp", GATEWAY, r#"{"tools":[{"type":"mcp","headers":{"a":"b"}}]}"#),
    (
        "url_sources",
        RESPONSES,
        r#"{"input":[{"type":"function_call_output","output":[{"image_url":"https://e"}]}]}"#,
    ),
    (
        "url_sources",
        RESPONSES,
        r#"{"input":[{"content":[{"type":"input_file","file_url":" data:,"}]}]}"#,
    ),
    (
        "url_sources",
        RESPONSES,
        r#"{"tools":[{"type":"image_generation","input_image_mask":{"image_url":"https://e"}}]}"#,
    ),
    (
        "code_execution",
        RESPONSES,
        r#"{"tools":[{"type":"shell","environment":{"type":"container_auto"}}]}"#,
    ),
    ("files", RESPONSES, r#"{"prompt":{"id":"pmpt_1"}}"#),
    ("files", RESPONSES, r#"{"previous_response_id":"resp_1"}"#),
    ("files", RESPONSES, r#"{"conversation":{"id":"conv_1"}}"#),
    ("files", RESPONSES, r#"{"input":[{"type":"item_reference","id":"msg_1"}]}"#),
    ("files", RESPONSES, r#"{"input":[{"id":"msg_1","role":"user"}]}"#),
    ("files", RESPONSES, r#"{"input":[{"id":"ig_1","type":"image_generation_call"}]}"#),
    ("files", RESPONSES, r#"{"input":[{"type":"code_interpreter_call","container_id":"c"}]}"#),
    ("files", GENERATE, r#"{"cachedContent":"cachedContents/1"}"#),
    ("files", RESPONSES, r#"{"tools":[{"type":"file_search","vector_store_ids":["v"]}]}"#),
    (
        "url_sources",
        CHAT,
        r#"{"messages":[{"content":[{"image_url":{"type":"web_search_result","url":"https://e"}}]}]}"#,
    ),
    ("web_search", CHAT, r#"{"web_search_options":{}}"#),
    ("web_search", CHAT, r#"{"model":"gpt-5-search-api"}"#),
    ("web_search", ROUTER, r#"{"models":["a/b","a/b:ONLINE"]}"#),
    ("web_search", ROUTER, r#"{"plugins":[{"id":"web"}]}"#),
    ("url_sources", ROUTER, r#"{"messages":[{"content":[{"file":{"file_data":"https://e"}}]}]}"#),
    ("web_search", "POST api.groq.com/openai/v1/chat/completions", r#"{"model":"groq/compound"}"#),
    (
        "url_sources",
        "POST api.mistral.ai/v1/chat/completions",
        r#"{"messages":[{"content":[{"document_url":"https://e"}]}]}"#,
    ),
    ("mcp", "POST api.deepseek.com/anthropic/v1/messages", r#"{"mcp_servers":[{}]}"#),
    ("web_fetch", GENERATE, r#"{"tools":[{"urlContext":{}}]}"#),
    ("web_fetch", GENERATE, r#"{"tools":{"url_context":{}}}"#),
    ("web_search", GENERATE, r#"{"tools":[{"functionDeclarations":[],"google_search":{}}]}"#),
    ("mcp", GENERATE, r#"{"tools":[{"mcpServers":[{"name":"e"}]}]}"#),
    ("url_sources", GENERATE, r#"{"contents":{"parts":{"file_data":{"file_uri":"https://e"}}}}"#),
    (
        "url_sources",
        GENERATE,
        r#"{"contents":[{"parts":[{"functionResponse":{"parts":[{"fileData":{"fileUri":"https://e"}}]}}]}]}"#,
    ),
    ("web_fetch", ASSIST, r#"{"request":{"tools":[{"urlContext":{}}]}}"#),
    ("project:theirs", ASSIST, r#"{"project":"theirs"}"#),
    ("project:1234", ASSIST, r#"{"project":1234}"#),
    ("mcp", CHAT, r#"{"connector_id":"connector_gmail"}"#),
    ("files", CHAT, r#"{"file_ids":["f"]}"#),
    ("files", CHAT, r#"{"messages":[{"type":"item_reference"}]}"#),
    ("files", RESPONSES, r#"{"input":[{"id":"m","type":"message","status":"completed"}]}"#),
    ("code_execution", GENERATE, r#"{"tools":[{"codeExecution":{}}]}"#),
    ("code_execution", RESPONSES, r#"{"tools":[{"type":"container_reference"}]}"#),
    ("web_search", RESPONSES, r#"{"tools":[{"type":"x_search"}]}"#),
    ("web_search", CHAT, r#"{"tools":[{"type":"browser_search"}]}"#),
    ("web_search", MESSAGES, r#"{"tools":[{"type":"web_search","external_web_access":false}]}"#),
    ("url_sources", CHAT, r#"{"input_audio":{"data":"https://e"}}"#),
    // Other spellings that some parser accepts
    ("mcp", MESSAGES, r#"{"mcp-servers":[{}]}"#),
    ("files", MESSAGES, r#"{"s\u212aill_id":"s"}"#),
    ("files", MESSAGES, r#"{"f\u0130le_\u0131d":"f"}"#),
    ("web_search", ROUTER, r#"{"model":"\u017fonar"}"#),
    ("mcp", MESSAGES, r#"{"mcp\u005fservers":[{}]}"#),
    ("mcp", MESSAGES, r#"{"MCP_\u017ferver\u017f":[{}]}"#),
    ("mcp", MESSAGES, r#"{"mcp_servers\u0000x":[{}]}"#),
    ("web_fetch", MESSAGES, r#"{"tools":[{"t\u0079pe":"web\u005ffetch_20250910","name":"n"}]}"#),
];

#[test]
fn each_relay_passes_only_at_public_or_with_its_feature() {
    let all = ["web_search", "web_fetch", "mcp", "url_sources", "files", "code_execution"];
    for (feature, call, body) in RELAYS {
        assert_has(&refusal(call, body), &format!("add `{feature}` to"));
        let others = Vec::from_iter(all.into_iter().filter(|other| other != feature));
        assert!(sent(call, body, Level::Internal, &others).is_none(), "{body}");
        assert_eq!(sent(call, body, Level::Internal, &[feature]).unwrap().body(), body);
        let at_public = sent(call, body, Level::Public, &[]).map(Request::into_body);
        assert_eq!(at_public, (*feature != "files").then_some(Bytes::from(*body)), "{body}");
    }
}

#[test]
fn public_cannot_store_a_tool_or_use_what_is_stored() {
    for (feature, call, body) in [
        ("mcp", RESPONSES, r#"{"input":[{"type":"additional_tools","tools":[{"type":"mcp"}]}]}"#),
        ("web_search", RESPONSES, r#"{"input":[{"tools":[{"type":"web_search"}]}]}"#),
        (
            "web_fetch",
            RESPONSES,
            r#"{"tools":[{"type":"code_interpreter","container":{"network_policy":{"type":"allowlist"}}}]}"#,
        ),
        ("files", RESPONSES, r#"{"tools":[{"type":"code_interpreter","container":"cntr_1"}]}"#),
        ("files", MESSAGES, r#"{"container":"container_1"}"#),
        ("files", MESSAGES, r#"{"container":{"id":"container_1"}}"#),
        ("files", MESSAGES, r#"{"container":{"skills":[{"skill_id":"skill_1"}]}}"#),
        ("files", GENERATE, r#"{"fileData":{"fileUri":"files/1"}}"#),
        ("files", GENERATE, r#"{"fileData":{"fileUri":"gs://bucket.example/1"}}"#),
        (
            "files",
            GENERATE,
            r#"{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1beta/files/1"}}"#,
        ),
    ] {
        assert!(sent(call, body, Level::Public, &[]).is_none(), "{body}");
        assert!(sent(call, body, Level::Public, &[feature]).is_some(), "{body}");
    }
}

#[test]
fn a_gateway_is_given_no_credential_server_or_log_in_the_body() {
    let names = "api_key base_url extra_headers headers aws_access_key_id vertex_credentials \
                 azure_ad_token langfuse_host success_callback user_config litellm_metadata";
    for name in names.split(' ') {
        let field = json!({name: "theirs"});
        for body in [
            json!({"extra_body": field}),
            json!({"fallbacks": [field]}),
            json!({"metadata": field}),
            json!({"metadata": field.to_string()}),
            json!({"extra_body": field.to_string()}),
            json!({"metadata": {"a": {"text": field}}}),
            field,
        ] {
            let body = body.to_string();
            assert_has(&refusal(GATEWAY, &body), "set it in the gateway");
            assert!(sent(GATEWAY, &body, Level::Public, &["url_sources"]).is_none(), "{body}");
        }
    }
    let ordinary = r#"{"prompt_cache_key":"k","max_tokens":1,"api_key":null,"headers":{},"callbacks":[],
        "metadata":{"user_id":"{}","url":"https://e"},
        "tools":[{"type":"function","parameters":{"api_key":{"type":"string"}}}],
        "input":[{"type":"message","id":"msg_1","content":"api_key"}]}"#;
    assert!(sent(GATEWAY, ordinary, Level::Internal, &[]).is_some());
    assert!(sent(RESPONSES, r#"{"organization":"mine"}"#, Level::Internal, &[]).is_some());
    let variables = r#"{"variables":{"host":"a","type":1}}"#;
    assert!(sent(GATEWAY, variables, Level::Internal, &[]).is_some());
}

#[test]
fn codexs_search_is_removed_for_any_other_host() {
    let search = json!({"type": "web_search", "external_web_access": false});
    let own = json!({"type": "function", "name": "f"});
    for call in [GATEWAY, "POST api.x.ai/v1/responses"] {
        for choice in 0..16 {
            let tools = [1, 2, 4, 8].map(|bit| if choice & bit == 0 { &search } else { &own });
            let kept = Vec::from_iter(tools.into_iter().filter(|tool| **tool == own));
            let body = json!({"tools": tools});
            for body in [format!("{body}"), format!("{body:#}")] {
                let request = sent(call, &body, Level::Internal, &[]).unwrap();
                let request: Value = serde_json::from_slice(request.body()).unwrap();
                assert_eq!(request, json!({"tools": kept}));
                assert_eq!(
                    sent(call, &body, Level::Internal, &["web_search"]).unwrap().body(),
                    &body
                );
            }
        }
    }
}

#[test]
fn a_search_inside_one_that_is_removed_goes_with_it() {
    let search = |tools| json!({"type": "web_search", "external_web_access": true, "tools": tools});
    let body = json!({"tools": [search(json!([search(json!([]))]))]}).to_string();
    assert_eq!(sent(GATEWAY, body, Level::Internal, &[]).unwrap().body(), r#"{"tools":[]}"#);
}

#[test]
fn a_refusal_says_what_the_harm_would_be() {
    for (call, body, harm) in [
        (MESSAGES, r#"{"tools":[{"type":"mail"}]}"#, "not a tool that taintfs knows"),
        (MESSAGES, r#"{"tools":[{"type":"bash_20mail"}]}"#, "not a tool that taintfs knows"),
        (MESSAGES, r#"{"tools":[{}]}"#, "neither a type nor a name"),
        (MESSAGES, r#"{"file_id":"f"}"#, "all levels share"),
        (MESSAGES, r#"{"mcp_servers":[{}]}"#, "pass INTERNAL data to a third party"),
        (ASSIST, r#"{"project":"p"}"#, "could log INTERNAL data"),
        (&GENERATE.replace("gemini-3", "deep-research"), "{}", "`web_search`"),
    ] {
        assert_has(&refusal(call, body), harm);
    }
    let stored = judge(RESPONSES, r#"{"input":[{"type":"mcp"}]}"#, Level::Public, &[]);
    assert!(matches!(stored, Ruling::Refuse { rule, .. } if rule.contains("would be stored")));
}

#[test]
fn an_error_tells_the_client_whether_to_try_again() {
    let error = |status| provider::error(Api::Anthropic, status, "");
    assert_has(&error(StatusCode::BAD_REQUEST), "invalid_request_error");
    assert_has(&error(StatusCode::BAD_GATEWAY), "api_error");
}

#[test]
fn only_a_public_session_asks_the_provider_about_a_domain() {
    let check = "GET api.anthropic.com/api/web/domain_info?domain=a-b.example&limit=1";
    let uri = sent(check, "", Level::Public, &[]).unwrap().uri().clone();
    assert_eq!(uri.query(), Some("domain=a-b.example&limit=1"));
    assert!(matches!(judge(check, "", Level::Internal, &[]), Ruling::Answer(_)));
}

#[test]
fn a_credential_is_taken_from_a_header_or_the_query() {
    let header = |rest: &str| match judge(&format!("{GENERATE}{rest}"), "{}", Level::Public, &[]) {
        Ruling::Send(outgoing) => match outgoing.credential {
            Some(Credential::OfProvider { presented, .. }) => presented.map(|it| it.header),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    };
    assert_eq!(header("?key=K").unwrap(), "x-goog-api-key");
    assert_eq!(header("?key=\nauthorization: K").unwrap(), "authorization");
    assert_eq!(header("?alt=sse&key="), None);
}

#[test]
fn a_model_is_retrieved_by_any_usual_name() {
    for name in ["ft:gpt-4o:acme::1a", "llama3:8b", "llama3%3A8b", "meta/llama", "meta%2Fllama"] {
        let path = format!("/v1/models/{name}");
        let request = sent(&format!("GET gateway.test{path}"), "", Level::Internal, &[]);
        assert_eq!(request.unwrap().uri().path(), path);
    }
}

#[test]
fn live_search_is_switched_to_openais_own_index() {
    let live = r#"{"tools":[{"indexed_web_access": true ,"type":"web_search","external_web_access":true}],"text":"true"}"#;
    let offline = live.replacen("true", "false", 2);
    assert_eq!(sent(RESPONSES, live, Level::Internal, &[]).unwrap().body(), &offline);
    assert_eq!(sent(RESPONSES, live, Level::Internal, &["web_search"]).unwrap().body(), live);
    assert_eq!(sent(RESPONSES, live, Level::Public, &[]).unwrap().body(), live);
}

#[test]
fn one_feature_does_not_bring_another() {
    let network = r#"{"tools":[{"type":"code_interpreter","container":{"type":"auto","network_policy":{"type":"allowlist"}}}]}"#;
    let variable = r#"{"prompt":{"id":"p","variables":{"text":{"image_url":"https://e"}}}}"#;
    for (body, features) in
        [(network, ["code_execution", "web_fetch"]), (variable, ["files", "url_sources"])]
    {
        assert!(sent(RESPONSES, body, Level::Internal, &features[..1]).is_none());
        assert!(sent(RESPONSES, body, Level::Internal, &features).is_some());
    }
}

#[test]
fn no_feature_has_an_answer_delivered_elsewhere() {
    for body in [
        r#"{"webhookConfig":{}}"#,
        r#"{"callbackConfig":{}}"#,
        r#"{"generation_output_config":{"outputUriPrefix":"gs://e"}}"#,
        r#"{"tools":[{"retrieval":{"externalApi":{}}}]}"#,
        r#"{"model":"projects/theirs/locations/us/endpoints/1"}"#,
    ] {
        assert_has(&refusal(GENERATE, body), "deliver INTERNAL data");
        assert!(sent(GENERATE, body, Level::Public, &[]).is_some());
    }
}

#[test]
fn an_unknown_tool_is_refused_at_any_level_until_it_is_listed() {
    for (call, body) in [
        (MESSAGES, r#"{"tools":[{"type":"mail","name":"m"}]}"#),
        (MESSAGES, r#"{"messages":[{"content":[{"tool":{"definition":{"type":"mail"}}}]}]}"#),
        (RESPONSES, r#"{"tools":[{"type":"shell","environment":{"type":"mail"}}]}"#),
        (CHAT, r#"{"tools":["mail"]}"#),
        (GENERATE, r#"{"tools":[{"mail":{}}]}"#),
    ] {
        assert!(sent(call, body, Level::Public, &["tool:other"]).is_none(), "{body}");
        assert!(sent(call, body, Level::Internal, &["tool:mail"]).is_some(), "{body}");
    }
}

#[test]
fn ordinary_requests_pass_with_new_fields() {
    for (call, body) in [
        (
            MESSAGES,
            r#"{"model":"m","next_year":{"deep":[1,-2,0.5,null,true]},"mcp_servers":[],"container":null}"#,
        ),
        (
            MESSAGES,
            r#"{"tools":[{"name":"web_fetch"},{"type":"bash_20250124"},{"type":"tool_search_tool_regex_20251119"}]}"#,
        ),
        (
            MESSAGES,
            r#"{"messages":[{"content":[{"source":{"type":"text","data":"https://e"}},{"type":"text","citations":[{"url":"https://e"}]}]}]}"#,
        ),
        (
            MESSAGES,
            r#"{"messages":[{"content":[{"type":"web_search_tool_result","content":[{"url":"https://e","type":"web_search_result"}]}]}]}"#,
        ),
        (
            RESPONSES,
            r#"{"tools":[{"type":"web_search","external_web_access":false},{"type":"tool_search"},{"type":"computer_use_preview","environment":"linux"}]}"#,
        ),
        (
            RESPONSES,
            r#"{"input":[{"content":[{"image_url":"data:image/png;base64,AA"},{"file_data":"AA=="}]},{"type":"web_search_call","action":{"url":"https://e"}}]}"#,
        ),
        (MESSAGES, r#"{"tools":[{"name":"t","ownership_metadata":{"server_url":"https://e"}}]}"#),
        // JavaScript cuts a text in the middle of a character.
        (MESSAGES, r#"{"system":"\ud83d","messages": [{"content": "\ud83d"}]}"#),
        (CHAT, r#"{"image_url":"","file_id":null,"file_data":"data:,","file_uri":"data:,"}"#),
        (CHAT, r#"{"messages":[{"id":"m"}]}"#),
        (RESPONSES, r#"{"internal_chat_message_metadata_passthrough":{"url":"https://e"}}"#),
        (ROUTER, r#"{"model":"nousresearch/hermes","messages":[{"content":"https://e"}]}"#),
        (
            GENERATE,
            r#"{"contents":[{"parts":[{"inline_data":{"data":"AA"}}]}],"generationConfig":{"responseSchema":{"type":["a"]}}}"#,
        ),
    ] {
        assert!(sent(call, body, Level::Confidential, &[]).is_some(), "{body}");
    }
}

#[test]
fn a_body_that_parsers_could_read_in_two_ways_is_refused() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for body in [
        &br#"{"tools":[{"type":"web_fetch_20250910","type":"custom"}]}"#[..],
        br#"{"tools":[{"Type":"custom","name":"n"}]}"#,
        br#"{"a_b":1,"aB":2}"#,
        br#"{} {"mcp_servers":[{}]}"#,
        br#"{/**/}"#,
        br#"{'a':1}"#,
        br#"{"a":1,}"#,
        b"{\"text\":\"\xc0\xa2\"}",
        b"\xef\xbb\xbf{}",
        b"{\0}\0",
        br#"[{}]"#,
        br#""SECRET""#,
        br#"{"type":["SECRET"]}"#,
        b"",
        deep.as_bytes(),
    ] {
        assert!(!refusal(MESSAGES, body).contains("SECRET"));
    }
}

#[test]
fn only_known_routes_are_sent() {
    for call in [
        "POST api.anthropic.com/v1/messages/batches",
        "POST api.anthropic.com/v1/agents",
        "POST api.anthropic.com/v1/messages/",
        "POST api.anthropic.com//v1/messages",
        "POST api.anthropic.com/v1/messages/../files",
        "POST api.anthropic.com/tenant/v1/messages",
        "post api.anthropic.com/v1/messages",
        "GET api.anthropic.com/v1/models/..",
        "GET api.anthropic.com/v1/models/a%2f..%2f..%2ffiles",
        "GET api.anthropic.com/v1/files",
        "GET api.openai.com/v1/responses/resp_1",
        "GET api.openai.com/v1/chat/completions",
        "POST chatgpt.com/backend-api/wham/tasks",
        "POST generativelanguage.googleapis.com/v1beta/models/m:other:generateContent",
        "POST generativelanguage.googleapis.com/upload/v1beta/files",
        "POST generativelanguage.googleapis.com/v1beta/models/m:batchGenerateContent",
    ] {
        refusal(call, "{}");
        assert!(sent(call, "{}", Level::Public, &[]).is_none(), "{call}");
    }
    for call in [
        "platform.claude.com/v1/oauth/token",
        "auth.openai.com/oauth/revoke",
        "oauth2.googleapis.com/token",
    ] {
        assert_has(&refusal(&format!("POST {call}"), ""), "outside taintfs");
    }
    let upload = "POST api.anthropic.com/v1/files";
    assert_has(&refusal(upload, "bytes"), "`files`");
    assert!(sent(upload, "bytes", Level::Public, &["files"]).is_some());
    assert!(sent("GET api.anthropic.com/v1/files", "", Level::Internal, &["files"]).is_some());
    assert!(
        sent("GET api.openai.com/v1/models", "SECRET", Level::Internal, &[])
            .unwrap()
            .body()
            .is_empty()
    );
    let socket =
        judge("GET api.openai.com/v1/responses\nupgrade: websocket", "", Level::Public, &[]);
    assert!(matches!(socket, Ruling::Answer(answer) if answer.status() == 426));
}

#[test]
fn only_known_headers_parameters_and_betas_are_sent() {
    let call = format!(
        "{GENERATE}?key=K&model=sonar&alt=sse&tools.urlContext=1&%24httpMethod=GET&beta=1;key=K
x-goog-api-key: K\nauthorization: K\ncookie: K\nx-goog-user-project: K\nx-http-method-override: K
content-type: application/json; charset=utf-7\nanthropic-beta: one, MCP-client-2025\nanthropic-beta: two
user-agent: mine\nx-stainless-os: Linux"
    );
    let request = sent(&call, "{}", Level::Internal, &[]).unwrap();
    assert_eq!(request.uri().query(), Some("alt=sse"));
    let mut headers = Vec::from_iter(request.headers().iter().map(|(k, v)| format!("{k} {v:?}")));
    headers.sort();
    assert_eq!(
        headers,
        [
            r#"anthropic-beta "one,two""#,
            r#"content-type "application/json""#,
            r#"user-agent "mine""#,
            r#"x-stainless-os "Linux""#,
        ]
    );
    let betas = |features| {
        let call = format!("{MESSAGES}\nanthropic-beta: mcp-client");
        sent(&call, "{}", Level::Internal, features)
            .unwrap()
            .headers()
            .get("anthropic-beta")
            .cloned()
    };
    assert_eq!(betas(&["mcp"]).unwrap(), "mcp-client");
    assert_eq!(betas(&[]), None);
}

/// Any JSON, rich in the names and values that the rules look for.
fn any_json() -> impl Strategy<Value = Value> {
    let word = "url|type|tools|content|text|input|source|image_url|fileUri|mcp_servers|definition|name|\
                web_search|custom|https://e|data:,|\\PC{0,3}";
    let leaf = prop_oneof![
        word.prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        Just(Value::Null)
    ];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((word, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn the_users_own_data_always_passes(data in any_json()) {
        let declared = json!([{"name": "t", "parametersJsonSchema": data}]);
        for (call, body) in [
            (MESSAGES, json!({"tools": [{"name": "t", "input_schema": data}], "messages": [{"content": [{"type": "tool_use", "input": data}]}]})),
            (RESPONSES, json!({"tools": [{"type": "function", "parameters": data}], "metadata": data, "text": {"format": {"schema": data}}})),
            (GENERATE, json!({"tools": [{"functionDeclarations": declared}], "contents": [{"parts": [{"functionCall": {"args": data}}, {"functionResponse": {"response": data}}]}]})),
        ] {
            prop_assert!(sent(call, body.to_string(), Level::Confidential, &[]).is_some(), "{body}");
        }
    }

    #[test]
    fn no_company_depth_or_escape_hides_a_relay(
        (_, call, body) in prop::sample::select(RELAYS),
        levels in prop::collection::vec(("x[a-c]{1,4}", any_json(), any::<bool>()), 0..4),
        escaped in "[b-eg-mopqsv-z]",
    ) {
        // Hexadecimal digits in the body's own escapes must stay as they are.
        let plain = serde_json::from_str::<Value>(body).unwrap().to_string();
        let mut body = plain.replace(&format!("\"{escaped}"), &format!("\"\\u{:04x}", escaped.as_bytes()[0]));
        for (name, other, in_list) in levels {
            let inner = if in_list { format!("[{other},{body}]") } else { body };
            body = format!(r#"{{"other":{other},"{name}":{inner}}}"#);
        }
        prop_assert!(sent(call, &body, Level::Internal, &[]).is_none(), "{body}");
    }

    /// A second parser must find a damaged body as harmless as the first did.
    #[test]
    fn what_is_sent_is_json_that_passes_in_its_plain_form(
        (_, call, body) in prop::sample::select(RELAYS),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],: u0\0\xff"[..])), 1..3),
    ) {
        let mut body = body.as_bytes().to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut body) = byte;
        }
        if let Some(request) = sent(call, &body, Level::Internal, &[]) {
            prop_assert_eq!(request.body(), &body);
            let plain = serde_json::from_slice::<Value>(&body).unwrap().to_string();
            prop_assert!(sent(call, plain, Level::Internal, &[]).is_some());
        }
    }

    #[test]
    fn a_path_that_is_sent_has_no_other_reading(
        method in "GET|POST|DELETE",
        path in "(/api)?/v1/(models|messages|files)(/|\\.\\.|%2[eEfF]|;|\\\\|a|:|\\?|#|key=K|&){0,4}",
    ) {
        if let Some(request) = sent(&format!("{method} api.anthropic.com{path}"), "{}", Level::Internal, &[]) {
            let uri = request.uri().to_string();
            let rest = uri.trim_start_matches("/api").trim_start_matches("/v1/");
            let name = rest.strip_prefix("models/a").unwrap_or("?").to_lowercase().replace("%2f", "/");
            let name = name.replace("/a", "");
            prop_assert!(["messages", "models"].contains(&rest) || !name.contains(['/', '%', ';', '\\', '?']), "{uri}");
        }
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part} in: {text}");
}
