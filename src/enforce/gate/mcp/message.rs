//! JSON-RPC messages, one a line. Payloads pass through byte for byte, whatever their method.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub const MAX_MESSAGE: usize = 32 << 20;
pub const TOO_LARGE: &str = "a message is over the limit of 32 MiB";

pub const PARSE_ERROR: i32 = -32700;
pub const NO_SUCH_METHOD: i32 = -32601;
/// In the range that JSON-RPC leaves to applications.
pub const GATE_ERROR: i32 = -32000;

pub type Payload = Box<RawValue>;

/// Fields other than these are dropped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Message {
    #[serde(skip_deserializing, serialize_with = "version")]
    jsonrpc: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Payload>,
}

fn version<S: serde::Serializer>(_: &(), serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("2.0")
}

impl Message {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        // serde would read an array as the fields in order.
        if line.trim_ascii_start().starts_with(b"[") {
            return Err(serde::de::Error::custom("batches are not supported"));
        }
        serde_json::from_slice(line)
    }

    /// A notification, or with an id a request.
    pub fn new(method: &str, params: Option<Value>) -> Self {
        let params = params.and_then(|params| to_raw_value(&params).ok());
        Self { method: Some(method.into()), params, ..Self::default() }
    }

    pub fn result(id: Value, result: &impl Serialize) -> Self {
        Self { id: Some(id), result: to_raw_value(result).ok(), ..Self::default() }
    }

    pub fn error(id: Value, code: i32, text: &str) -> Self {
        let error = to_raw_value(&json!({"code": code, "message": text})).ok();
        Self { id: Some(id), error, ..Self::default() }
    }

    /// The answer to a request that failed at the gate. Clients show a tool's error to the model,
    /// which can then act on it, but often keep a protocol error to themselves.
    pub fn failure(id: Value, method: &str, text: &str) -> Self {
        if method == "tools/call" {
            Self::result(id, &json!({"content": [{"type": "text", "text": text}], "isError": true}))
        } else {
            Self::error(id, GATE_ERROR, text)
        }
    }

    pub fn with_id(self, id: impl Into<Value>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    pub fn params<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.params.as_ref()?.get()).ok()
    }

    /// Replaces the value that `keys` lead to in the parameters, if there is one, and returns it.
    pub fn replace_param(&mut self, keys: &[&str], value: &impl Serialize) -> Option<Payload> {
        replace_in(self.params.as_mut()?, keys, to_raw_value(value).ok()?)
    }

    pub fn size(&self) -> u64 {
        self.line().len() as u64
    }

    pub fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        // A payload may have come pretty-printed. In JSON these bytes are only ever white space.
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        line
    }
}

fn replace_in(json: &mut Payload, keys: &[&str], value: Payload) -> Option<Payload> {
    let Some((&key, rest)) = keys.split_first() else {
        return (json.get() != "null").then(|| std::mem::replace(json, value));
    };
    let mut fields: BTreeMap<String, Payload> = serde_json::from_str(json.get()).ok()?;
    let replaced = replace_in(fields.get_mut(key)?, rest, value)?;
    *json = to_raw_value(&fields).ok()?;
    Some(replaced)
}

/// Completes the line that `partial` holds the start of. `None` is the end of the input.
/// After a time-out, call it again.
pub fn read_line(input: &mut impl BufRead, partial: &mut Vec<u8>) -> io::Result<Option<Vec<u8>>> {
    let room = (MAX_MESSAGE + 1).saturating_sub(partial.len());
    input.take(room as u64).read_until(b'\n', partial)?;
    let line = std::mem::take(partial);
    if line.len() > MAX_MESSAGE && !line.ends_with(b"\n") {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, TOO_LARGE));
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}
