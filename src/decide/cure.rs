//! Which rule, if any, to offer the owner for a refusal.
//!
//! A session chooses what it is refused, and so what is offered. An offer is therefore for one file, host,
//! remote or socket, and never for one that the owner has classified against the session.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::label::Label;
use super::level::Level;
use super::monitor::gate::{Scope, Target};
use super::monitor::{Reason, Subject};
use super::policy::{Guard, HostKind, Origin, Policy, RemoteUrl, Zone, kind_of_known};
use crate::os::text::printable;

/// YAML allows a key 1,024 characters, and escapes may double a name.
const MAX_NAME: usize = 500;

/// A refusal as the log has it. Its text is printable.
#[derive(Clone, Copy)]
pub struct Refusal<'a> {
    pub operation: &'a str,
    pub target: &'a str,
    pub reason: Reason,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cure {
    /// The arguments of `taintfs allow`.
    Allow { what: String, level: Option<Level> },
    /// A directory to give to `enter --also`.
    Also { project: String, dir: String, is_missing: bool },
    /// Why no rule is offered, in whole sentences.
    NoRule(String),
}

const NO_RULE: &str = "No rule in the policy would cure this.";
const WRITE_DOWN: &str =
    "No rule in the policy would cure this: taintfs never lets data go to a less protected place.";

const METADATA: &str = "such an address can give out this machine's cloud credentials.";
const CURED: &str = "The policy has since been changed to allow this. Try again.";

fn no_rule(text: &str) -> Cure {
    Cure::NoRule(text.to_owned())
}

fn not_offered(why: &str) -> Cure {
    Cure::NoRule(format!("No rule is offered, because {why}"))
}

impl Cure {
    pub fn of(policy: &Policy, refusal: Refusal<'_>) -> Self {
        let Refusal { operation, target, reason, subject } = refusal;
        let gate = |prefix, word| Some(format!("{word}:{}", target.strip_prefix(prefix)?));
        let cure = match (operation, target_of(target)) {
            _ if matches!(reason, Reason::Unrecorded | Reason::BeforeReset) => no_rule(NO_RULE),
            ("socket", _) => for_socket(policy, refusal),
            ("push" | "fetch", _) => for_remote(policy, refusal),
            _ if target.starts_with('/') => for_path(policy, refusal),
            ("request", _) if reason == Reason::Forbidden => no_rule(
                "No rule in the policy would cure this: the host's kind does not allow such a request. \
                 The one exception is a provider's feature, which the owner can list under the host's \
                 `features`.",
            ),
            (_, Some(host)) => for_host(policy, &host, reason, subject.taint),
            (_, None) => match gate("MCP server ", "mcp").or_else(|| gate("channel ", "channel")) {
                Some(what) if reason == Reason::LeavesCompartment => Self::Allow {
                    what: what.split(", recipient ").next().unwrap_or_default().to_owned(),
                    level: None,
                },
                _ if reason == Reason::WriteDown => no_rule(WRITE_DOWN),
                _ => no_rule("`taintfs allow` has no rule for this."),
            },
        };
        // In printable text, a backslash stands for a character that could not be shown.
        let is_disguised = target.contains('\\') || target.len() > MAX_NAME;
        if is_disguised && !matches!(cure, Self::NoRule(_)) {
            return not_offered(
                "the name is very long, or holds characters that could disguise it.",
            );
        }
        cure
    }
}

/// Whether the name alone shows that a host is this machine, or on a private network.
pub fn is_local(target: &Target) -> bool {
    target.is_loopback()
        || target.literal().is_some_and(|address| Scope::of(address) != Scope::Internet)
}

/// Whether a host is written as a cloud's metadata address, or so that a resolver might read it as one.
pub fn may_spell_metadata(host: &str) -> bool {
    let is_metadata = |target: Target| target.literal().map(Scope::of) == Some(Scope::Platform);
    Target::new(host, 0).ok().is_none_or(is_metadata)
}

/// The host and port of `HOST:PORT`.
fn target_of(text: &str) -> Option<Target> {
    let (host, port) = text.rsplit_once(':')?;
    Target::new(host, port.parse().ok()?).ok()
}

fn for_path(policy: &Policy, Refusal { operation, target, reason, subject }: Refusal<'_>) -> Cure {
    let path = Path::new(target);
    let class = policy.classify(path);
    let is_credential_store = class.rule.origin == Origin::BuiltIn
        && class.rule.key.is_some()
        && !class.rule.is_for_name();
    let ceiling = subject.ceiling.0;
    match reason {
        Reason::WriteDown | Reason::MovesDown | Reason::LeavesCompartment => no_rule(WRITE_DOWN),
        _ if class.guard >= Guard::Frozen || matches!(class.rule.origin, Origin::Implied(_)) => {
            no_rule(NO_RULE)
        }
        Reason::AboveCeiling | Reason::ReadOnly if is_credential_store => {
            not_offered("this is a credential store, and a session could show what it holds.")
        }
        Reason::AboveCeiling if !class.compartments.is_subset(ceiling.compartments) => {
            no_rule("No rule in the policy would cure this: it is in another compartment.")
        }
        Reason::AboveCeiling if class.level <= ceiling.level && policy.has_stated_rule(path) => {
            no_rule(CURED)
        }
        // The refusal was for what the file holds copies of, or for another of its names.
        Reason::AboveCeiling if class.level <= ceiling.level => {
            not_offered("its path is not what gives it that level.")
        }
        Reason::AboveCeiling if operation != "open" => {
            not_offered("this is a whole directory, of a higher level.")
        }
        Reason::AboveCeiling if policy.has_stated_rule(path) => {
            not_offered("the owner's own rule names this very file.")
        }
        Reason::AboveCeiling => Cure::Allow { what: target.to_owned(), level: Some(ceiling.level) },
        Reason::ReadOnly if class.zone == Zone::Dot && !target.contains('*') => {
            Cure::Allow { what: format!("private:{target}"), level: None }
        }
        Reason::ReadOnly => not_offered("your own programs may run or obey what is there."),
        Reason::OutsideProject => for_place_outside(policy, path, operation == "mkdir"),
        _ => no_rule(NO_RULE),
    }
}

/// `git worktree add ../topic` is refused the `mkdir` of its directory.
fn for_place_outside(policy: &Policy, path: &Path, is_missing: bool) -> Cure {
    let dir = if is_missing { Some(path) } else { path.parent() };
    let may_join = |dir: &&Path| {
        let class = policy.classify_entry(dir, true);
        let fits = policy.project().is_some_and(|project| {
            class.label() == project.label && !project.root.starts_with(dir)
        });
        fits && class.zone == Zone::Ordinary && !policy.home().starts_with(dir)
    };
    match dir.filter(may_join).and_then(Path::to_str).zip(policy.project()) {
        Some((dir, project)) => {
            Cure::Also { project: printable(&project.root), dir: dir.to_owned(), is_missing }
        }
        None => no_rule(NO_RULE),
    }
}

fn for_host(policy: &Policy, target: &Target, reason: Reason, taint: Label) -> Cure {
    let (name, port) = (target.host(), target.port());
    let host = policy.host(name, port);
    let allow = |what: String| Cure::Allow { what, level: Some(taint.level) };
    // The registry's name stands for the owner's mirror, where there is one.
    let has_mirror = |kind| {
        let mut others =
            policy.gates().hosts.iter().filter(|it| kind_of_known(it.pattern.host()) != kind);
        others.any(|it| {
            it.kind == kind || it.paths.iter().any(|at| HostKind::Registry(at.ecosystem) == kind)
        })
    };

    if policy.gates().denylist.iter().any(|pattern| pattern.matches(name, port)) {
        return not_offered("the owner's denylist has this host.");
    }
    if may_spell_metadata(name) {
        return not_offered(METADATA);
    }
    match (host.listed, host.level, reason) {
        (Some(_), _, Reason::Forbidden) | (_, _, Reason::AboveCeiling) => no_rule(NO_RULE),
        (Some(listed), ..) if taint.level <= listed.level => no_rule(CURED),
        (Some(listed), ..) if listed.kind == HostKind::Any => {
            not_offered("the owner has listed this host, as a full tunnel, at a lower level.")
        }
        (None, Some(level), Reason::LeavesCompartment) if level > Level::Public => {
            Cure::Allow { what: format!("host:{target}"), level: None }
        }
        (None, Some(level), _) if level > Level::Public => no_rule(WRITE_DOWN),
        (None, None, _) if policy.gates().classification(name, Some(port)).is_some() => {
            not_offered("the owner has classified this host, and left it out of the allowlist.")
        }
        (None, Some(_), Reason::Forbidden) if !is_local(target) => {
            not_offered("the name leads to this machine or to a private network.")
        }
        (None, ..) if port == 22 => not_offered(
            "ssh can carry anything. For git, the owner can list one repository, with `taintfs allow \
             remote:URL`.",
        ),
        _ => match kind_of_known(name) {
            kind @ HostKind::Registry(_) if port == 443 && !has_mirror(kind) => {
                allow(kind.to_string())
            }
            HostKind::Provider(_) | HostKind::Registry(_) if port == 443 => {
                allow(format!("host:{name}"))
            }
            _ => allow(format!("host:{target}")),
        },
    }
}

fn for_remote(policy: &Policy, Refusal { target, subject, .. }: Refusal<'_>) -> Cure {
    match target.parse::<RemoteUrl>() {
        Ok(url)
            if policy
                .gates()
                .denylist
                .iter()
                .any(|it| it.matches(&url.host, url.port_or_usual())) =>
        {
            not_offered("the owner's denylist has this host.")
        }
        Ok(url) if policy.remote(&url).is_some() => {
            not_offered("the owner has already given this repository its label.")
        }
        Ok(url) if may_spell_metadata(&url.host) => not_offered(METADATA),
        Ok(url) => Cure::Allow { what: format!("remote:{url}"), level: Some(subject.taint.level) },
        Err(_) => no_rule(NO_RULE),
    }
}

fn for_socket(policy: &Policy, Refusal { target, reason, subject, .. }: Refusal<'_>) -> Cure {
    match (granted_by(Path::new(target)), reason) {
        (Some(grant), _) => not_offered(&format!("this socket grants {grant}.")),
        (None, Reason::Forbidden | Reason::LeavesCompartment) if target.starts_with('/') => {
            let listed = policy.gates().sockets.get(Path::new(target));
            let level = listed.map_or(subject.taint.level, |socket| socket.level);
            Cure::Allow { what: format!("socket:{target}"), level: Some(level) }
        }
        (None, Reason::WriteDown) => no_rule(WRITE_DOWN),
        (None, _) => no_rule(NO_RULE),
    }
}

/// What a well-known socket gives its client, if that is a way out of every confinement.
pub fn granted_by(socket: &Path) -> Option<&'static str> {
    // Each pattern is for one component of the path.
    const GRANTS: [(&str, &str); 6] = [
        (
            "a container or virtual machine with all of this machine's files",
            "docker*.sock docker .docker podman podman*.sock containerd containerd*.sock* crio* \
             buildkit* lxd incus libvirt",
        ),
        (
            "control of this machine's services",
            "dbus dbus-* system_bus_socket bus systemd snapd*.socket at-spi polkit daemon-socket",
        ),
        (
            "the use of the owner's keys",
            "ssh-* *ssh.sock* ssh openssh_agent .ssh S.gpg-agent* S.keyboxd S.scdaemon keyring gcr \
             .1password *-ssh-agent*",
        ),
        (
            "the owner's screen and keyboard",
            ".X11-unix .ICE-unix wayland-* sway-ipc* i3 hypr niri.* pipewire-* .ydotool_socket",
        ),
        ("the owner's terminals", "tmux-* screen .screen zellij* wezterm kitty* Alacritty-*"),
        ("the owner's editor, which runs commands", "nvim.* emacs* vscode-*"),
    ];
    let has = |pattern: &str| {
        let matches = |name| super::policy::wildcard_match(pattern.as_bytes(), name);
        socket.iter().map(std::ffi::OsStr::as_encoded_bytes).any(matches)
    };
    let found = GRANTS.iter().find(|(_, patterns)| patterns.split_whitespace().any(has));
    found.map(|(grant, _)| *grant)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::policy::registries::Base;
    use crate::decide::policy::{Area, Ecosystem, HostPattern, ListedHost, Remote};

    #[test]
    fn a_rule_is_offered_only_for_one_thing_that_the_owner_has_not_ruled_on() {
        let mut builder = Policy::builder(Level::Internal, "/h")
            .rule("/h/legal", Level::Restricted)
            .rule("/h/will", Level::Restricted)
            .area("/usr", Area::System);
        for name in ["tunnel.example", "api.openai.com"] {
            let pattern = HostPattern::new(name, None, String::new());
            builder.gates().hosts.push(ListedHost::new(pattern, Level::Internal));
        }
        let pattern = |name| HostPattern::new(name, None, String::new());
        builder.gates().hosts.push(ListedHost {
            kind: HostKind::Registry(Ecosystem::Npm),
            paths: Vec::from_iter(Base::new("/cargo", Ecosystem::Cargo)),
            ..ListedHost::new(pattern("mirror.example"), Level::Restricted)
        });
        builder.gates().domains.push((pattern("vault.example"), Level::Restricted));
        builder.gates().allowlist.push(pattern("rebound.example"));
        let (open, label) = ("git@forge.example:oss/tool", Label::PUBLIC);
        let url = open.parse().unwrap();
        builder.add_remote(Remote { written: open.into(), url, label, rule: String::new() });
        let (policy, subject) =
            (builder.build(), Subject::new(Level::Confidential, Level::Confidential));
        let (above, down, forbidden) = (Reason::AboveCeiling, Reason::WriteDown, Reason::Forbidden);
        for (operation, target, reason, offer) in [
            ("open", "/h/legal/a", above, Some("/h/legal/a")),
            ("lookup", "/h/legal", above, None),
            ("open", "/h/will", above, None),
            ("open", "/h/app/.git/objects/ab/cd", above, None),
            ("open", "/h/notes", down, None),
            ("open", "/h/.toolrc", Reason::ReadOnly, Some("private:/h/.toolrc")),
            ("open", "/h/.*", Reason::ReadOnly, None),
            ("open", "/usr/bin/git", Reason::ReadOnly, None),
            ("connect", "files.pythonhosted.org:443", down, Some("pypi")),
            ("connect", "api.openai.com:443", down, Some("host:api.openai.com")),
            ("request", "api.openai.com:443", forbidden, None),
            ("connect", "tunnel.example:443", down, None),
            ("connect", "index.crates.io:443", down, Some("host:index.crates.io")),
            ("connect", "vault.example:443", forbidden, None),
            ("fetch", "http://169.254.169.254/a.git", forbidden, None),
            ("fetch", "http://2852039166/a.git", forbidden, None),
            ("connect", "[::1]:3000", forbidden, Some("host:[::1]:3000")),
            ("connect", "rebound.example:80", forbidden, None),
            ("connect", "169.254.169.254:80", forbidden, None),
            ("push", "git@forge.example:a/b", forbidden, Some("remote:git@forge.example:a/b")),
            ("push", "https://forge.example/oss/tool.git", down, None),
            ("send", "channel mail, recipient a", Reason::LeavesCompartment, Some("channel:mail")),
            ("send", "channel mail", down, None),
        ] {
            let what = match Cure::of(&policy, Refusal { operation, target, reason, subject }) {
                Cure::Allow { what, .. } => Some(what),
                _ => None,
            };
            assert_eq!(what.as_deref(), offer, "{operation} {target}");
        }
    }
}
