//! What a server offers, fetched with fixed requests before any client's message reaches it.
//!
//! These answers are the only data of a server's that a session gets without a raise.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::message::{MAX_MESSAGE, Message, Payload, TOO_LARGE};
use crate::decide::monitor::gate::mcp::lists_data;

/// The versions that begin with a handshake, oldest first.
const VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", LATEST];
const LATEST: &str = "2025-11-25";
const MAX_PAGES: usize = 1000;

/// A list that clients request at start-up.
pub struct List {
    method: &'static str,
    pub capability: &'static str,
    field: &'static str,
}

#[rustfmt::skip]
const LISTS: [List; 4] = [
    List { method: "tools/list", capability: "tools", field: "tools" },
    List { method: "prompts/list", capability: "prompts", field: "prompts" },
    List { method: "resources/templates/list", capability: "resources", field: "resourceTemplates" },
    List { method: "resources/list", capability: "resources", field: "resources" },
];

/// Sends one request to the server and waits for the answer.
pub type Ask<'a> = &'a dyn Fn(Message) -> Result<Message, String>;

impl List {
    pub fn named(method: &str) -> Option<&'static Self> {
        LISTS.iter().find(|list| list.method == method)
    }

    pub fn is_data(&self) -> bool {
        lists_data(self.method)
    }

    /// Every page. A server that has no such list has an empty one.
    pub fn fetch(&self, ask: Ask) -> Result<Vec<Payload>, String> {
        let (mut items, mut params, mut size) = (Vec::new(), None, 0);
        for _ in 0..MAX_PAGES {
            let Some(page) = ask(Message::new(self.method, params))?.result else {
                return Ok(items);
            };
            size += page.get().len();
            if size > MAX_MESSAGE {
                break;
            }
            let malformed = |_| format!("its answer to {} is malformed", self.method);
            let page: BTreeMap<String, Payload> =
                serde_json::from_str(page.get()).map_err(malformed)?;
            let field = |name: &str| page.get(name).map_or("null", |field| field.get());
            let more: Option<Vec<_>> =
                serde_json::from_str(field(self.field)).map_err(malformed)?;
            items.extend(more.unwrap_or_default());
            match serde_json::from_str::<Option<String>>(field("nextCursor")).map_err(malformed)? {
                Some(cursor) if !cursor.is_empty() => params = Some(json!({"cursor": cursor})),
                _ => return Ok(items),
            }
        }
        Err(format!("its answer to {} has no end, or {TOO_LARGE}", self.method))
    }

    pub fn answer(&self, id: Value, items: &[Payload]) -> Message {
        Message::result(id, &BTreeMap::from([(self.field, items)]))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub protocol_version: String,
    #[serde(default)]
    capabilities: BTreeMap<String, Value>,
    #[serde(default)]
    server_info: Value,
    instructions: Option<String>,
    #[serde(skip)]
    lists: BTreeMap<&'static str, Vec<Payload>>,
}

impl Catalog {
    /// Stands in for a server that is never started.
    pub fn for_disabled_server(why: &str) -> Self {
        Self {
            protocol_version: LATEST.into(),
            capabilities: BTreeMap::from([("tools".into(), json!({}))]),
            server_info: identity(),
            instructions: Some(format!("This server has no tools: {why}.")),
            lists: BTreeMap::new(),
        }
    }

    /// The first half of the handshake.
    pub fn initialize(ask: Ask) -> Result<Self, String> {
        // Not `roots`: servers take a client's roots as permission to open those directories, and
        // a server runs outside the sandbox.
        let capabilities = json!({"sampling": {}, "elicitation": {}});
        let params = json!({"protocolVersion": LATEST, "capabilities": capabilities, "clientInfo": identity()});
        let result = ask(Message::new("initialize", Some(params)))?.result;
        let catalog = result.and_then(|result| serde_json::from_str::<Self>(result.get()).ok());
        catalog.filter(|catalog| VERSIONS.contains(&&*catalog.protocol_version)).ok_or_else(|| {
            format!("it did not agree to an MCP version from {} to {LATEST}", VERSIONS[0])
        })
    }

    pub fn fetch_lists(&mut self, ask: Ask) -> Result<(), String> {
        for list in LISTS.iter().filter(|list| !list.is_data()) {
            if self.offers(list) {
                self.lists.insert(list.method, list.fetch(ask)?);
            }
        }
        Ok(())
    }

    pub fn offers(&self, list: &List) -> bool {
        self.capabilities.contains_key(list.capability)
    }

    pub fn items(&self, list: &List) -> &[Payload] {
        self.lists.get(list.method).map_or(&[], Vec::as_slice)
    }

    /// The result of `initialize`, for a client that asked for version `wanted`.
    pub fn initialize_result(&self, wanted: &str) -> Value {
        let is_older = VERSIONS.contains(&wanted) && wanted < self.protocol_version.as_str();
        let version = if is_older { wanted } else { &self.protocol_version };
        let mut capabilities = self.capabilities.clone();
        if let Some(Value::Object(resources)) = capabilities.get_mut("resources") {
            // The list of resources appears once the session is at the server's level.
            resources.insert("listChanged".into(), true.into());
        }
        let mut initialize_result = json!({
            "protocolVersion": version, "capabilities": capabilities, "serverInfo": self.server_info,
        });
        if let Some(instructions) = &self.instructions {
            initialize_result["instructions"] = instructions.as_str().into();
        }
        initialize_result
    }
}

fn identity() -> Value {
    json!({"name": "taintfs", "version": env!("CARGO_PKG_VERSION")})
}
