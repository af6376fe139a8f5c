//! The monitor's rules for a project, as tables.

use std::path::Path;

use taintfs::decide::label::{Ceiling, Label};
use taintfs::decide::level::Level::{self, Confidential, Internal, Public, Restricted};
use taintfs::decide::monitor::{
    Kind, Monitor, Objection, Place, Presence, Reason, Source, Subject, is_listed, presence,
};
use taintfs::decide::policy::{Area, Policy, Project, Purpose};

fn policy(root: &str, level: Level) -> Policy {
    let mut builder = Policy::builder(Internal, "/h")
        .rule("/h/clients", Confidential)
        .rule("/h/clients/app/nda", Restricted)
        .rule("/h/oss", Public)
        .rule("/h/work/globex/keys", Restricted)
        .rule("/h/.ssh", Restricted)
        .rule("/h/.cargo/credentials", Restricted)
        .rule("**/.env", Restricted)
        .area("/h/.cargo", Area::Private)
        .area("/usr", Area::System);
    for (path, purpose) in [
        ("/h/.cargo/bin", Purpose::Public),
        ("/h/.claude", Purpose::History),
        ("/h/.claude/CLAUDE.md", Purpose::Settings),
        ("/h/.claude.json", Purpose::AgentIndex),
        ("/h/.gitconfig", Purpose::GitConfig),
    ] {
        builder.set_purpose(&path.into(), purpose);
    }
    let places = vec![root.into(), Path::new(root).join(".git"), "/h/clients/lib".into()];
    builder.set_project(Project { root: root.into(), label: level.into(), places });
    builder.build()
}

/// A final slash makes it a directory.
fn place(path: &str) -> Place<'_> {
    match path.strip_suffix('/') {
        Some(dir) => Place::dir(dir.as_ref()),
        None => Place::real(path.as_ref()),
    }
}

fn monitor(policy: &Policy) -> Monitor<'_> {
    let label: Label = policy.project().unwrap().label;
    let subject = Subject { taint: label, ceiling: Ceiling(label) };
    Monitor { run: Some(&[]), ..Monitor::new(policy, subject) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Seen {
    Readable,
    Refused,
    Absent,
    Placeholder(Source),
}

#[test]
fn what_a_project_finds_reads_and_lists() {
    use Seen::{Absent, Placeholder, Readable, Refused};
    let policies = [policy("/h/oss/tool", Public), policy("/h/clients/app", Confidential)];
    let (index, config) = (Placeholder(Source::AgentIndex), Placeholder(Source::GitConfig));
    for (path, in_public, in_confidential) in [
        ("/h/", Readable, Readable),
        ("/h/notes/", Refused, Readable),
        ("/h/work/", Refused, Readable),
        ("/h/.ssh/", Refused, Refused),
        ("/h/.tool/", Absent, Readable),
        ("/h/.cargo/", Readable, Readable),
        ("/h/.cargo/registry/", Absent, Readable),
        ("/h/.cargo/credentials", Refused, Refused),
        ("/h/.cargo/bin/cargo", Readable, Readable),
        ("/h/.cargo/bin/.env", Absent, Absent),
        ("/h/.cargo/bin/pip.conf", Absent, Readable),
        ("/h/.claude/", Readable, Readable),
        ("/h/.claude/CLAUDE.md", Absent, Readable),
        ("/h/.claude/projects/", Absent, Absent),
        ("/h/.claude.json", Absent, index),
        ("/h/.claude.json.backup", Absent, Absent),
        ("/h/.bash_history", Absent, Absent),
        ("/h/.gitconfig", config, Readable),
        ("/h/.env", Absent, Absent),
        ("/h/oss/tool/a/.env", Placeholder(Source::Project), Refused),
        ("/h/oss/tool/.env/", Readable, Readable),
        ("/h/oss/tool/.git/info/exclude", Placeholder(Source::GitExclude), Readable),
        ("/h/oss/tool/vendor/.git/info/exclude", Readable, Readable),
        ("/h/clients/app/.env", Refused, Placeholder(Source::Project)),
        ("/h/clients/app/nda", Refused, Refused),
        ("/h/clients/app/nda/.env", Refused, Refused),
    ] {
        for (policy, expected) in policies.iter().zip([in_public, in_confidential]) {
            let seen = match presence(policy, place(path)) {
                Presence::Real if monitor(policy).read(place(path)).is_ok() => Readable,
                Presence::Real => Refused,
                Presence::Absent => Absent,
                Presence::Placeholder(source) => Placeholder(source),
            };
            assert_eq!(seen, expected, "{path} in {:?}", policy.project());
            // One of the owner's rules leads through this directory, so its name may be a secret.
            let is_named = path == "/h/.cargo/" && policy.project().unwrap().root.ends_with("tool");
            let is_unlisted = is_named || matches!(seen, Refused | Absent);
            assert_eq!(is_listed(policy, place(path)), !is_unlisted, "{path}");
        }
    }
}

#[test]
fn where_a_projects_writes_go() {
    let policy = policy("/h/clients/app", Confidential);
    let (real, private) = (Ok(false), Ok(true));
    for (path, expected) in [
        ("/h/clients/app/src", real),
        ("/h/clients/lib/src", real),
        ("/h/clients/other", Err(Reason::OutsideProject)),
        ("/h/clients/application", Err(Reason::OutsideProject)),
        ("/h/oss/leak", Err(Reason::OutsideProject)),
        ("/h/clients/app/nda", Err(Reason::AboveCeiling)),
        ("/h/clients/app/.env", private),
        ("/h/clients/other/.env", Err(Reason::OutsideProject)),
        ("/h/.tool/state", private),
        ("/h/.cargo/bin/cargo", private),
        ("/h/.ssh/config", Err(Reason::OutsideProject)),
        ("/usr/bin/ls", Err(Reason::ReadOnly)),
    ] {
        let outcome = match monitor(&policy).create(place(path), Kind::Other) {
            Ok(()) => Ok(monitor(&policy).writes_to_upper(place(path))),
            Err(Objection::Deny(reason, _)) => Err(reason),
            Err(other) => panic!("{other:?}"),
        };
        assert_eq!(outcome, expected, "{path}");
    }
}
