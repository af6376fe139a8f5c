//! What unnamed sessions leave behind is bounded.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, UNIX_EPOCH};

use taintfs::enforce::session::retention::{TRIMMED_KEPT, WHOLE_KEPT};
use taintfs::enforce::state::upper::{HELD, WHITEOUT};
use taintfs::enforce::state::{Marker, Store};

use crate::assert_contains;
use crate::common::Workspace;

/// Runs a script in an unnamed session until its server has gone. Gives its name and the run's notes.
fn unnamed(ws: &Workspace, script: &str) -> (String, String) {
    let outcome = ws.run(&[], &format!("taintfs status | sed -n 's/^session *//p'; cd; {script}"));
    let notes = outcome.stderr.clone();
    let name = outcome.ok().trim().to_owned();
    ws.await_server_exit(&name);
    (name, notes)
}

fn is_listed(ws: &Workspace, session: &str) -> bool {
    ws.ok(&["sessions"]).lines().any(|line| line.split(' ').next() == Some(session))
}

const LIKE_CODEX: &str =
    "mkdir -p .codex/tmp/a; touch .codex/tmp/a/.lock; ln -s /bin/true .codex/tmp/a/patch";
const CONVERSE: &str =
    "mkdir -p .claude/projects .cache; echo talk > .claude/projects/c; echo big > .cache/f";

#[test]
fn old_sessions_lose_their_caches_and_litter_but_not_their_conversations() {
    let ws = Workspace::new();
    let (conversation, _) = unnamed(&ws, CONVERSE);
    let (cache, _) = unnamed(&ws, "mkdir .cache; echo big > .cache/f");
    let (resumed, _) = unnamed(&ws, "mkdir .cache; echo big > .cache/f");
    ws.run(&["--session", &resumed], "true").ok();
    for _ in 0..WHOLE_KEPT + 3 {
        unnamed(&ws, LIKE_CODEX);
    }
    assert_eq!(ws.ok(&["sessions"]).lines().skip(1).count(), WHOLE_KEPT + 2);
    assert!(!is_listed(&ws, &cache));
    let script = "cd; cat .claude/projects/c .cache/f 2> /dev/null || true";
    assert_eq!(ws.run(&["--session", &conversation], script).ok(), "talk\n");
    assert_eq!(ws.run(&["--session", &resumed], script).ok(), "big\n");
}

#[test]
fn a_held_change_is_deleted_only_past_the_limit_and_by_a_run_that_says_so() {
    let ws = Workspace::new();
    let store = Store::open(&ws.state()).unwrap();
    let add = |age: usize| {
        let dir = store.find_or_create(&format!("run-{age}").parse().unwrap()).unwrap();
        let upper = dir.path().join(format!("private{}/.mcp.json", ws.work().display()));
        ws.write(&upper, "");
        symlink(WHITEOUT, upper.with_file_name(HELD)).unwrap();
        dir.set_marker(Some(Marker::Unnamed)).unwrap();
        let marker = File::open(dir.path().join("unnamed")).unwrap();
        marker.set_modified(UNIX_EPOCH + Duration::from_secs(1000 - age as u64)).unwrap();
        upper
    };
    let held: Vec<_> = (0..=WHOLE_KEPT + TRIMMED_KEPT).map(add).collect();
    let remaining = || held.iter().filter(|path| fs::exists(path).unwrap()).count();
    for _ in 0..2 {
        assert_eq!(unnamed(&ws, "true").1, "");
        assert_eq!(remaining(), held.len());
    }
    let (_, notes) = unnamed(&ws, CONVERSE);
    let oldest = format!("session run-{}", held.len() - 1);
    assert_contains(&notes, &format!("{oldest}, with its held changes\n"));
    assert_eq!(remaining(), held.len() - 1);
    assert!(!held.last().unwrap().exists());
}
