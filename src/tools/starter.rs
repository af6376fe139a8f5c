//! The first policy for a machine, as `taintfs init` writes it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::decide::level::Level;
use crate::load::agents::{AGENTS, Agent};
use crate::load::config::{self, Entry, PATHS, Sources, defaults};
use crate::os::real;
use crate::os::text::printable;
use crate::tools::review;

/// What belongs at each level.
pub const GUIDANCE: [(Level, &str); 4] = [
    (Level::Public, "open data"),
    (Level::Internal, "notes and team documents"),
    (Level::Confidential, "mail, customer and financial records, private source"),
    (Level::Restricted, "health, identity and legal records, keys and credentials"),
];

/// Read by npm at every start, so RESTRICTED only where it holds a token.
const NPMRC: &str = "~/.npmrc";

/// One of the owner's directories.
pub struct Directory {
    /// As the policy writes it.
    pub written: String,
    pub level: Level,
    /// Each directory in it is a compartment.
    pub holds_clients: bool,
}

/// What this machine has.
pub struct Machine {
    pub credential_stores: Vec<String>,
    pub agents: Vec<&'static Agent>,
    /// Stores that the built-in rules leave out, or cover only while a variable is set.
    other_stores: Vec<String>,
}

impl Machine {
    pub fn inspect(sources: &Sources) -> Result<Self> {
        let home = sources.home()?;
        let exists = |path: &Path| real::open(path).is_ok();
        let (mut credential_stores, mut other_stores) = (Vec::new(), Vec::new());
        for key in defaults::credential_stores() {
            for path in sources.spellings(key, home) {
                let written =
                    path.strip_prefix(home).map_or(path.clone(), |rest| Path::new("~").join(rest));
                let written = written.to_str().map(str::to_owned);
                credential_stores.extend(written.clone().filter(|_| exists(&path)));
                // A variable such as `XDG_CONFIG_HOME` also moves the stores of tools never installed.
                let is_in_use = path.parent().is_some_and(exists);
                other_stores.extend(written.filter(|written| is_in_use && written != key));
            }
        }
        if sources.spellings(NPMRC, home).iter().any(|path| review::holds_credential(path)) {
            credential_stores.push(NPMRC.to_owned());
            other_stores.push(NPMRC.to_owned());
        }
        let is_installed = |agent: &&Agent| {
            let programs = sources.search_path().iter().map(|dir| dir.join(agent.command));
            let state =
                agent.state.iter().take(1).flat_map(|(dir, _)| sources.spellings(dir, home));
            !agent.hosts.is_empty() && programs.chain(state).any(|path| exists(&path))
        };
        Ok(Self {
            credential_stores,
            other_stores,
            agents: AGENTS.iter().filter(is_installed).collect(),
        })
    }

    /// The policy's text. `provider` is the highest level that a model provider may receive.
    pub fn policy(&self, provider: Level, directories: &[Directory]) -> String {
        let mut lines = vec![
            "# The taintfs policy. `taintfs allow` adds to it. After an edit by hand, run `taintfs check`,\n\
             # then `taintfs reload`.\n#"
                .to_owned(),
        ];
        lines.extend(GUIDANCE.map(|(level, what)| format!("#   {level:<14}{what}")));
        let rule = |key: &str, level| format!("    {}", Entry::new(PATHS, key, level));
        lines.push(format!(
            "#\n# When in doubt, choose the higher level.\n\n\
             filesystem:\n  default: {}\n  paths:\n    \
             # ~/.ssh, .env files and the other usual credentials are RESTRICTED with no rule here, and\n    \
             # `taintfs check` lists them. To make an exception, name it exactly:\n    \
             # \"~/src/open/.env.test\": PUBLIC",
            defaults::LEVEL
        ));
        if !self.other_stores.is_empty() {
            lines.push("\n    # Other credentials on this machine.".to_owned());
            lines.extend(self.other_stores.iter().map(|store| rule(store, Level::Restricted)));
        }

        lines.push("\n    # Your own directories. The longest path that matches wins.".to_owned());
        lines.extend(directories.iter().map(|dir| rule(&dir.written, dir.level)));
        if directories.is_empty() {
            lines
                .push("    # \"~/src/open\": PUBLIC\n    # \"~/clients\": CONFIDENTIAL".to_owned());
        }

        lines.push(
            "\ntaintfs:\n  # Keeps each client's data in that client's directory, at any level."
                .to_owned(),
        );
        let clients = directories.iter().filter(|dir| dir.holds_clients);
        let item = |dir: &Directory| {
            Entry::item(["taintfs", "compartments"], format!("{}/*", dir.written))
        };
        let items: String = clients.map(|dir| format!("\n    {}", item(dir))).collect();
        lines.push(match items.as_str() {
            "" => "  # compartments: [\"~/clients/*\"]".to_owned(),
            items => format!("  compartments:{items}"),
        });
        lines.push(format!(
            "\n  \
             # The highest level that each model provider may receive. In a project at or below that level,\n  \
             # start the agent with:\n  \
             #   {}\n  hosts:",
            self.recipes().join("\n  #   ")
        ));
        let mut listed = BTreeSet::new();
        for agent in &self.agents {
            let hosts = agent.hosts.iter().filter(|host| listed.insert(**host));
            lines.extend(hosts.map(|host| format!("    \"{host}\": {provider}  # {}", agent.name)));
        }
        if listed.is_empty() {
            lines.push(format!("    # \"api.anthropic.com\": {provider}"));
        }
        lines.join("\n") + "\n"
    }

    /// The command that starts each agent, or a shell when there is none.
    pub fn recipes(&self) -> Vec<String> {
        let shell = self.agents.is_empty().then_some("bash");
        let commands = self.agents.iter().map(|agent| agent.command).chain(shell);
        commands.map(|command| format!("taintfs enter -- {command}")).collect()
    }
}

/// Where the new policy goes. Fails if it would replace a policy, or take the place of one in force.
pub fn free_place(sources: &Sources) -> Result<PathBuf> {
    let place = sources.preferred_place();
    let taken = real::open(&place).is_ok() || real::read_link(&place).is_ok();
    if let Some(existing) =
        if taken { Some(place.clone()) } else { config::locate(sources).unwrap_or(None) }
    {
        bail!(
            "{} is already the policy; edit it, or see what a new one would hold with `taintfs init --print`",
            printable(existing)
        );
    }
    Ok(place)
}
