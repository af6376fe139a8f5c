//! Commands that race each other.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::common::*;

fn at_once<T: Send>(task: impl Fn(usize) -> T + Sync) -> [T; 4] {
    let task = &task;
    thread::scope(|scope| {
        [0, 1, 2, 3].map(|n| scope.spawn(move || task(n))).map(|thread| thread.join().unwrap())
    })
}

#[test]
fn racing_mounts_over_one_directory_leave_one() {
    for sessions in [["a"; 4], ["a", "b", "c", "d"]] {
        for _ in 0..3 {
            let ws = Workspace::new();
            let outcomes =
                at_once(|n| ws.taintfs(&["mount", "work", "--session", sessions[n]]).outcome());
            assert_eq!(mounts_below(ws.root()), [ws.work()], "{outcomes:?}");
            let mut winners: Vec<_> =
                (0..4).filter(|n| outcomes[*n].succeeded()).map(|n| sessions[n]).collect();
            winners.dedup();
            assert_eq!(winners.len(), 1, "{outcomes:?}");
            let m = Mount { ws: &ws, session: winners[0].into(), point: ws.work() };
            m.raise(Level::Confidential);
            assert_eq!(m.taint(), Level::Confidential);
        }
    }
}

#[test]
fn racing_mounts_of_one_session_share_one_taint() {
    let ws = Workspace::new();
    for round in 0..5 {
        let mounts = at_once(|_| ws.mount("agent"));
        mounts[0].write("public/file", "allowed");
        mounts[round % 4].raise(Level::Confidential);
        mounts.iter().for_each(|m| assert_refused(fs::write(m.path("public/file"), "secret")));
        assert_eq!(ws.read("public/file"), "allowed");
        ws.reset("agent");
    }
}

#[test]
fn racing_resets_and_reads_leave_memory_and_disk_agreeing() {
    for _ in 0..3 {
        let ws = Workspace::new();
        let m = ws.mount("agent");
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                while !done.load(SeqCst) {
                    m.raise(Level::Confidential);
                }
            });
            let resets = at_once(|_| {
                [(); 5].map(|()| ws.taintfs(&["reset", "--session", "agent"]).outcome())
            });
            done.store(true, SeqCst);
            reader.join().unwrap();
            resets.into_iter().flatten().for_each(|reset| drop(reset.ok()));
        });
        // Whatever the resets left in the kernel's caches, this read must count.
        m.raise(Level::Confidential);
        assert_refused(fs::write(m.path("public/leak"), "secret"));
        ws.kill_server("agent");
        assert_eq!(m.taint(), Level::Confidential);
        ws.ok(&["log", "--session", "agent", "--verify"]);
    }
}

#[test]
fn resets_race_the_start_of_a_server() {
    let ws = Workspace::new();
    for _ in 0..5 {
        let m = ws.mount("agent");
        m.raise(Level::Confidential);
        ws.kill_server("agent");
        drop(m);
        let mount_or_reset = |n| {
            if n > 0 {
                ws.reset("agent");
            }
            (n == 0).then(|| ws.mount("agent"))
        };
        let [m, ..] = at_once(mount_or_reset);
        m.unwrap().write("public/file", "allowed");
        assert_eq!(ws.taint("agent"), Level::Public);
    }
    ws.ok(&["log", "--session", "agent", "--verify"]);
}
