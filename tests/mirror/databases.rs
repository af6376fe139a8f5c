//! SQLite, which leans on locks, shared mappings and coherent caches all at once.

use std::thread;

use crate::common::*;
use crate::place::{Place, sh_in};

through_mount_and_run!(
    two_writers_in_wal_mode,
    rollback_mode_from_both_sides,
    wal_mode_locks_the_outside_out,
    wal_mode_locks_the_session_out,
);

const CHECK: &str =
    "sqlite3 db 'select count(*), count(distinct v) from t; pragma integrity_check'";

fn create(p: &Place, mode: &str) {
    p.sh(&format!("sqlite3 db 'pragma journal_mode = {mode}; create table t (v)'"));
}

/// One connection, and a transaction for each row.
fn insert(prefix: &str, rows: usize) -> String {
    format!(
        "seq -f \"insert into t values ('{prefix}%g');\" {rows} | \
         sqlite3 -bail -cmd '.timeout 60000' -cmd 'pragma synchronous = off' db"
    )
}

fn two_writers_in_wal_mode(p: &Place) {
    create(p, "wal");
    thread::scope(|scope| {
        scope.spawn(|| p.sh(&insert("a", 1000)));
        p.sh(&insert("b", 1000));
    });
    assert_eq!([p.sh(CHECK), p.outside(CHECK)], ["2000|2000\nok\n"; 2]);
}

fn rollback_mode_from_both_sides(p: &Place) {
    create(p, "delete");
    // Strictly in turn first, on a connection that stays open.
    let mut inside = p.script("exec sqlite3 -bail db").background();
    for turn in 0..20 {
        inside.say(&format!("insert into t values ('in{turn}'); select count(*) from t;"));
        assert_eq!(inside.hear(), (turn * 2 + 1).to_string());
        p.outside(&format!("sqlite3 db \"insert into t values ('out{turn}')\""));
    }
    thread::scope(|scope| {
        scope.spawn(|| p.outside(&insert("a", 1000)));
        p.sh(&insert("b", 1000));
    });
    assert_eq!([p.sh(CHECK), p.outside(CHECK)], ["2040|2040\nok\n"; 2]);
}

const SECOND: &str = "sqlite3 db 'insert into t values (2)' 2>&1 || :";

#[track_caller]
fn assert_locked(message: &str) {
    assert!(message.contains("database is locked"), "{message:?}");
}

fn wal_mode_locks_the_outside_out(p: &Place) {
    create(p, "wal");
    let mut first = p.script("exec sqlite3 -bail db").background();
    first.say("insert into t values (1); select 'open';");
    first.hear();
    assert_locked(&p.outside(SECOND));
    first.say("insert into t values (3);");
    assert_eq!(first.finish(), Some(0));
    assert_eq!(p.outside(SECOND), "");
    assert_eq!([p.sh(CHECK), p.outside(CHECK)], ["3|3\nok\n"; 2]);
}

fn wal_mode_locks_the_session_out(p: &Place) {
    create(p, "wal");
    p.outside(
        "mkfifo release
        (sqlite3 db 'insert into t values (1)' '.shell touch open; cat release' 'insert into t values (3)'; touch closed) \
            > /dev/null 2>&1 &
        until [ -e open ]; do sleep 0.01; done",
    );
    assert_locked(&p.sh(SECOND));
    p.outside(": > release; until [ -e closed ]; do sleep 0.01; done");
    assert_eq!(p.sh(SECOND), "");
    assert_eq!([p.sh(CHECK), p.outside(CHECK)], ["3|3\nok\n"; 2]);
}

#[test]
fn between_sessions() {
    for case in [rollback_mode_from_both_sides, wal_mode_locks_the_outside_out] {
        let ws = Workspace::new();
        let (one, other) = (ws.mount("one"), ws.mount("other"));
        case(&Place {
            dir: one.path("public"),
            outside: &|script| sh_in(&ws, &other.path("public"), script),
        });
    }
}
