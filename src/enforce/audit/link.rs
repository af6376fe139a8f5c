//! What makes a line part of a chain, whatever else it holds.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(super) const VERSION: u32 = 1;
const HASH_KEY: &str = ",\"hash\":\"";
/// The key, 64 digits, a quote and a brace.
const HASH_FIELD_LENGTH: usize = HASH_KEY.len() + 66;

/// A line's place in its chain, and its own fields.
#[derive(Serialize)]
pub(super) struct Unhashed<'a, B> {
    pub version: u32,
    pub seq: u64,
    pub session: &'a str,
    #[serde(flatten)]
    pub body: B,
    pub prev: &'a str,
}

#[derive(Deserialize)]
pub(super) struct Link {
    pub version: u32,
    pub seq: u64,
    pub session: String,
    pub prev: String,
    pub hash: String,
}

impl Link {
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

/// The object as a line that ends in its hash, and that hash.
pub(super) fn hashed(object: &impl Serialize) -> io::Result<(Vec<u8>, String)> {
    let mut line = serde_json::to_vec(object)?;
    line.pop();
    let hash = digest(&line);
    line.extend([HASH_KEY, &hash, "\"}\n"].concat().bytes());
    Ok((line, hash))
}

/// Whether `line` still matches the hash that it holds.
pub(super) fn is_intact(line: &[u8], hash: &str) -> bool {
    let (body, hash_field) = line.split_at(line.len().saturating_sub(HASH_FIELD_LENGTH));
    hash_field.starts_with(HASH_KEY.as_bytes()) && digest(body) == hash
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
