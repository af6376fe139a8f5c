//! Locks hold between a session, the real directory and other sessions.

use std::fs::{self, File};
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::common::*;
use crate::place::{Place, sh_in};

through_mount_and_run!(
    locks_exclude_the_outside,
    outside_locks_exclude_the_session,
    ranges_and_owners,
    a_failed_upgrade_keeps_the_lock,
    many_waiters_block_nothing,
    a_waiter_gets_the_lock,
);

const KINDS: [&str; 2] = ["flock", "lockf"];

/// A script in which Python has `f` open as `f`.
fn python(code: &str) -> String {
    format!(
        "/usr/bin/python3 -Suc \"from fcntl import *; import os, sys; f = open('f', 'r+')\n{code}\""
    )
}

/// Prints whether a lock can be had: `kind(f, how | LOCK_NB)`.
fn probe(kind: &str, how: &str) -> String {
    python(&format!(
        "try: {kind}(f, LOCK_NB | {how}); print('free')\nexcept BlockingIOError: print('held')"
    ))
}

/// Runs `code` and then whatever it is told, line by line.
fn holder(p: &Place, code: &str) -> Background {
    let mut holder = p
        .script(&format!(
            "exec {}",
            python(&format!("{code}; print()\nfor l in sys.stdin: exec(l); print()"))
        ))
        .background();
    holder.hear();
    holder
}

fn tell(holder: &mut Background, code: &str) {
    holder.say(code);
    holder.hear();
}

fn locks_exclude_the_outside(p: &Place) {
    p.write("f", "");
    for kind in KINDS {
        let [shared, exclusive] = ["LOCK_SH", "LOCK_EX"].map(|how| probe(kind, how));
        let mut holder = holder(p, &format!("{kind}(f, LOCK_EX)"));
        assert_eq!([p.outside(&shared), p.sh(&shared)], ["held\n"; 2], "{kind}");
        tell(&mut holder, &format!("{kind}(f, LOCK_SH)"));
        assert_eq!([p.outside(&shared), p.outside(&exclusive)], ["free\n", "held\n"], "{kind}");
        tell(&mut holder, &format!("{kind}(f, LOCK_UN)"));
        assert_eq!(p.outside(&exclusive), "free\n", "{kind}");
        tell(&mut holder, &format!("{kind}(f, LOCK_EX); f.close()"));
        eventually("closing frees the lock", || p.outside(&exclusive) == "free\n");
        tell(&mut holder, &format!("f = open('f', 'r+'); {kind}(f, LOCK_EX)"));
        drop(holder);
        eventually("dying frees the lock", || p.outside(&exclusive) == "free\n");
    }
}

/// Holds the lock outside until [`release_outside`].
fn hold_outside(p: &Place, kind: &str) {
    let hold =
        python(&format!("{kind}(f, LOCK_EX); open('taken', 'w').close(); open('release').read()"));
    p.outside(&format!(
        "touch f; mkfifo release; {hold} > /dev/null 2>&1 & until [ -e taken ]; do sleep 0.01; done"
    ));
}

fn release_outside(p: &Place) {
    p.outside(": > release; rm release taken");
}

fn a_failed_upgrade_keeps_the_lock(p: &Place) {
    p.write("f", "");
    let mut first = holder(p, "r = open('f'); lockf(r, LOCK_SH)");
    let mut second = holder(p, "lockf(f, LOCK_SH)");
    let upgrade = r"exec('try: lockf(f, LOCK_EX | LOCK_NB)\nexcept BlockingIOError: pass')";
    tell(&mut first, upgrade);
    tell(&mut second, "lockf(f, LOCK_UN)");
    let probes = || ["LOCK_SH", "LOCK_EX"].map(|how| p.outside(&probe("lockf", how)));
    assert_eq!(probes(), ["free\n", "held\n"]);
    tell(&mut first, upgrade);
    assert_eq!(probes(), ["held\n"; 2]);
}

fn outside_locks_exclude_the_session(p: &Place) {
    for kind in KINDS {
        hold_outside(p, kind);
        assert_eq!(p.sh(&probe(kind, "LOCK_SH")), "held\n", "{kind}");
        release_outside(p);
        eventually("the lock is free", || p.sh(&probe(kind, "LOCK_EX")) == "free\n");
    }
}

fn ranges_and_owners(p: &Place) {
    p.write("f", "");
    let range = |start| probe("lockf", &format!("LOCK_EX, 10, {start}"));
    let mut holder = holder(p, "lockf(f, LOCK_EX, 30, 0); lockf(f, LOCK_UN, 10, 10)");
    assert_eq!(
        [0, 10, 20, 30].map(|start| p.outside(&range(start))),
        ["held\n", "free\n", "held\n", "free\n"]
    );
    let query = python(
        "import struct; print(struct.unpack('hhqqi4x', fcntl(f, F_GETLK, struct.pack('hhqqi4x', F_WRLCK, 0, 15, 10, 0)))[:4])",
    );
    assert_eq!(p.sh(&query), "(1, 0, 20, 10)\n");
    // A process does not conflict with itself, and closing any of its descriptors ends all its locks.
    tell(&mut holder, "g = open('f', 'r+'); lockf(g, LOCK_EX | LOCK_NB, 5, 0); g.close()");
    assert_eq!([p.outside(&range(0)), p.outside(&range(20))], ["free\n"; 2]);
    // A lock that belongs to the open file survives that.
    tell(
        &mut holder,
        "import struct; fcntl(f, F_OFD_SETLK, struct.pack('hhqqi4x', F_WRLCK, 0, 0, 10, 0)); open('f', 'r+').close()",
    );
    assert_eq!(p.outside(&range(0)), "held\n");
    tell(&mut holder, "f.close()");
    eventually("closing frees the lock", || p.outside(&range(0)) == "free\n");
}

fn many_waiters_block_nothing(p: &Place) {
    for kind in KINDS {
        hold_outside(p, kind);
        let wait = format!("exec {}", python(&format!("print(); {kind}(f, LOCK_EX)")));
        let mut waiters: Vec<_> = (0..40).map(|_| p.script(&wait).background()).collect();
        waiters.iter_mut().for_each(|waiter| drop(waiter.hear()));
        thread::sleep(Duration::from_millis(200));
        assert_eq!(p.sh("echo answers > g; cat g f"), "answers\n");
        assert!(waiters.iter_mut().all(|waiter| waiter.child.try_wait().unwrap().is_none()));
        // Each is killed and waited for while the lock is still held.
        drop(waiters);
        release_outside(p);
        eventually("no dead waiter keeps the lock", || {
            p.outside(&probe(kind, "LOCK_EX")) == "free\n"
        });
    }
}

fn a_waiter_gets_the_lock(p: &Place) {
    for kind in KINDS {
        hold_outside(p, kind);
        let mut waiter = holder(p, "pass");
        waiter.say(&format!("{kind}(f, LOCK_EX)"));
        thread::sleep(Duration::from_millis(100));
        release_outside(p);
        waiter.hear();
        assert_eq!(p.outside(&probe(kind, "LOCK_SH")), "held\n", "{kind}");
    }
}

#[test]
fn a_signal_interrupts_a_waiter() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let held = File::open(ws.real("public/file")).unwrap();
    held.lock().unwrap();
    assert_eq!(m.sh("flock --timeout 0.2 --conflict-exit-code 42 public/file true").code, Some(42));
    held.unlock().unwrap();
    m.sh("flock --timeout 20 public/file true").ok();
}

#[test]
fn locks_hold_between_sessions() {
    let ws = Workspace::new();
    let (one, other) = (ws.mount("one"), ws.mount("other"));
    let place = Place {
        dir: one.path("public"),
        outside: &|script| sh_in(&ws, &other.path("public"), script),
    };
    locks_exclude_the_outside(&place);
}

#[test]
fn a_lock_protects_a_counter_across_three_views() {
    let ws = Workspace::new();
    let (one, other) = (ws.mount("one"), ws.mount("other"));
    ws.write("public/count", "0");
    let add = |dir: &Path| {
        let lock = File::open(dir.join("file")).unwrap();
        for _ in 0..100 {
            lock.lock().unwrap();
            let count: u32 = fs::read_to_string(dir.join("count")).unwrap().parse().unwrap();
            fs::write(dir.join("count"), (count + 1).to_string()).unwrap();
            lock.unlock().unwrap();
        }
    };
    thread::scope(|scope| {
        for dir in [one.path("public"), other.path("public"), ws.path("public")] {
            scope.spawn(move || add(&dir));
        }
    });
    assert_eq!(ws.read("public/count"), "300");
}
