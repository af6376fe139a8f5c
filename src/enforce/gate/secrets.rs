//! `keychain:NAME` and `secret:NAME`: fetching them, and keeping their values out of sight.

use std::io::{self, Read};
use std::time::Duration;

use serde_json::Value;

use super::helper::{self, Helper};
use crate::decide::policy::Policy;
use crate::os::text::printable;

/// Long enough for the owner to unlock a keyring.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
/// Replacing anything shorter would damage ordinary text and hide nothing.
const MIN_SECRET_LENGTH: usize = 4;
const HIDDEN: &str = "[secret]";

/// Each spelling of the values that were fetched for one server, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The text itself, or the secret that it refers to.
    pub fn resolve(&mut self, policy: &Policy, text: &str) -> io::Result<String> {
        let Some(name) = text.strip_prefix("keychain:").or_else(|| text.strip_prefix("secret:"))
        else {
            return Ok(text.to_owned());
        };
        let value = look_up(policy, name).map_err(|error| {
            io::Error::other(format!("cannot get the secret `{}`: {error}", printable(name)))
        })?;
        self.remember(&value);
        Ok(value)
    }

    fn remember(&mut self, value: &str) {
        // Tools often answer with JSON inside a string, and the log is written line by line.
        let quoted = Value::from(value).to_string();
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        let spellings = [value, escaped].into_iter().chain(value.lines());
        self.0.extend(spellings.filter(|text| text.len() >= MIN_SECRET_LENGTH).map(str::to_owned));
        self.0.sort_by_key(|text| std::cmp::Reverse(text.len()));
        self.0.dedup();
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// A JSON text with the secrets taken out of its strings, however those were escaped.
    pub fn hide_in_json(&self, json: Vec<u8>) -> serde_json::Result<Vec<u8>> {
        if self.0.is_empty() {
            return Ok(json);
        }
        let value: Value = serde_json::from_slice(&json)?;
        let hidden = self.hide_in(&value);
        if hidden == value { Ok(json) } else { serde_json::to_vec(&hidden) }
    }

    fn hide_in(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.hide(text).into(),
            Value::Array(items) => items.iter().map(|item| self.hide_in(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (self.hide(key), self.hide_in(field))).collect()
            }
            other => other.clone(),
        }
    }
}

/// Asks the Secret Service, through libsecret's own client.
fn look_up(policy: &Policy, name: &str) -> io::Result<String> {
    let mut command = helper::system(policy, "secret-tool");
    command.args(["lookup", "--", "service", "triggerfish", "key", name]);
    let (tool, mut pipes) = Helper::start(&mut command).map_err(|error| {
        io::Error::other(format!("{error}. Install it (libsecret-tools on Debian and Ubuntu)"))
    })?;
    if !tool.exits_within(LOOKUP_TIMEOUT) {
        tool.end()?;
        return Err(io::Error::other("the Secret Service did not answer. Unlock the keyring"));
    }
    if tool.status()?.success() {
        return io::read_to_string(pipes.output);
    }
    let mut diagnostic = [0; 512];
    let length = pipes.errors.read(&mut diagnostic)?;
    let diagnostic = String::from_utf8_lossy(&diagnostic[..length]);
    Err(io::Error::other(match diagnostic.trim() {
        "" => format!(
            "it is not in the keyring. Store it with `secret-tool store --label=taintfs service \
             triggerfish key {}`",
            printable(name)
        ),
        diagnostic => format!("no Secret Service answered: {}", printable(diagnostic)),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(secret: &str, json: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.remember(secret);
        String::from_utf8(secrets.hide_in_json(json.into()).unwrap()).unwrap()
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        assert_eq!(hidden("a&b/cd", r#"["x a\u0026b\/cd"]"#), r#"["x [secret]"]"#);
        assert_eq!(hidden("pa\"ss", r#"["{\"k\":\"pa\\\"ss\"}"]"#), r#"["{\"k\":\"[secret]\"}"]"#);
    }

    #[test]
    fn a_message_without_one_keeps_its_bytes() {
        let json = r#"{"b": 1.10, "a": 123456789012345678901234567890}"#;
        assert_eq!(hidden("hunter2", json), json);
    }
}
