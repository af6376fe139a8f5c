//! From what the owner names to the narrowest entries of the policy, for `taintfs allow`. Nothing here
//! changes a file.

mod hosts;
mod paths;
mod project;
mod proposal;
mod what;

use anyhow::{Context, Result, ensure};

pub use paths::{ensure_no_symlink, pin};
pub use proposal::Proposal;
pub use what::{What, absolute};

use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;
use crate::decide::policy::{HostKind, Policy, RemoteUrl, Scheme};
use crate::load::config::{Entry, NewValue};
use crate::load::registries::Owner;
use crate::os::text::printable;

const SHARED: [&str; 2] = ["taintfs", "shared"];

/// What a proposal depends on.
#[derive(Clone, Copy)]
pub struct Wish<'w> {
    pub policy: &'w Policy,
    /// The label that the owner gave.
    pub given: Option<Label>,
    /// The label of the session, or else of the working directory.
    pub here: Label,
    /// The kind that the owner gave a host.
    pub kind: Option<HostKind>,
}

impl Wish<'_> {
    pub fn propose(self, what: &What) -> Result<Proposal> {
        let is_host = matches!(what, What::Host(..));
        ensure!(is_host || self.kind.is_none(), "only a host has a --kind");
        let takes_level = !matches!(
            what,
            What::Private(_) | What::Writable(_) | What::Shared(_) | What::Finding(_)
        );
        ensure!(takes_level || self.given.is_none(), "this takes no level");
        ensure!(
            matches!(what, What::Remote(_))
                || self.given.is_none_or(|it| it.compartments.is_empty()),
            "only a remote is given a compartment; write the level alone"
        );
        match what {
            What::Path(path) => self.path(path),
            What::Private(path) => self.area(path, true),
            What::Writable(path) => self.area(path, false),
            What::Socket(path) => self.socket(path),
            What::Host(host, port) => self.host(host, *port),
            What::Registry(ecosystem) => {
                self.registry(*ecosystem, &Owner::from_env(self.policy).hosts(*ecosystem))
            }
            What::Remote(url) => Ok(self.remote(url)),
            What::Variable(name) => Ok(self.variable(name)),
            What::Shared(gate) => Ok(shared(gate)),
            What::Finding(id) => Ok(Proposal::new(
                Entry::item(["taintfs", "acknowledged"], id),
                "`taintfs check` will no longer report this finding. No level changes.",
            )),
        }
    }

    fn level(self) -> Level {
        self.given.unwrap_or(self.here).level
    }

    /// Unless the owner says otherwise, a repository at the project's level is in its compartments.
    pub fn remote(self, url: &RemoteUrl) -> Proposal {
        let compartments = match self.given {
            Some(given) if !given.compartments.is_empty() => given.compartments,
            _ if self.level() >= self.here.level => self.here.compartments,
            _ => Compartments::NONE,
        };
        let listed = self.policy.remote(url);
        let key = listed.map_or_else(|| url.to_string(), |remote| remote.written.clone());
        let mut entry = Entry::new(["taintfs", "remotes"], key, self.level());
        match compartments.names() {
            [] if listed.is_none_or(|remote| remote.label.compartments.is_empty()) => {}
            [name] => entry = entry.with("compartment", NewValue::text(name)),
            names => {
                let names = names.iter().map(ToString::to_string).collect();
                entry = entry.with("compartment", NewValue::List(names));
            }
        }
        let label = Label { level: self.level(), compartments };
        let opens = format!(
            "Sessions may push {label} data to this one repository, and fetch from it as {label}, with \
             your git credentials."
        );
        let warning = match label.level {
            Level::Public => {
                "if the repository is private, every session could read it.".to_owned()
            }
            _ => format!(
                "everyone who can read the repository must be trusted with {label}. A public one is PUBLIC."
            ),
        };
        let now = listed.map(|remote| format!("this takes the place of {}.", remote.rule));
        let is_plain = matches!(url.scheme, Scheme::Http | Scheme::Git);
        let moved = is_plain.then(|| hosts::unverified(&url.host));
        Proposal::new(entry, opens).warn(Some(warning)).warn(moved).warn(now)
    }

    fn variable(self, name: &str) -> Proposal {
        let level = self.level();
        let opens = format!(
            "Runs whose ceiling allows {level} get the value of {name}, start at {level} or above, and \
             can show it wherever {level} data may go."
        );
        Proposal::new(Entry::new(["taintfs", "env"], name, level), opens)
    }
}

fn shared(gate: &str) -> Proposal {
    let opens = format!(
        "{} may receive the data of every compartment, up to its level. What one client's session \
         leaves there, another's can read.",
        printable(gate)
    );
    Proposal::new(Entry::item(SHARED, gate), opens)
}

/// `text` with all of the entries.
pub fn put_in(text: &str, entries: &[Entry]) -> Result<String> {
    entries.iter().try_fold(text.to_owned(), |text, entry| {
        entry.put_in(&text).with_context(|| {
            format!(
                "the entry cannot be added without changing something else, as when an alias shares the \
                 section; put `{entry}` under `{}` by hand",
                entry.section.join(".")
            )
        })
    })
}
