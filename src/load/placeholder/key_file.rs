//! An agent's file with a login or a key: what the gate takes from it, and what a run is shown.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::{aider_config, codex_config};
use crate::decide::monitor::gate::Target;
use crate::decide::monitor::gate::keys::{needs_real, placeholder};
use crate::decide::policy::Policy;
use crate::decide::policy::key_files::{Expiry, KeyFile, Login, StoredKey};
use crate::decide::secret;
use crate::load::agents::assigned_value;

/// The start of the year 2100. An agent never tries to renew a token that lasts so long.
const FAR_SECONDS: i64 = 4_102_444_800;
const FAR_DATE: &str = "2100-01-01T00:00:00Z";

/// The claims of a ChatGPT token that Codex needs, and that do not name the owner.
const HARMLESS_CLAIMS: [&str; 4] = [
    "/https:~1~1api.openai.com~1auth/chatgpt_account_id",
    "/https:~1~1api.openai.com~1auth/chatgpt_account_is_fedramp",
    "/https:~1~1api.openai.com~1auth/chatgpt_plan_type",
    "/https:~1~1api.openai.com~1auth/chatgpt_user_id",
];

/// What a run is shown of the `file` that holds `text`. `None` if that is nothing.
pub fn key_file(
    policy: &Policy,
    file: &'static KeyFile,
    text: &[u8],
    may_read: bool,
) -> Option<Vec<u8>> {
    let rest = (may_read && file.keeps_rest).then(|| secret::withhold(text, file.is_json()));
    if file.keys.is_empty() {
        return rest;
    }
    let rest = rest.and_then(|rest| Contents::parse(file, &rest));
    Some(Contents::parse(file, text)?.for_run(policy, rest, may_read))
}

/// The contents of one such file.
pub struct Contents {
    file: &'static KeyFile,
    fields: Value,
    /// Codex's settings, whose `fields` depend on the host.
    toml: Option<DocumentMut>,
}

impl Contents {
    pub fn parse(file: &'static KeyFile, text: &[u8]) -> Option<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let fields = match file.place.rsplit('.').next() {
            Some("env") => from_dotenv(file, &String::from_utf8_lossy(text)),
            Some("yml") => aider_config::unpack(serde_yaml::from_slice(text).ok()?)?,
            Some("toml") => {
                let toml = Some(str::from_utf8(text).ok()?.parse().ok()?);
                return Some(Self { file, fields: Value::Null, toml });
            }
            _ => serde_json::from_slice(text).ok()?,
        };
        fields.is_object().then_some(Self { file, fields, toml: None })
    }

    /// Of a file with a key for each of several hosts, takes the one for `target`.
    pub fn for_host(self, target: &Target) -> Self {
        let provider = self.toml.as_ref().and_then(|it| codex_config::provider_at(it, target));
        Self { fields: provider.unwrap_or(self.fields), ..self }
    }

    /// Whether Claude Code would take a key from these settings rather than use a login.
    pub fn overrides_login(&self) -> bool {
        let keys = self.file.keys.iter().filter(|key| !key.is_login()).map(|key| key.field);
        keys.chain(["/apiKeyHelper"]).any(|field| self.text(field).is_some())
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.pointer(field)?.as_str().filter(|text| !text.is_empty())
    }

    /// The host that the file itself sends this key to.
    pub fn endpoint(&self, key: &StoredKey) -> Option<Target> {
        Target::of_url(self.text(key.base_url?)?)
    }

    /// When a login's access token expires, in seconds since 1970.
    pub fn expiry(&self, key: &StoredKey) -> Option<i64> {
        match key.login.as_ref()?.expiry {
            Expiry::Field(field) => Some((self.fields.pointer(field)?.as_f64()? / 1000.0) as i64),
            Expiry::InToken { .. } => claims(self.text(key.field)?)?.get("exp")?.as_i64(),
        }
    }

    /// Adds the keys to `rest`, which is the file without its secrets. The result has no refresh token.
    /// It has a real key only if the run may read the file and that key's host is a listed tunnel.
    fn for_run(&self, policy: &Policy, rest: Option<Self>, may_read: bool) -> Vec<u8> {
        if let (Some(real), [key]) = (&self.toml, self.file.keys) {
            let rest = rest.and_then(|rest| rest.toml).unwrap_or_default();
            let is_real = |at: Option<&Target>| needs_real(policy, key, at);
            return codex_config::for_run(real, rest, &placeholder(key.name), is_real).into();
        }
        let mut shown =
            rest.map_or_else(|| select(&self.fields, self.file.harmless), |rest| rest.fields);
        for key in self.file.keys {
            let is_real = may_read && needs_real(policy, key, self.endpoint(key).as_ref());
            if let Some(login) = &key.login {
                self.put_login(&mut shown, key, login, is_real);
            } else if let Some(real) = self.text(key.field) {
                put(
                    &mut shown,
                    key.field,
                    if is_real { real.into() } else { placeholder(key.name).into() },
                );
                let endpoint = key.base_url.and_then(|field| Some((field, self.text(field)?)));
                // Without it the agent would send the placeholder elsewhere. It may hold a login.
                if let Some((field, url)) = endpoint.filter(|(_, url)| !url.contains(['@', '?'])) {
                    put(&mut shown, field, url.into());
                }
            }
        }
        if self.file.place.ends_with(".env") {
            let fields = shown.as_object().into_iter().flatten();
            return fields
                .flat_map(|(name, value)| format!("{name}={value}\n").into_bytes())
                .collect();
        }
        if self.file.place.ends_with(".yml") {
            aider_config::pack(&mut shown);
        }
        // JSON is YAML too.
        format!("{shown:#}\n").into()
    }

    fn put_login(&self, shown: &mut Value, key: &StoredKey, login: &Login, is_real: bool) {
        if self.text(key.field).or(self.text(login.refresh_token)).is_none() {
            return;
        }
        let token = |field| {
            let real = self.text(field).unwrap_or_default();
            Value::from(match login.expiry {
                _ if is_real => real.to_owned(),
                Expiry::Field(_) => placeholder(key.name),
                Expiry::InToken { .. } => placeholder_jwt(real, key.name),
            })
        };
        put(shown, key.field, token(key.field));
        // Claude Code and Gemini CLI do not try to renew with an empty one, and Codex needs the field.
        put(shown, login.refresh_token, "".into());
        match login.expiry {
            Expiry::Field(field) => put(shown, field, (FAR_SECONDS * 1000).into()),
            Expiry::InToken { id_token, last_refresh } => {
                put(shown, id_token, token(id_token));
                put(shown, last_refresh, FAR_DATE.into());
            }
        }
    }
}

/// The variables that the table names. No other is ever shown.
fn from_dotenv(file: &KeyFile, text: &str) -> Value {
    let fields = file.keys.iter().flat_map(|key| [Some(key.field), key.base_url]).flatten();
    let names = fields.chain(file.harmless.iter().copied()).map(|it| it.trim_start_matches('/'));
    names.filter_map(|name| Some((name, assigned_value(text, name)?))).collect()
}

fn claims(jwt: &str) -> Option<Value> {
    let payload = jwt.split('.').nth(1)?.trim_end_matches('=');
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}

/// A JWT whose signature is the placeholder.
fn placeholder_jwt(real: &str, name: &str) -> String {
    let mut kept = select(&claims(real).unwrap_or_default(), &HARMLESS_CLAIMS);
    put(&mut kept, "/exp", FAR_SECONDS.into());
    let [header, payload] =
        [json!({"alg": "none"}), kept].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{payload}.{}", placeholder(name))
}

fn select(all: &Value, fields: &[&str]) -> Value {
    let mut selected = json!({});
    for (field, value) in fields.iter().filter_map(|field| Some((field, all.pointer(field)?))) {
        put(&mut selected, field, value.clone());
    }
    selected
}

/// Sets the field that a JSON pointer names, and makes the objects on the way.
fn put(fields: &mut Value, pointer: &str, value: Value) {
    let place = pointer.split('/').skip(1).fold(fields, |object, name| {
        if !object.is_object() {
            *object = json!({});
        }
        &mut object[name.replace("~1", "/")]
    });
    *place = value;
}
