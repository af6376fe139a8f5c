//! Preparing the known agents for a project's run.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::advice;
use super::run::Launch;
use crate::decide::monitor::gate::Target;
use crate::decide::monitor::gate::agent::{barred_provider, callable_servers};
use crate::decide::policy::{HostKind, Policy, providers};
use crate::enforce::sandbox::{PROVIDED, PROVIDED_BIN};
use crate::load::agents::{self, AGENTS, Agent, Wiring, assigned_value};
use crate::load::git::files;
use crate::load::placeholder::owners_file;
use crate::os::real;
use crate::os::sys::inherited::set_variable;

/// Every agent is wired in, since the command may be a shell that starts one later.
pub(super) fn prepare(launch: &mut Launch, policy: &Policy) -> Result<()> {
    let started = launch.command.first().and_then(|program| agents::started_by(program));
    if let Some(agent) = started {
        take_keys(agent, launch, policy);
        check_provider(agent, launch, policy)?;
    }
    let servers = callable_servers(policy, launch.start);
    for agent in AGENTS {
        let mut wiring = Wiring::new(PROVIDED, &servers);
        (agent.wire)(&mut wiring);
        let Wiring { variables, defaults, files, arguments, preparation, .. } = wiring;
        let defaults = defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none());
        let variables = variables.into_iter().chain(defaults);
        launch.variables.extend(variables.map(|(name, value)| (name, value.into())));
        launch.files.extend(files);

        // A command that is given by its path does not go through the wrapper.
        let is_started = started.is_some_and(|started| started.command == agent.command);
        if is_started && launch.command.first().is_some_and(|program| program != agent.command) {
            launch.command.splice(1..1, arguments.iter().map(OsString::from));
        }
        let has_program = |dir: &PathBuf| real::open(&dir.join(agent.command)).is_ok();
        let needs_wrapper = !arguments.is_empty() || !preparation.is_empty();
        if needs_wrapper && launch.sources.search_path().iter().any(has_program) {
            let script = wrapper(agent, &preparation, &arguments);
            launch.files.push((format!("bin/{}", agent.command), script));
        }
    }
    Ok(())
}

/// A script that runs the next program of the agent's name on `PATH`, with `arguments` first.
fn wrapper(agent: &Agent, preparation: &str, arguments: &[String]) -> String {
    let quoted = arguments.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    format!(
        "#!/bin/sh\n{preparation}\nset -f; IFS=:; rest=\n\
         for dir in $PATH; do [ \"$dir\" = {PROVIDED_BIN} ] || rest=$rest:$dir; done\n\
         PATH=${{rest#:}} exec {} {} \"$@\"\n",
        agent.command,
        quoted.collect::<Vec<_>>().join(" ")
    )
}

/// The texts of those of the owner's files that exist.
fn read_all(places: &[&str], launch: &Launch, policy: &Policy) -> Vec<String> {
    let paths = places.iter().filter_map(|key| launch.sources.spellings(key, policy.home()).pop());
    let texts = paths
        .filter_map(|path| files::read_judged(&owners_file(policy, &path)?, files::MAX_TEXT).ok());
    texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect()
}

/// The run cannot read the agent's `.env` in home. So its providers' keys and URLs, and nothing else of
/// it, become this process's variables, and are then passed or withheld as exported ones are.
fn take_keys(agent: &Agent, launch: &Launch, policy: &Policy) {
    let names = agent.providers.iter().flat_map(|it| it.keys.iter().chain(it.base_urls));
    let texts = read_all(agent.key_files, launch, policy);
    for name in names.filter(|name| env::var_os(name).is_none()) {
        if let Some(value) = texts.iter().find_map(|text| assigned_value(text, name)) {
            set_variable(name.as_ref(), Some(value.as_ref()));
        }
    }
}

fn check_provider(agent: &Agent, launch: &Launch, policy: &Policy) -> Result<()> {
    let mut texts = read_all(agent.provider_settings, launch, policy);
    texts.extend(launch.command.iter().map(|word| word.to_string_lossy().into_owned()));
    let is_in_use =
        |name: &&str| env::var_os(name).is_some() || texts.iter().any(|text| text.contains(name));
    if agent.cloud_variables.iter().any(is_in_use) {
        return Ok(());
    }
    let mut expected = Vec::new();
    for provider in agent.providers {
        match provider.base_urls.iter().find_map(|name| Target::of_url(&env::var(name).ok()?)) {
            Some(target) => expected.insert(0, target),
            None => expected.extend(provider.hosts.iter().flat_map(|host| Target::new(host, 443))),
        }
    }
    let words = texts.iter().flat_map(|text| text.split(['"', '\'', '=', ' ', '\r', '\n']));
    let mentioned: Vec<_> =
        words.filter(|it| it.starts_with("http")).filter_map(Target::of_url).collect();

    let label = launch.start;
    let Some(target) = barred_provider(policy, label, &expected, &mentioned) else { return Ok(()) };
    let host = policy.host(target.host(), target.port());
    // For a name that it does not know, `allow` would choose the kind `read`.
    let apis = agent.providers.iter().filter_map(|it| providers::api_of(it.hosts.first()?));
    let kind = match (host.listed, &apis.collect::<Vec<_>>()[..]) {
        (Some(listed), _) => Some(listed.kind).filter(|kind| *kind == HostKind::Any),
        _ if providers::api_of(target.host()).is_some() => None,
        (_, [api]) => Some(HostKind::Provider(*api)),
        _ => Some(HostKind::Any),
    };
    bail!(
        "{} was not started: this project is {label}, which its provider {target} may not receive ({}). \
         If you trust the provider with it, run `taintfs allow {}{} {}`",
        agent.name,
        host.rule,
        kind.map(|kind| format!("--kind {kind} ")).unwrap_or_default(),
        advice::quoted(&format!(
            "host:{}",
            if target.port() == 443 { target.host().to_owned() } else { target.to_string() }
        )),
        label.level
    )
}
