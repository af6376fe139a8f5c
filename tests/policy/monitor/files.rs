//! An example on each side of each rule for files, in the notation of [`super::world`].

use taintfs::decide::level::Level;
use taintfs::decide::monitor::{Monitor, Subject};
use taintfs::decide::policy::{Area, Policy};

use super::world::{check, kind, place, shown};

fn ask(monitor: &Monitor, words: &[&str]) -> String {
    shown(match *words {
        ["read", at] => monitor.read(place(at)),
        ["read-link", at] => monitor.read_link(place(at)),
        ["find", dir, entry] => monitor.find(place(dir), place(entry)),
        ["write", at] => monitor.write(place(at)),
        ["create", at] => monitor.create(place(at), kind(at)),
        ["remove", at] => monitor.remove(place(at)),
        ["rename", from, to] => monitor.rename(place(from), place(to), kind(from)),
        ["link", from, to] => monitor.link(place(from), place(to), kind(from), false),
        ["link-nameless", from, to] => monitor.link(place(from), place(to), kind(from), true),
        ["read-unknown", at] => monitor.read_unknown_name(place(at)),
        ["write-unknown", at] => monitor.write_unknown_name(place(at)),
        ["link-unknown", at] => monitor.link_unknown_name(place(at)),
        ["goes-to-upper", at] => return monitor.creates_in_upper(place(at), kind(at)).to_string(),
        ["writes-to-upper", at] => return monitor.writes_to_upper(place(at)).to_string(),
        _ => panic!("{words:?}"),
    })
}

#[test]
fn reading() {
    let table = "
        mount PUBLIC:
        read /w/state/taint => Guarded
        read +/usr/bin/ls => raise INTERNAL
        read-link /w/secret/link => ok
        read-link /w/secret/other => raise CONFIDENTIAL
        read-unknown /w/public/f => raise RESTRICTED
        run PUBLIC:
        read +/usr/bin/ls => ok
        read /usr/private => raise INTERNAL
        read +/w/f => raise INTERNAL
        read /h/.cache/secret => raise CONFIDENTIAL
        read ^/h/.cache/secret => ok
        run PUBLIC ceiling=CONFIDENTIAL:
        read-unknown /w/public/f => AboveCeiling";
    check(table, ask);
}

#[test]
fn finding_a_name() {
    let table = "
        run PUBLIC:
        find /w/ /w/f => ok
        find /w/ /w/state => Guarded
        find /w/secret/ /w/secret/f => raise CONFIDENTIAL
        find /w/secret/ /w/secret/built-in => raise CONFIDENTIAL
        find /w/secret/ /w/secret/open => ok
        find /w/secret/ /w/secret/link => ok
        find /h/.cache/secret/ ^/h/.cache/secret/f => ok";
    check(table, ask);
}

#[test]
fn writing() {
    let table = "
        mount PUBLIC:
        write /w/f => ok
        write #/w/f => Guarded
        write /w/pinned/policy.yaml => Guarded
        write /w/state/taint => Guarded
        write /usr/bin/ls => ReadOnly
        write /h/.profile => ok
        write /h/.cache/f => ok
        write-unknown /w/f => ok
        link-unknown /w/f => LinkAcrossLevels
        mount PUBLIC before-reset=INTERNAL:
        write-unknown /w/f => UnknownNames
        run RESTRICTED:
        write /usr/bin/ls => ReadOnly
        write /h/.profile => ReadOnly
        write /h/.cache/f => ReadOnly
        write ^/h/.cache/f => ok
        write-unknown /w/top/f => UnknownNames
        write-unknown ^/h/.cache/f => ok";
    check(table, ask);
}

#[test]
fn where_a_change_goes() {
    let table = "
        mount PUBLIC:
        goes-to-upper /h/.cache/f => false
        goes-to-upper ^/h/.cache/f => false
        create /usr/lib/tool/ => ReadOnly
        run PUBLIC:
        goes-to-upper /h/.cache/f => true
        writes-to-upper /h/.cache/f => true
        writes-to-upper /w/f => false
        writes-to-upper ^/w/f => true
        writes-to-upper /h/.local/ => true
        goes-to-upper /h/.local/ => true
        goes-to-upper /h/.local => false
        goes-to-upper /h/.other/ => false
        goes-to-upper /h/ => false
        run PUBLIC in=/h:
        write /h/.profile => ReadOnly
        goes-to-upper /h/.cache/f => true
        run PUBLIC in=/h/.cache/project:
        goes-to-upper /h/.cache/project/f => false
        goes-to-upper /h/.cache/other/f => true
        run PUBLIC in=/h/.dotfiles/project:
        write /h/.dotfiles/project/f => ok
        write /h/.dotfiles/f => ReadOnly
        create /h/.dotfiles/project/ => ReadOnly";
    check(table, ask);
}

#[test]
fn making_and_removing_names() {
    let table = "
        mount PUBLIC:
        create /w/pinned/ => ok
        create /w/pinned => Guarded
        remove /w/pinned/ => Guarded
        remove /w/pinned/other => ok
        create /w/top => ok
        create @/w/top => Guarded
        run PUBLIC:
        create /h/.config/app/ => ok
        create @/h/.cache/secret => ok
        create /h/.cache/pinned => ok
        remove /h/.cache/pinned/ => ok
        run PUBLIC ceiling=CONFIDENTIAL:
        create /w/secret/open/ => ok
        create /w/top/open/ => AboveCeiling
        run RESTRICTED:
        create /h/.cache/f => ok
        create /w/public/.env => WriteDown";
    check(table, ask);
}

#[test]
fn renaming() {
    let table = "
        mount PUBLIC:
        rename /w/f /w/secret/f => ok
        rename /w/f /w/g => ok
        rename /w/secret/d/ /w/.env/ => MovesDown
        rename /w/secret/f /w/f => MovesDown
        rename /w/.env/ /w/venv/ => MovesDown
        rename /w/pinned/ /w/other/ => Guarded
        rename /w/other/ /w/pinned/ => Guarded
        rename @/w/f /w/top => Guarded
        run PUBLIC:
        rename ^/h/.cache/secret/f /h/.cache/f => ok
        rename /h/.cache/secret/f /h/.cache/f => MovesDown
        rename ^/h/.cache/secret/f /w/f => MovesDown";
    check(table, ask);
}

#[test]
fn linking() {
    let table = "
        mount PUBLIC:
        link /w/f /w/g => ok
        link /w/f /w/secret/g => LinkAcrossLevels
        link-nameless /w/f /w/secret/g => ok
        link-nameless /w/f /w/public/g => LinkAcrossLevels
        link /w/pinned/policy.yaml /w/g => Guarded
        link /w/f /usr/g => ReadOnly
        link /w/f /w/r/.git/hooks/pre-push => RunsOutside
        run PUBLIC:
        link ^/h/.cache/f /h/.cache/secret/g => ok
        link /h/.cache/f /h/.cache/g => LinkAcrossLevels
        link /w/f /h/.cache/g => LinkAcrossLevels
        link ^/h/.cache/f /w/g => LinkAcrossLevels
        link /usr/f /w/g => LinkAcrossLevels
        run CONFIDENTIAL:
        link /w/f /w/g => WriteDown";
    check(table, ask);
}

#[test]
fn a_mount_may_write_to_a_system_directory_that_is_public() {
    let policy = Policy::builder(Level::Public, "/h").area("/usr", Area::System).build();
    let monitor = Monitor::new(&policy, Subject::new(Level::Public, Level::Public));
    assert_eq!(monitor.write(place("/usr/f")), Ok(()));
}
