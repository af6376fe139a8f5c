//! Examples for files with several names and for moving directories, in the notation of [`super::world`].

use std::path::{Path, PathBuf};

use taintfs::decide::monitor::{Kind, Links, Monitor};

use super::world::{check, kind, place, shown};

/// Something is at each path below a directory that moves.
fn ask(monitor: &Monitor, words: &[&str]) -> String {
    let below = |_: &Path| Some(Kind::Other);
    let others = Vec::from_iter(words.iter().skip(2).map(PathBuf::from));
    let alone = Links { place: place(words[1]), last_seen: None, others: &[], incomplete: false };
    shown(match *words {
        ["read-removed", _, seen] => {
            monitor.read_file(Links { last_seen: Some(seen.as_ref()), ..alone })
        }
        ["read-symlink", _] => monitor.read_symlink(alone),
        ["link", _, to] => monitor.link_file(alone, place(to), Kind::Other, false),
        ["trial", from, to, what] => {
            let (size, is_own) = (u64::from(what == "filled"), what != "owners");
            return monitor.is_link_trial(place(from), place(to), size, is_own).to_string();
        }
        ["copy-up", _] => monitor.copy_up(alone, false),
        ["unshare", ..] => monitor.unshare(Links { others: &others, ..alone }),
        ["rename", from, to] => monitor.rename_tree(place(from), place(to), kind(from), below),
        ["moves-up", from, to] => {
            return monitor.moves_up(place(from), to.as_ref(), below).to_string();
        }
        _ => panic!("{words:?}"),
    })
}

#[test]
fn names_of_one_file() {
    let table = "
        run PUBLIC:
        read-removed /w/public/f /w/public/f => ok
        read-removed /w/public/f /w/secret/f => raise CONFIDENTIAL
        read-symlink /w/secret/f => raise CONFIDENTIAL
        link /w/f /w/secret/f => LinkAcrossLevels
        trial /w/f /h/.cache/f empty => true
        trial /w/f /h/.cache/f filled => false
        trial /w/f /h/.cache/f owners => false
        trial /h/.cache/g /h/.cache/f empty => false
        trial /w/f /w/g empty => false
        trial /w/f /w/r/.git/hooks/f empty => false
        copy-up /h/.cache/f => ok
        copy-up /h/.cache/pinned/policy.yaml => Guarded
        unshare /w/f /w/g /w/public/f => ok
        unshare /w/f /w/secret/f => raise CONFIDENTIAL
        unshare #/w/f /w/g => Guarded
        mount PUBLIC:
        trial /w/f /h/.cache/f empty => false";
    check(table, ask);
}

#[test]
fn moving_a_tree() {
    let table = "
        run PUBLIC:
        rename /w/d/ /w/top/ => MovesDown
        rename /w/f /w/top => ok
        rename ^/h/.cache/d/ /w/top/ => ok
        moves-up /w/f /w/secret/f => true
        moves-up ^/h/.cache/f /w/secret/f => false
        moves-up /w/.env/ /w/top/.env => true
        moves-up /w/.env /w/top/.env => false";
    check(table, ask);
}
