//! The first policy for a machine, as `taintfs init` writes it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::decide::level::Level;
use crate::load::agents::{AGENTS, Agent};
use crate::load::config::{self, Sources, defaults};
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
        let exists = |path: &PathBuf| real::open(path).is_ok();
        let (mut credential_stores, mut other_stores) = (Vec::new(), Vec::new());
        for key in defaults::CREDENTIAL_STORES {
            for path in sources.spellings(key, home) {
                let written =
                    path.strip_prefix(home).map_or(path.clone(), |rest| Path::new("~").join(rest));
                let written = written.to_str().map(str::to_owned);
                credential_stores.extend(written.clone().filter(|_| exists(&path)));
                other_stores.extend(written.filter(|written| written != key));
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
    pub fn policy(&self, provider: Level) -> String {
        let mut lines = vec![
            "# The taintfs policy. After an edit, run `taintfs check`, then `taintfs reload`.\n#"
                .to_owned(),
        ];
        lines.extend(GUIDANCE.map(|(level, what)| format!("#   {level:<14}{what}")));
        lines.push(format!(
            "#\n# When in doubt, choose the higher level.\n\n\
             filesystem:\n  default: {}\n  paths:\n    \
             # Your own directories go here. The longest path that matches wins.\n    \
             # \"~/src/open\": PUBLIC\n    # \"~/clients\": CONFIDENTIAL\n    # \"~/legal\": RESTRICTED\n\n    \
             # ~/.ssh, .env files and the other usual credentials are RESTRICTED with no rule here, and\n    \
             # `taintfs check` lists them. To make an exception, name it exactly:\n    \
             # \"~/src/open/.env.test\": PUBLIC",
            defaults::LEVEL
        ));
        let rule =
            |store: &String| format!("    {}: RESTRICTED", serde_json::Value::from(store.as_str()));
        if !self.other_stores.is_empty() {
            lines.push("\n    # Other credentials on this machine.".to_owned());
            lines.extend(self.other_stores.iter().map(rule));
        }

        lines.push(format!(
            "\ntaintfs:\n  \
             # Keeps each client's data in that client's directory, at any level.\n  \
             # compartments: [\"~/clients/*\"]\n\n  \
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

/// Creates the file, readable by its owner alone. It never overwrites, and leaves no partial policy.
pub fn create(place: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let (dir, name) =
            place.parent().zip(place.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let dir = real::create_dir_all(dir, Mode::RWXU)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&dir, name, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).inspect_err(|_| {
            let _ = rustix::fs::unlinkat(&dir, name, AtFlags::empty());
        })
    };
    write().with_context(|| format!("cannot write {}", printable(place)))
}
