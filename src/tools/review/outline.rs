//! A policy as a tree of levels and tables of gates, ready to draw. All text is printable.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::shown;
use crate::decide::label::Compartments;
use crate::decide::level::Level;
use crate::decide::monitor::gate;
use crate::decide::policy::{HostPattern, Origin, Policy, Remote, Transport};
use crate::os::real;
use crate::os::text::printable;

/// The note on a built-in name.
pub const BUILT_IN: &str = "built-in policy";

#[derive(Debug, Serialize)]
pub struct Outline {
    pub default: Level,
    /// Each rule follows the one that it lies in.
    pub paths: Vec<Branch>,
    pub names: Vec<Row>,
    pub compartments: Vec<Row>,
    pub servers: Vec<Row>,
    pub channels: Vec<Row>,
    pub hosts: Vec<Row>,
    pub remotes: Vec<Row>,
    pub sockets: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Branch {
    pub path: String,
    pub level: Level,
    pub rule: String,
    /// How many rules it lies in.
    pub depth: usize,
    pub exists: bool,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    /// `None` when nothing may pass.
    pub level: Option<Level>,
    pub note: String,
}

impl Outline {
    pub fn of(policy: &Policy) -> Self {
        let row = |name: &str, level, note: &str| Row {
            name: printable(name),
            level,
            note: note.to_owned(),
        };
        let gates = policy.gates();

        let names = policy.name_rules().into_iter().map(|(_, rule)| {
            let note = match &rule.origin {
                Origin::Implied(reason) => reason,
                Origin::BuiltIn => BUILT_IN,
                _ => "",
            };
            row(rule.key.as_deref().unwrap_or_default(), Some(rule.level), note)
        });
        // Arguments and addresses can hold secrets, so neither is shown.
        let servers = gates.mcp_servers.iter().map(|(name, server)| match &server.transport {
            _ if !server.enabled => row(name, None, "disabled"),
            _ if server.level.is_none() => row(name, None, "UNTRUSTED"),
            Some(Transport::Stdio(command)) => row(name, server.level, &printable(&command.name)),
            Some(Transport::Url(_)) => row(name, server.level, "remote"),
            None => row(name, server.level, ""),
        });
        let channels = gates.channels.iter().flat_map(|(name, channel)| {
            let note = channel
                .deliver
                .as_ref()
                .map_or("no deliver command".to_owned(), |command| printable(&command.name));
            let recipients = channel.recipients.keys().map(move |user| {
                row(
                    &format!("{name} --to {user}"),
                    Some(gate::channel::level(channel, Some(user)).0),
                    "",
                )
            });
            [row(name, Some(channel.level), &note)].into_iter().chain(recipients)
        });

        let remotes = gates.remotes.iter().map(|Remote { url, label, .. }| {
            let note = if label.compartments.is_empty() {
                String::new()
            } else {
                label.compartments.to_string()
            };
            row(&url.to_string(), Some(label.level), &note)
        });

        let host = |pattern: &HostPattern, level, note| row(&pattern.to_string(), level, note);
        let mut hosts = Vec::new();
        hosts.extend(gates.denylist.iter().map(|pattern| host(pattern, None, "denylist")));
        hosts.extend(
            gates.hosts.iter().map(|it| {
                row(&it.pattern.to_string(), Some(it.level), &format!("kind {}", it.kind))
            }),
        );
        hosts.extend(gates.domains.iter().map(|(pattern, level)| host(pattern, Some(*level), "")));
        hosts.extend(gates.allowlist.iter().map(|pattern| {
            host(
                pattern,
                policy.host(pattern.host(), pattern.port().unwrap_or_default()).level,
                "allowlist",
            )
        }));
        hosts.push(row("any other", gates.allowlist.is_empty().then_some(Level::Public), ""));

        let sockets = gates.sockets.iter().map(|(path, socket)| Row {
            name: shown(policy, path),
            level: Some(socket.level),
            note: String::new(),
        });

        Self {
            default: policy.default_level(),
            paths: branches(policy),
            names: names.collect(),
            compartments: policy
                .compartment_places()
                .iter()
                .map(|(path, own)| compartment(policy, path, *own))
                .collect(),
            servers: servers.collect(),
            channels: channels.collect(),
            hosts,
            remotes: remotes.collect(),
            sockets: sockets.collect(),
        }
    }
}

fn compartment(policy: &Policy, path: &Path, own: Option<Compartments>) -> Row {
    let (name, mut note) = match own {
        Some(own) => (shown(policy, path), own.to_string()),
        None => (shown(policy, &path.join("*")), "each child is one".to_owned()),
    };
    if real::open(path).is_err() {
        note.push_str(", but it is not there");
    }
    Row { name, level: Some(policy.classify_entry(path, true).level), note }
}

fn branches(policy: &Policy) -> Vec<Branch> {
    let mut above: Vec<PathBuf> = Vec::new();
    let mut branches = Vec::new();
    for (path, rule) in policy.path_rules() {
        let exists = real::open(&path).is_ok();
        // What taintfs adds for places that are not there would crowd out the owner's rules.
        if exists || !super::rules::is_precaution(rule) && rule.origin.is_stated() {
            above.retain(|dir| path.starts_with(dir));
            let level = policy.classify(&path).level;
            branches.push(Branch {
                path: shown(policy, &path),
                level,
                rule: rule.to_string(),
                depth: above.len(),
                exists,
            });
            above.push(path);
        }
    }
    branches
}
