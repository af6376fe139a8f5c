//! The owner's credentials for hosts. They stay in the session's server, and no run can read them.
//!
//! Nothing here is stored. A login is read from the owner's file for each request, and never renewed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;

use http::HeaderMap;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::secrets::Secrets;
use crate::decide::monitor::gate::keys::{self, Credential, Endpoint, Presented, Source};
use crate::decide::monitor::gate::{Target, Variable};
use crate::decide::policy::key_files::{self, KeyFile, StoredKey};
use crate::decide::policy::{Key, ListedHost, Policy, providers};
use crate::load::agents;
use crate::load::placeholder::{KeyFileContents, read_key_file};

const CHATGPT_ACCOUNT: HeaderName = HeaderName::from_static("chatgpt-account-id");
/// Taking anything shorter out of an answer would damage it and hide nothing.
const MIN_SECRET_LENGTH: usize = 8;

/// What `run` tells its server of the owner's environment. `run` has not read the policy, so it offers
/// every value that could be a key, and the server keeps those that it needs.
#[derive(Default, Serialize, Deserialize)]
pub struct Offered {
    pub values: BTreeMap<String, String>,
    /// Where each of the providers' variables for a base URL leads.
    pub endpoints: BTreeMap<String, Endpoint>,
}

impl fmt::Debug for Offered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offered").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub struct Keys {
    from_runs: Mutex<FromRuns>,
    /// What the Secret Service has answered since the last run began. It is locked during a lookup, so
    /// the owner is asked only once.
    from_keychain: Mutex<BTreeMap<String, String>>,
}

#[derive(Default)]
struct FromRuns {
    variables: BTreeMap<String, (String, Option<Endpoint>)>,
    /// Those that came with no key variable.
    endpoints: BTreeMap<String, Endpoint>,
}

impl Keys {
    /// Takes the keys of a run that is starting. They replace those of the same names.
    pub fn accept(&self, policy: &Policy, variables: &[Variable], offered: &Offered) {
        if let Some(mut fetched) = self.from_keychain.try_lock() {
            fetched.clear();
        }
        let has_key =
            |provider| keys::has_key_variable(provider, |it| offered.values.contains_key(it));
        let kept = variables.iter().filter(|variable| keys::keeps(policy, variable));
        let kept = kept.filter_map(|variable| {
            let (name, value) = offered.values.get_key_value(variable.name.to_str()?)?;
            let is_unused = providers::is_login_variable(name)
                && (has_key(&providers::ANTHROPIC) || is_login_overridden(policy));
            Some((name.clone(), (value.clone(), variable.endpoint.clone().filter(|_| !is_unused))))
        });
        let kept: Vec<_> = kept.collect();
        let mut held = self.from_runs.lock();
        held.variables.extend(kept);
        held.endpoints.extend(offered.endpoints.clone());
        for name in providers::ALL.iter().filter(|it| has_key(it)).flat_map(|it| it.base_urls) {
            held.endpoints.remove(*name);
        }
    }

    /// Puts the credential into a request's headers, and returns the secrets that the answer must not
    /// hold. The error is for the session to read. This may block.
    pub fn insert(
        &self,
        policy: &Policy,
        host: &ListedHost,
        credential: &Credential,
        headers: &mut HeaderMap,
    ) -> Result<Vec<String>, String> {
        let (key, (name, value)) = match (credential, &host.key) {
            (Credential::OfRegistry(ecosystem), Some(key)) => {
                let key = self.named_by_policy(policy, key)?;
                let value = keys::registry_header(*ecosystem, &key);
                (key, (AUTHORIZATION, value))
            }
            (Credential::OfRegistry(_), None) => return Ok(Vec::new()),
            (Credential::OfProvider { api, target, presented }, ..) => {
                let presented = presented.as_ref();
                let Some(key) = self.of_provider(policy, host, target, presented, headers)? else {
                    return without_key(target);
                };
                let header = keys::provider_header(*api, presented, &key);
                (key, header)
            }
        };
        let mut header = HeaderValue::try_from(&value)
            .map_err(|_| "the owner's key for this host has a character that no header can hold")?;
        header.set_sensitive(true);
        headers.insert(name, header);

        // The key as it is sent and as it is kept, and a login's password alone.
        let spellings = [value.rsplit(' ').next(), Some(&key), key.split_once(':').map(|it| it.1)];
        let spellings = spellings.into_iter().flatten().filter(|it| it.len() >= MIN_SECRET_LENGTH);
        let mut secrets: Vec<_> = spellings.map(str::to_owned).collect();
        secrets.dedup();
        Ok(secrets)
    }

    fn of_provider(
        &self,
        policy: &Policy,
        host: &ListedHost,
        target: &Target,
        presented: Option<&Presented>,
        headers: &mut HeaderMap,
    ) -> Result<Option<String>, String> {
        let held = self.from_runs.lock();
        let kept = held.variables.iter().map(|(name, (_, at))| (name.as_str(), at.as_ref()));
        match keys::choose(host, target, presented, kept) {
            None => Ok(None),
            Some(Source::Variable(name)) => Ok(held.variables.get(name).map(|it| it.0.clone())),
            Some(Source::Policy(key)) => {
                let key = key.clone();
                drop(held);
                self.named_by_policy(policy, &key).map(Some)
            }
            Some(Source::Stored(file, key)) => {
                let endpoints = held.endpoints.clone();
                drop(held);
                stored(policy, (file, key), target, &endpoints, headers).map(Some)
            }
        }
    }

    fn named_by_policy(&self, policy: &Policy, key: &Key) -> Result<String, String> {
        match key {
            Key::Variable(name) => {
                let held = self.from_runs.lock().variables.get(name).map(|it| it.0.clone());
                held.ok_or_else(|| {
                    format!(
                        "this host's key is in {name}, which no run of this session was started \
                         with: set it outside, and start `taintfs run` or `taintfs enter` again"
                    )
                })
            }
            Key::Keychain(name) => {
                let mut fetched = self.from_keychain.lock();
                if let Some(value) = fetched.get(name) {
                    return Ok(value.clone());
                }
                let value = Secrets::default().resolve(policy, &format!("keychain:{name}"));
                let value = value.map_err(|error| error.to_string())?.trim().to_owned();
                fetched.insert(name.clone(), value.clone());
                Ok(value)
            }
        }
    }
}

fn is_login_overridden(policy: &Policy) -> bool {
    let settings = key_files::named("claude-settings-key");
    settings
        .and_then(|(file, _)| read_key_file(policy, file))
        .is_some_and(|it| it.overrides_login())
}

/// A local model needs no key. A known provider would answer 401, at which agents ask for a login.
fn without_key(target: &Target) -> Result<Vec<String>, String> {
    let Some(provider) = providers::of_host(target.host()) else { return Ok(Vec::new()) };
    let variable = provider.keys.first().copied().unwrap_or_default();
    Err(format!(
        "only the owner's credential is sent to {target}, and taintfs has none for it: outside \
         taintfs, log in with the agent, or export {variable} with no base URL for another host, \
         or give the host a `key` in the policy"
    ))
}

/// Reads a key from the owner's file as that is now. A login also sets its account's header.
fn stored(
    policy: &Policy,
    (file, key): (&'static KeyFile, &StoredKey),
    target: &Target,
    endpoints: &BTreeMap<String, Endpoint>,
    headers: &mut HeaderMap,
) -> Result<String, String> {
    let place = file.place;
    let gone = || format!("{place} no longer has this credential: log in again outside taintfs");
    let contents = read_key_file(policy, file).ok_or_else(gone)?.for_host(target);
    let (in_file, is_overridden) = (contents.endpoint(key), || is_login_overridden(policy));
    if !keys::may_get_stored(target, (file, key), in_file.as_ref(), endpoints, is_overridden) {
        let home = match in_file.filter(|_| !key.is_login()) {
            Some(endpoint) => endpoint.to_string(),
            None if target.host() == key.host => "the host in your base URL variable".to_owned(),
            None => key.host.to_owned(),
        };
        return Err(format!(
            "the credential in {place} is for {home}, not {target}: give this host a `key` in the policy"
        ));
    }
    let value = contents.text(key.field).ok_or_else(gone)?;
    if let Some(login) = &key.login {
        check_expiry(file, key, &contents)?;
        let account = login.account.and_then(|field| contents.text(field)?.try_into().ok());
        headers.extend(account.map(|account: HeaderValue| (CHATGPT_ACCOUNT, account)));
    }
    Ok(value.to_owned())
}

fn check_expiry(file: &KeyFile, key: &StoredKey, contents: &KeyFileContents) -> Result<(), String> {
    let has_expired =
        contents.expiry(key).is_some_and(|at| at <= jiff::Timestamp::now().as_second());
    key.login.as_ref().filter(|_| has_expired).map_or(Ok(()), |login| {
        Err(format!(
            "the login in {} has expired, and a run never renews one. This session goes on as soon \
             as you {}",
            file.place, login.cure
        ))
    })
}

/// What to tell the owner as `program` starts, if its login has expired and it would not say so.
pub fn note_for(policy: &Policy, program: &OsStr) -> Option<String> {
    let (file, key) = key_files::named(agents::started_by(program)?.silent_login?)?;
    let contents = read_key_file(policy, file)?;
    check_expiry(file, key, &contents).err()
}
