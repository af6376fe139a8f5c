//! An example on each side of each rule for a project's session, in the notation of [`super::world`].

use std::path::Path;

use taintfs::decide::level::Level::{Confidential, Internal, Public, Restricted};
use taintfs::decide::monitor::{self, Key, Monitor};
use taintfs::decide::policy::{Area, Builder, Guard, Origin, Policy, Project, Purpose, Rule};

use super::world::{check, kind, place, shown};

/// Home, like all that no rule covers, is above the project's label.
fn machine() -> Builder {
    let mut builder = Policy::builder(Confidential, "/h")
        .rule("/w/c/acme", Internal)
        .rule("/w/c/acme/hr", Confidential)
        .rule("/w/c/globex", Confidential)
        .rule("/w/notes", Internal)
        .rule("/w/public", Public)
        .rule("/w/public/also", Internal)
        .rule("/w/vault", Restricted)
        .rule("/w/vault/also", Internal)
        .rule("/h/.ssh", Restricted)
        .rule("/h/.ssh/old", Restricted)
        .rule("/h/.tool", Internal)
        .rule("/h/.app", Internal)
        .rule("/h/.zsh_history", Internal)
        .rule("/h/.agent.json", Internal)
        .rule("/h/.config/git/config", Internal)
        .rule("/h/tools/licence", Restricted)
        .rule("**/.env", Restricted)
        .rule("**/*.note", Internal)
        .area("/usr", Area::System)
        .area("/h/.cache", Area::Private)
        .guard("/h/.config/taintfs/policy.yaml", Guard::Frozen)
        .guard("/w/c/acme/pinned/.env/policy.yaml", Guard::Frozen)
        .guard("/w/public/state", Guard::Hidden);
    for (path, purpose) in [
        ("/h/.cargo/bin", Purpose::Public),
        ("/w/vault/bin", Purpose::Public),
        ("/h/tools", Purpose::Public),
        ("/w/public/tools", Purpose::Public),
        ("/h/.app", Purpose::State),
        ("/h/.app/bin", Purpose::Public),
        ("/h/.old_history/bin", Purpose::Public),
        ("/h/.cache/settings", Purpose::Settings),
        ("/h/chats", Purpose::History),
        ("/h/chats/old", Purpose::History),
        ("/h/.browser/crashes", Purpose::Incidental),
        ("/h/.agent.json", Purpose::AgentIndex),
        ("/h/.higher-agent.json", Purpose::AgentIndex),
        ("/h/.gitconfig", Purpose::GitConfig),
        ("/h/.config/git/config", Purpose::GitConfig),
    ] {
        builder.set_purpose(&path.into(), purpose);
    }
    builder
}

pub fn check_under(policy: &Policy, table: &str) {
    check(table, |monitor, words| {
        let monitor = Monitor { policy, ..*monitor };
        match *words {
            ["presence", at] => format!("{:?}", monitor::presence(policy, place(at))),
            ["filters", dir] => monitor::filters_listing(policy, Path::new(dir)).to_string(),
            ["listed", at] => monitor::is_listed(policy, place(at)).to_string(),
            ["has-placeholder", at] => monitor::has_placeholder(policy, place(at)).to_string(),
            ["masked", at] => monitor::is_masked_version(policy, at.as_ref()).to_string(),
            ["really-writable", at] => {
                monitor::is_really_writable(policy, &[], at.as_ref()).to_string()
            }
            ["writable", dir] => {
                monitor::is_writable_in_project(policy, Path::new(dir)).to_string()
            }
            ["goes-to-upper", at] => monitor.creates_in_upper(place(at), kind(at)).to_string(),
            ["read", at] => shown(monitor.read(place(at))),
            ["find", dir, entry] => shown(monitor.find(place(dir), place(entry))),
            ["create", at] => shown(monitor.create(place(at), kind(at))),
            ["harmless", at] => monitor::is_harmless_file(policy, Path::new(at)).to_string(),
            ["owners-link", at] => monitor::are_owners_links(policy, &[at.into()]).to_string(),
            ["hears-name", dir, at] => monitor.may_hear_of_name(place(dir), place(at)).to_string(),
            ["hears-contents", dir, at] => {
                monitor.may_hear_of_contents(place(dir), place(at)).to_string()
            }
            ["derived", at] => monitor::is_derived(policy, Path::new(at)).to_string(),
            ["derive", at] => shown(monitor.derive(place(at))),
            ["supersedes", at, age] => monitor.supersedes(place(at), age == "newer").to_string(),
            ["cut-off", file, workdir] => {
                monitor.is_cut_off_by(file.as_ref(), workdir.as_ref()).to_string()
            }
            _ => panic!("{words:?}"),
        }
    });
}

fn check_in_project(table: &str) {
    let mut builder = machine();
    let places = vec![
        "/w/c/acme".into(),
        "/w/c/acme/.git".into(),
        "/w/public/also".into(),
        "/w/vault/also".into(),
    ];
    builder.set_project(Project {
        root: "/w/c/acme".into(),
        label: "INTERNAL".parse().unwrap(),
        places,
    });
    check_under(&builder.build(), table);
}

#[test]
fn what_is_there() {
    check_in_project(
        "run INTERNAL ceiling=INTERNAL:
        presence /w/c/acme/f => Real
        presence /w/c/acme/.env => Placeholder(Project)
        presence ^/w/c/acme/.env => Real
        presence /w/c/acme/.git/info/exclude => Placeholder(GitExclude)
        presence /w/c/acme/.git/info/other => Real
        presence /w/c/acme/docs/info/exclude => Real
        presence /w/c/acme/info/exclude => Real
        owners-link /h/.agent.json => true
        owners-link /w/c/acme/link => false
        presence /h/.old_history/ => Real
        presence /w/c/acme/hr => Real
        presence /w/c/acme/hr/.env => Real
        presence /w/c/acme/pinned/.env => Real
        has-placeholder ^/w/c/acme/.env => true
        has-placeholder /w/c/acme/f => false
        presence /w/c/.env => Absent
        presence /w/c/other => Real
        presence /w/public/a.note => Real
        presence /w/notes/.env => Real
        presence /h/letter => Real
        presence /h/.other/ => Absent
        presence /h/.config/taintfs/policy.yaml => Real
        presence /h/.zsh_history => Absent
        presence /h/chats/ => Absent
        presence /h/.cargo/ => Real
        presence /h/.cargo => Absent
        presence /h/.cargo/bin/cargo => Real
        presence /h/.cargo/bin/.env => Absent
        presence /h/.agent.json => Placeholder(AgentIndex)
        presence /h/.higher-agent.json => Absent
        presence /h/.gitconfig => Placeholder(GitConfig)
        presence /h/.config/git/config => Real",
    );
}

#[test]
fn what_is_listed() {
    check_in_project(
        "run INTERNAL ceiling=INTERNAL:
        filters /w/c => true
        filters /h => true
        filters /h/.cache => true
        filters /w/c/acme => false
        filters /w/notes => false
        listed /w/c/ => true
        listed /w/c/globex/ => false
        listed /w/notes/ => true
        listed /w/c/acme/.env => true
        listed /w/public/state/ => false
        listed /h/ => false
        listed /h/letter => false
        listed /h/.zsh_history => false
        listed /h/.cargo/ => true
        listed /h/.app/ => true
        listed /h/tools/ => true",
    );
}

#[test]
fn what_a_watcher_hears() {
    check_in_project(
        "run INTERNAL ceiling=INTERNAL:
        hears-name /w/c/acme/ /w/c/acme/f => true
        hears-name /w/c/acme/ ^/w/c/acme/f => false
        hears-name /w/c/acme/ /w/c/acme/.taintfs-draft-1 => false
        hears-name /w/c/acme/ /w/c/acme/.env => false
        hears-name /h/ /h/tools/ => true
        hears-name /h/ /h/.ssh/ => false
        hears-name /w/c/ /w/c/globex/ => false
        hears-name /w/c/acme/ /w/c/acme/hr => true
        hears-contents /w/c/acme/ /w/c/acme/hr => false
        hears-contents /w/c/acme/ /w/c/acme/f => true
        hears-contents /w/c/acme/ ^/w/c/acme/f => false",
    );
    check_under(
        &machine().build(),
        "run PUBLIC:
        hears-name /w/public/ /w/public/f => true
        hears-name /w/public/ /w/public/state/ => false
        hears-name /w/notes/ /w/notes/f => false",
    );
}

#[test]
fn what_is_read() {
    check_in_project(
        "run PUBLIC ceiling=INTERNAL:
        read /h/tools/program => ok
        read /h/letter => AboveCeiling
        read /w/c/ => ok
        read /w/c/acme/ => raise INTERNAL
        read /h/.ssh/ => AboveCeiling
        find /w/vault/ /w/vault/other => AboveCeiling
        find /w/vault/ /w/vault/bin/ => ok
        find /w/vault/bin/ /w/vault/bin/pip.conf => ok",
    );
}

#[test]
fn where_writes_go() {
    check_in_project(
        "run INTERNAL ceiling=INTERNAL:
        writable /w/c/acme => true
        writable /w/notes => false
        create /w/c/acme/f => ok
        create /w/notes/f => OutsideProject
        create /usr/f => ReadOnly
        create /w/c/acme/.taintfs-draft-1 => ReadOnly
        create /h/.cache/f => ok
        create /h/.tool/f => ok
        create /h/.ssh/config => OutsideProject
        create ^/h/.ssh/config => ok
        goes-to-upper /w/c/acme/.env => true
        goes-to-upper /w/c/acme/f => false",
    );
}

#[test]
fn without_a_project() {
    let table = "
        run PUBLIC:
        presence /h/.browser/crashes/a => Absent
        presence /h/.zsh_history => Real
        filters /h/.browser/crashes => true
        filters /h => false
        listed /h/.browser/crashes/a => false
        listed /h/letter => true
        writable /w/notes => false
        read /h/tools/program => raise CONFIDENTIAL
        create /h/tools/program => ReadOnly
        create /w/public/tools/program => ok";
    check_under(&machine().build(), table);
}

#[test]
fn the_owners_settings_and_the_sessions_copies() {
    let table = "
        run PUBLIC:
        harmless /h/tools/config => true
        harmless /w/public/config => true
        harmless /h/letter => false
        derived /h/.cache/settings/deep/f => true
        derived /h/.cache/f => true
        derived /h/.cache/deep/f => false
        derived /h/letter => false
        derive /h/.cache/f => ok
        derive /h/.config/taintfs/policy.yaml => Guarded
        supersedes /h/.cache/settings newer => true
        supersedes /h/.cache/settings older => false
        supersedes /h/.cache/f newer => false
        cut-off /h/.gitconfig /w/notes => true
        cut-off /h/.gitconfig /w/c/globex => false
        cut-off /h/.config/git/config /w/public => false
        run PUBLIC ceiling=INTERNAL:
        supersedes /h/.cache/settings newer => false
        cut-off /h/.gitconfig /w/c/globex => true";
    check_under(&machine().build(), table);
    check_in_project(
        "run PUBLIC:
        derived /w/c/acme/.env => true
        supersedes /h/.cache/settings newer => false
        cut-off /h/.gitconfig /w/notes => false",
    );
}

#[test]
fn only_listed_keys_of_gits_are_harmless() {
    let is_harmless = |section: &str, subsection: Option<&str>, name: &str| {
        let (section, subsection, name) = (section.into(), subsection.map(Into::into), name.into());
        monitor::is_harmless_user_setting(&Key { section, subsection, name })
    };
    assert!(is_harmless("user", None, "name") && !is_harmless("user", Some("a"), "name"));
    assert!(is_harmless("user", None, "signingkey") && !is_harmless("gpg", None, "program"));
    assert!(!is_harmless("gpg", Some("ssh"), "format") && !is_harmless("alias", None, "name"));
}

#[test]
fn names_above_the_label_have_placeholders() {
    let mut builder = machine();
    builder.add_built_in_name_rule(b".netrc", Rule::new("**/.netrc", Restricted, Origin::BuiltIn));
    let (root, label) = ("/w/c/acme".into(), "INTERNAL".parse().unwrap());
    builder.set_project(Project { root, label, places: Vec::new() });
    let policy = builder.build();
    assert_eq!(monitor::placeholder_names(&policy), [(&b".env"[..], false), (b".netrc", true)]);
}

#[test]
fn only_some_settings_of_a_harmless_section_are_harmless() {
    let key = |name: &str| Key { section: "core".into(), subsection: None, name: name.into() };
    let names = ["eol", "fsmonitor"];
    assert_eq!(names.map(|name| monitor::is_harmless_user_setting(&key(name))), [true, false]);
}
