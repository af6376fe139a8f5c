//! Takes the variables that a run must not get out of this process's environment, so that nothing
//! built from it later can hold them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::decide::monitor::gate::keys::{Endpoint, placeholder};
use crate::decide::monitor::gate::{Target, Variable};
use crate::decide::policy::providers;
use crate::decide::secret::{self, shell};
use crate::enforce::gate::keys::Offered;
use crate::load::registries;
use crate::os::real;
use crate::os::sys::inherited::set_variable;
use crate::os::text::printable;
use crate::serve::control::Withheld;

/// Servers refuse a longer header.
const MAX_KEY_LENGTH: usize = 8 << 10;

/// The value of `--env`.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let cure = "give a name alone, and set the variable before `taintfs`";
    shell::is_name(text.as_bytes()).then(|| text.to_owned()).ok_or(cure)
}

/// Takes the logins out of the variables that name package mirrors, so that a run gets their addresses.
pub fn drop_mirrors_logins(requested: &[String]) {
    for (name, format, _) in registries::VARIABLES {
        if let Some(urls) = env::var(name).ok().filter(|_| !requested.iter().any(|it| it == name)) {
            set_variable(name.as_ref(), Some(format.without_logins(&urls).as_ref()));
        }
    }
}

/// The caller's variables, for the server to decide on.
pub fn describe(requested: &[String]) -> Vec<Variable> {
    let describe = |(name, value): (OsString, OsString)| Variable {
        looks_secret: secret::is_secret_variable(name.as_encoded_bytes(), value.as_encoded_bytes()),
        is_requested: requested.iter().any(|wanted| name == **wanted),
        endpoint: endpoint(&name),
        name,
    };
    // No function can remove an entry with such a name.
    env::vars_os()
        .filter(|(name, _)| !name.as_encoded_bytes().contains(&b'='))
        .map(describe)
        .collect()
}

fn endpoint(key: &OsStr) -> Option<Endpoint> {
    providers::of_key(key)?.base_urls.iter().find_map(|name| endpoint_in(name))
}

fn endpoint_in(variable: &str) -> Option<Endpoint> {
    let target = Target::of_url(&env::var(variable).ok()?)?;
    Some((target.host().to_owned(), target.port()))
}

/// The values from which the server takes the gate's keys.
pub fn offer() -> Offered {
    // A key that was read from a file often ends in a line break.
    let value = |(name, value): (OsString, OsString)| {
        let value = value.to_str()?.trim();
        let may_be_key = (1..=MAX_KEY_LENGTH).contains(&value.len());
        Some((name.into_string().ok().filter(|_| may_be_key)?, value.to_owned()))
    };
    let urls = providers::ALL.iter().flat_map(|provider| provider.base_urls);
    Offered {
        values: env::vars_os().filter_map(value).collect(),
        endpoints: urls.filter_map(|name| Some(((*name).to_owned(), endpoint_in(name)?))).collect(),
    }
}

/// Removes what the server has withheld, and its copies. Returns the line that says so.
pub fn withhold(
    requested: &[String],
    withheld: Withheld,
    program: &OsStr,
    workdir: &Path,
) -> Option<String> {
    let Withheld { mut names, placeholders, path } = withheld;
    let secrets =
        names.iter().filter_map(env::var_os).chain(placeholders.iter().filter_map(env::var_os));
    let secrets: Vec<_> = secrets.collect();
    // An empty variable tells an agent that there is no key.
    for name in placeholders.iter().filter(|name| env::var_os(name).is_none_or(|it| !it.is_empty()))
    {
        set_variable(name.as_ref(), Some(placeholder(name).as_ref()));
    }
    let is_copy = |variable: &&Variable| {
        let value = env::var_os(&variable.name).unwrap_or_default();
        let holds = |secret: &OsString| {
            secret::holds_copy(value.as_encoded_bytes(), secret.as_encoded_bytes())
        };
        !variable.looks_secret && !variable.is_requested && secrets.iter().any(holds)
    };
    names.extend(describe(requested).iter().filter(is_copy).map(|variable| variable.name.clone()));
    names.iter().for_each(|name| set_variable(name, None));
    names.sort();
    names.dedup();

    // A shell looks both up as it starts, which can be a read of a directory on the way.
    set_variable("OLDPWD".as_ref(), None);
    set_variable("PWD".as_ref(), env::var_os("PWD").and(Some(workdir.as_os_str())));

    // The run gets the session's proxy under these names, so nothing is missing.
    let is_replaced = |name: &&OsString| {
        ["http_proxy", "https_proxy", "all_proxy"]
            .iter()
            .any(|proxy| name.eq_ignore_ascii_case(proxy))
    };
    let mut named: Vec<_> = names.iter().filter(|name| !is_replaced(name)).map(printable).collect();
    named.extend(shorten_path(path, program).then(|| "part of PATH".to_owned()));
    (!named.is_empty()).then(|| format!("withheld {}; `--env NAME` passes one", named.join(", ")))
}

/// Takes the directories off `PATH`, except one that has the command. Returns whether any went.
fn shorten_path(mut dirs: Vec<OsString>, program: &OsStr) -> bool {
    let is_searched = !program.as_encoded_bytes().contains(&b'/');
    dirs.retain(|dir| !(is_searched && real::open(&Path::new(dir).join(program)).is_ok()));
    let Some(path) = env::var_os("PATH").filter(|_| !dirs.is_empty()) else { return false };
    let kept =
        env::split_paths(&path).filter(|dir| !dirs.iter().any(|gone| gone == dir.as_os_str()));
    set_variable(
        "PATH".as_ref(),
        env::join_paths(kept).ok().as_deref().filter(|path| !path.is_empty()),
    );
    true
}
