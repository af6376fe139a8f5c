//! MCP servers, sockets, and the commands that run outside the confinement.

use std::path::Path;

use super::{Finding, Kind, shown};
use crate::decide::cure;
use crate::decide::level::Level;
use crate::decide::policy::{Command, Guard, McpServer, Origin, Policy, Transport, Zone};
use crate::load::config;
use crate::os::text::printable;

/// Words that give away a kind of server, highest level first.
const USUAL: &[(Level, &str, &[&str])] = &[
    (
        Level::Restricted,
        "databases",
        &[
            "postgres",
            "postgresql",
            "mysql",
            "mariadb",
            "mongodb",
            "mssql",
            "supabase",
            "snowflake",
            "bigquery",
        ],
    ),
    (Level::Restricted, "secret stores", &["1password", "bitwarden", "keepass", "hashicorp"]),
    (Level::Confidential, "private source", &["github", "githubcopilot", "gitlab", "bitbucket"]),
    (Level::Confidential, "mail", &["gmail", "email", "imap", "outlook"]),
    (
        Level::Confidential,
        "customer or financial records",
        &["salesforce", "hubspot", "zendesk", "stripe", "quickbooks", "xero"],
    ),
    (
        Level::Internal,
        "team documents",
        &["slack", "notion", "confluence", "jira", "atlassian", "linear", "gdrive", "obsidian"],
    ),
    (Level::Internal, "local files", &["filesystem"]),
];

pub(super) fn review(policy: &Policy) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, server) in policy.gates().mcp_servers.iter().filter(|(_, server)| server.enabled) {
        let subject = format!("MCP server {}", printable(name));
        let Some(level) = server.level else {
            findings.push(Finding::new(Kind::UntrustedServer, subject, &server.rule));
            continue;
        };
        if let Some((usual, what)) = usual_level(name, server).filter(|&(usual, _)| usual > level) {
            let detail = format!("{level}, but servers of {what} are usually {usual}");
            findings.push(Finding::new(Kind::LowServer, &subject, detail));
        }
        match &server.transport {
            Some(Transport::Stdio(command)) => {
                findings.extend(serves_higher(policy, &subject, level, command));
                findings.extend(review_command(policy, &subject, command));
            }
            Some(Transport::Url(_)) => {}
            None => findings.push(Finding::new(
                Kind::MissingCommand,
                subject,
                "has no `command` or `url`",
            )),
        }
    }
    for path in policy.gates().sockets.keys() {
        let finding = |grant| {
            Finding::new(Kind::PowerfulSocket, shown(policy, path), format!("grants {grant}"))
        };
        findings.extend(cure::granted_by(path).map(finding));
    }
    for (name, channel) in &policy.gates().channels {
        let subject = format!("channel {}", printable(name));
        findings.extend(
            channel.deliver.iter().flat_map(|command| review_command(policy, &subject, command)),
        );
    }
    findings
}

fn usual_level(name: &str, server: &McpServer) -> Option<(Level, &'static str)> {
    let mut names = vec![name];
    match &server.transport {
        Some(Transport::Stdio(command)) => {
            // Only the end of a package's name tells its kind: most are hosted on GitHub.
            let packages =
                command.args.iter().filter(|arg| !arg.starts_with('/')).chain([&command.name]);
            names.extend(packages.filter_map(|package| package.rsplit('/').next()));
        }
        Some(Transport::Url(url)) => names.extend(url.split('/').nth(2)),
        None => {}
    }
    let words: Vec<_> =
        names.iter().flat_map(|name| name.split(|c: char| !c.is_alphanumeric())).collect();
    let is_present = |known: &&str| words.iter().any(|word| word.eq_ignore_ascii_case(known));
    USUAL
        .iter()
        .find(|(.., known)| known.iter().any(is_present))
        .map(|&(level, what, _)| (level, what))
}

/// A server reads the real tree unfiltered, so a directory that it is given must hold nothing higher.
fn serves_higher(
    policy: &Policy,
    subject: &str,
    level: Level,
    command: &Command,
) -> Option<Finding> {
    let given = command.args.iter().map(Path::new).filter(|arg| arg.is_absolute());
    let dirs = given.filter_map(|arg| config::real_path(arg, |_| true).ok());
    let dirs = dirs.filter(|dir| !command.scripts.contains(dir) && !command.code.contains(dir));
    let places = dirs.flat_map(|dir| {
        let below = policy.rule_paths_below(&dir).into_iter().map(|rest| dir.join(rest));
        below.chain([dir.clone()]).collect::<Vec<_>>()
    });
    let counts = |place: &std::path::PathBuf| {
        let class = policy.classify(place);
        let is_stated = matches!(class.rule.origin, Origin::Line { .. });
        class.level > level
            && class.zone != Zone::System
            && (is_stated || crate::os::real::open(place).is_ok())
    };
    // A server's answers are in no compartment.
    if let Some(place) = places.clone().find(|place| {
        !policy.classify(place).compartments.union(policy.compartments_below(place)).is_empty()
    }) {
        let detail = format!(
            "its arguments take in {}, which is or holds a compartment",
            shown(policy, &place)
        );
        return Some(Finding::new(Kind::LowServer, subject, detail));
    }
    let highest = places.filter(counts).max_by_key(|place| policy.classify(place).level)?;
    let high = policy.classify(&highest).level;
    let detail =
        format!("{level}, but its arguments take in {}, which is {high}", shown(policy, &highest));
    Some(Finding::new(Kind::LowServer, subject, detail))
}

fn review_command(policy: &Policy, subject: &str, command: &Command) -> Vec<Finding> {
    if command.program.is_none() {
        let detail = format!("no program {} was found", printable(&command.name));
        return vec![Finding::new(Kind::MissingCommand, subject, detail)];
    }
    if let Some(hazard) = command.hazard() {
        return vec![Finding::new(Kind::MissingCommand, subject, hazard)];
    }
    let is_exposed = |dir: &Path| {
        let class = policy.classify(dir);
        class.zone == Zone::Ordinary && class.guard < Guard::Frozen
    };
    let note =
        |kind, verb, path| Finding::new(kind, subject, format!("{verb} {}", shown(policy, path)));
    let exposed = command.scripts.iter().filter(|script| script.parent().is_some_and(is_exposed));
    let frozen = command.code.iter().map(|dir| note(Kind::FrozenDirectory, "imports from", dir));
    frozen.chain(exposed.map(|script| note(Kind::ExposedCommand, "runs", script))).collect()
}
