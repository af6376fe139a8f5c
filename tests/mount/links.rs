//! Files with very many names, or with one in an installer's cache.

use std::fs;

use crate::common::*;

#[test]
fn a_file_with_more_names_than_the_server_has_descriptors_can_be_changed() {
    let ws = Workspace::new();
    for number in 0..400 {
        fs::create_dir(ws.real(format!("internal/{number}"))).unwrap();
        fs::hard_link(ws.real("internal/file"), ws.real(format!("internal/{number}/link")))
            .unwrap();
    }
    ws.sh("prlimit --nofile=256 taintfs mount work --session agent").ok();
    let m = Mount { ws: &ws, session: "agent".into(), point: ws.work() };
    m.raise(Level::Internal);
    m.write("internal/7/link", "all");
    assert_eq!(ws.read("internal/file"), "all");
    fs::hard_link(ws.real("internal/file"), ws.real("public/link")).unwrap();
    assert_refused(fs::write(m.path("internal/8/link"), "secret"));
    assert_eq!(ws.read("public/link"), "all");
}

#[test]
fn the_name_that_a_read_comes_through_counts_however_many_there_are() {
    let ws = Workspace::with_policy("    \"**/.env\": RESTRICTED");
    ws.sh("cd work/public; for n in $(seq 100) .env; do ln file $n; done").ok();
    let m = ws.mount("agent");
    m.sh("cd public; cat $(seq 100); stat .env $(seq 100)").ok();
    m.reset();
    m.read("public/.env");
    assert_eq!(m.taint(), Level::Restricted);
}

const UV: &str = "
    cache=~/.cache/uv/archive-v0/x; venv=work/confidential/.venv/lib/site-packages
    mkdir -p $cache $venv; for f in mode time text same; do echo cached > $cache/$f; done
    ln $cache/* $venv";
const CHANGE: &str = "cd confidential/.venv/lib/site-packages
    chmod 700 mode; touch -d 2001-01-01 time; cat ../../../file >> text; cat text";

#[test]
fn a_file_that_is_linked_to_a_cache_gets_its_own_copy_when_it_is_changed() {
    for in_a_run in [false, true] {
        let ws = Workspace::new();
        ws.sh(UV).ok();
        let cache = || ws.sh("cd ~/.cache/uv/*/x; stat -c '%n %a %Y' *; cat *").ok();
        let before = cache();
        let changed = if in_a_run { ws.run(&[], CHANGE) } else { ws.mount("agent").sh(CHANGE) };
        let text = format!("cached\n{}", contents(Level::Confidential));
        assert_eq!(changed.ok(), text);
        assert_eq!(cache(), before);
        let venv = "cd work/confidential/.venv/*/*; stat -c '%n %h' $(ls -A); stat -c %a mode; date -r time +%Y; cat mode text";
        assert_eq!(
            ws.sh(venv).ok(),
            format!("mode 1\nsame 2\ntext 1\ntime 1\n700\n2001\ncached\n{text}")
        );
    }
}

#[test]
fn a_link_to_a_cache_does_not_make_a_lower_file_writable() {
    let ws = Workspace::new();
    ws.sh("mkdir ~/.cache; ln work/internal/file ~/.cache/file").ok();
    let before = snapshot(ws.real("internal"));
    for change in ["echo secret >> internal/file", "chmod 700 internal/file"] {
        ws.run(&[], &format!("cat confidential/file; {change}")).fails();
    }
    assert_eq!(snapshot(ws.real("internal")), before);
    ws.run(&[], "cat internal/file; printf own > internal/file").ok();
    assert_eq!(ws.read("internal/file"), "own");
    assert_eq!(ws.sh("cat ~/.cache/file").ok(), contents(Level::Internal));
}
