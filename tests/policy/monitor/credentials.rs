//! What a run finds of files with credentials and of their backups, in the notation of [`super::world`].

use taintfs::decide::level::Level::{Confidential, Internal, Restricted};
use taintfs::decide::monitor::{can_hide_beside, editors_backups};
use taintfs::decide::policy::registries::Format;
use taintfs::decide::policy::{Area, Builder, Origin, Policy, Project, Purpose, Rule, key_files};

use super::project::check_under;

fn machine() -> Builder {
    let mut builder = Policy::builder(Internal, "/h")
        .rule("/h/.aws", Restricted)
        .rule("/h/.netrc.kept", Internal)
        .rule("/h/.high", Confidential)
        .area("/h/.claude", Area::Private)
        .area("/h/.codex", Area::Private)
        .area("/h/.cache", Area::Private)
        .area("/h/.cache/app/own", Area::Private)
        .area("/h/.npmrc", Area::Private);
    builder.add_built_in_rule(&"/h/.netrc.top".into(), Rule::new("", Restricted, Origin::BuiltIn));
    for (path, place, purpose) in [
        ("/h/.codex/auth.json", "~/.codex/auth.json", Purpose::Keys),
        ("/h/.codex/auth.json.moved", "~/.codex/auth.json", Purpose::Keys),
        ("/h/.codex/.credentials.json", "~/.codex/.credentials.json", Purpose::Keys),
        ("/h/.codex/index.json", "~/.claude.json", Purpose::Keys),
        ("/h/.high/index.json", "~/.claude.json", Purpose::AgentIndex),
        ("/h/.high/plain.json", "~/.gemini/settings.json", Purpose::AgentIndex),
        ("/h/.claude/settings.json", "~/.claude/settings.json", Purpose::Settings),
        ("/h/.claude/empty.json", "~/.codex/.credentials.json", Purpose::Settings),
        ("/w/app/auth.json", "~/.codex/auth.json", Purpose::Keys),
    ] {
        let file = key_files::ALL.iter().find(|file| file.place == place).unwrap();
        builder.environment().key_files.push((path.into(), file));
        builder.set_purpose(&path.into(), purpose);
    }
    for path in ["/h/.npmrc", "/w/app/.npmrc"] {
        builder.add_area(&path.into(), Area::Private);
        builder.set_purpose(&path.into(), Purpose::PackageSettings(Format::Npmrc));
    }
    let environment = builder.environment();
    let files = ["/h/.npmrc", "/h/.netrc", "/h/.netrc.other", "/h/.tool/key", "/w/dots/npmrc"];
    environment.credential_files.extend(files.map(Into::into));
    environment.credential_dirs.push("/h/.aws".into());
    environment.start_up_paths.insert("/h/.netrc.env".into());
    builder
}

#[test]
fn backups_are_absent_and_other_neighbours_are_not() {
    let table = "
        run INTERNAL:
        presence /h/.codex/auth.json.bak => Absent
        presence /h/.codex/auth.json.moved => Placeholder(Keys)
        presence /h/.codex/other.json => Real
        presence /h/.claude/settings.json.bak => Real
        presence /h/.netrc => Real
        presence /h/.netrc.work => Absent
        presence /h/.netrc.work/ => Real
        presence /h/.netrc.work/a => Real
        presence /h/.netrc.backup/a => Absent
        presence /h/.netrc-helper.sh => Real
        presence /h/.netrc.top => Real
        presence /h/.netrc.kept => Real
        presence /h/.netrc.other => Real
        presence /h/.netrc.env => Real
        presence /h/.aws~/ => Absent
        presence /h/.aws-2025-01-31/credentials => Absent
        presence /h/.aws-Backup-1.tar.gz => Absent
        presence /h/.aws_aliases => Real
        presence /h/.aws-sam/ => Real
        presence /w/dots/npmrc~ => Absent
        presence /w/dots/npmrc.md => Real
        presence /w/dots/npmrc-2025-01-31 => Absent
        presence /w/dots/npmrc.backup.gz => Absent
        presence /w/dots/npmrc-copy-id => Real
        masked /h/.claude/settings.json.bak => true
        masked /h/.claude/settings.json => false
        masked /h/.claude/notes.bak => false";
    check_under(&machine().build(), table);
}

#[test]
fn backups_can_be_hidden_only_among_private_places() {
    let policy = machine().area("/h/.tool", Area::Dot).build();
    for (store, can_hide) in [
        ("/h/.netrc", true),
        ("/h/.cache/key", true),
        ("/h/.tool/key", false),
        ("/w/app/key", false),
    ] {
        assert_eq!(can_hide_beside(&policy, store.as_ref()), can_hide, "{store}");
    }
}

#[test]
fn editors_name_their_backups_in_three_ways() {
    for (file, backups) in [
        ("/w/netrc", ["/w/netrc~", "/w/#netrc#", "/w/.netrc.swp"]),
        ("/w/.netrc", ["/w/.netrc~", "/w/#.netrc#", "/w/.netrc.swp"]),
    ] {
        let found = editors_backups(file.as_ref());
        assert!(backups.iter().all(|it| found.contains(&it.into())), "{found:?}");
    }
}

#[test]
fn a_run_gets_placeholders_and_lists_none_that_is_empty() {
    let table = "
        run INTERNAL:
        presence /h/.codex/auth.json => Placeholder(Keys)
        presence /h/.codex/auth.json/ => Absent
        presence /h/.npmrc => Placeholder(PackageSettings(Npmrc))
        listed /h/.codex/auth.json => true
        listed /h/.codex/.credentials.json => false
        listed /h/.claude/empty.json => true
        supersedes /h/.codex/auth.json newer => true
        supersedes /h/.codex/index.json newer => false
        filters /h => true
        filters /h/.aws.bak => true
        filters /h/.cache => true
        filters /h/.cache/other => false
        filters /w => false
        filters /w/dots => false
        really-writable /w/app/.npmrc => true
        really-writable /h/.npmrc => false
        really-writable /h/.cache => false
        really-writable /w/app/notes => true
        really-writable /w/app/cache => false";
    check_under(&machine().area("/w/app/cache", Area::Private).build(), table);
}

#[test]
fn so_does_a_project() {
    let mut builder = machine();
    let (root, label) = ("/w/app".into(), Internal.into());
    builder.set_project(Project { root, label, places: vec!["/w/app".into()] });
    let table = "
        run INTERNAL ceiling=INTERNAL:
        presence /w/app/auth.json => Placeholder(Keys)
        presence /h/.high/index.json => Placeholder(AgentIndex)
        presence /h/.high/plain.json => Absent
        filters /w/dots => true
        listed /w/dots/npmrc => true
        listed /w/dots/npmrc~ => false";
    check_under(&builder.build(), table);
}
