//! Servers and wardens that die.

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use crate::assert_contains;
use crate::common::{
    Level, Workspace, assert_disconnected, assert_refused, contents, eventually, is_alive, is_root,
    kill, mounts_below, names, size,
};
use crate::server_pid;
use crate::warden_of;

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

#[test]
fn no_signal_uncovers_the_directory() {
    for which in [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL] {
        let ws = Workspace::new();
        let m = ws.mount_over("a");
        let server = server_pid(&ws, "a");
        let warden = warden_of(server);
        signal(server, which);
        eventually("the server ends", || !is_alive(server));
        assert!(fs::read(m.path("restricted/file")).is_err());
        assert_disconnected(|| fs::write(m.path("public/new"), "x"));
        assert!(!ws.exists("public/new"));
        assert_contains(&ws.ok(&["sessions"]), "(dead)");
        drop(m);
        eventually("the warden ends with the mount", || !is_alive(warden));
    }
}

#[test]
fn the_same_command_recovers_a_mount_and_never_shows_the_real_directory() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    m.raise(Level::Confidential);
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let _ = fs::write(m.path("public/file"), "leak");
            }
        });
        let recover = scope.spawn(|| {
            for _ in 0..size("RECOVERIES", 5) {
                ws.kill_server("a");
                ws.ok(&["mount", "work", "--session", "a"]);
                m.raise(Level::Confidential);
            }
        });
        let outcome = recover.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert_eq!(ws.read("public/file"), contents(Level::Public));
    assert_eq!(mounts_below(ws.root()).len(), 1);
    assert_refused(fs::write(m.path("public/file"), "x"));
    m.write("confidential/file", "allowed");
    assert_eq!(ws.read("confidential/file"), "allowed");
}

#[test]
fn nothing_that_the_dead_server_gave_out_works_after_recovery() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    let mut old = fs::File::create(m.path("internal/old")).unwrap();
    assert_eq!(names(m.path("")).len(), 4);
    assert!(!m.path("later").exists());
    m.raise(Level::Public);
    ws.kill_server("a");
    ws.write("later", "new");
    ws.write("public/file", "changed while the mount was dead");
    ws.ok(&["mount", "work", "--session", "a"]);

    let mut new = fs::File::create(m.path("internal/new")).unwrap();
    assert!(old.write_all(b"old").is_err());
    drop(old);
    new.write_all(b"new").unwrap();
    assert_eq!((ws.read("internal/old"), ws.read("internal/new")), (String::new(), "new".into()));
    assert_eq!(m.read("public/file"), "changed while the mount was dead");
    assert_eq!(m.read("later"), "new");
    assert_eq!(names(m.path("")).len(), 5);
}

#[test]
fn a_recovery_that_is_refused_leaves_the_mount_for_the_next() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    m.raise(Level::Restricted);
    ws.kill_server("a");
    ws.fails(&["mount", "work", "--session", "a", "--ceiling", "internal"]);
    assert!(fs::read(m.path("public/file")).is_err());
    ws.ok(&["mount", "work", "--session", "a"]);
    m.raise(Level::Public);
}

#[test]
fn a_mount_beside_its_directory_recovers_too() {
    let ws = Workspace::new();
    let m = ws.mount("a");
    m.raise(Level::Internal);
    ws.kill_server("a");
    ws.ok(&["mount", "work", "--session", "a", "--at", m.point.to_str().unwrap()]);
    assert_refused(fs::write(m.path("public/file"), "x"));
    m.write("internal/file", "allowed");
    assert_eq!(mounts_below(ws.root()).len(), 1);
}

#[test]
fn another_session_cannot_take_a_dead_mount_but_can_see_what_it_covers() {
    let ws = Workspace::new();
    let _dead = ws.mount_over("a");
    ws.kill_server("a");
    assert_contains(&ws.fails(&["mount", "work", "--session", "b"]), "session a");
    ws.mount("b").raise(Level::Restricted);
}

#[test]
fn with_the_warden_dead_too_only_root_recovers_in_place() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    m.raise(Level::Internal);
    let server = server_pid(&ws, "a");
    let warden = warden_of(server);
    signal(server, Signal::STOP);
    kill(warden);
    kill(server);
    eventually("both end", || !is_alive(server) && !is_alive(warden));
    let again = ["mount", "work", "--session", "a"];
    if !is_root() {
        assert_contains(&ws.fails(&again), "taintfs unmount");
        assert!(fs::read(m.path("restricted/file")).is_err());
        ws.ok(&["unmount", "work"]);
    }
    ws.ok(&again);
    assert_refused(fs::write(m.path("public/file"), "x"));
    m.raise(Level::Restricted);
    ws.mount("b").raise(Level::Confidential);
    assert_eq!((ws.taint("a"), ws.taint("b")), (Level::Restricted, Level::Confidential));
}

#[test]
fn a_killed_warden_is_replaced() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    let server = server_pid(&ws, "a");
    let first = warden_of(server);
    kill(first);
    eventually("it ends", || !is_alive(first));
    m.raise(Level::Internal);
    warden_of(server);
    ws.kill_server("a");
    ws.mount("b").raise(Level::Public);
}

/// Rewriting the file from outside keeps the server inside notifications, which wait for the pages that
/// the readers' requests hold.
#[test]
fn a_server_killed_inside_a_notification_leaves_no_caller_stuck() {
    let ws = Workspace::new();
    let bytes = vec![7; 4 << 20];
    ws.write("public/large", &bytes);
    for _ in 0..size("KILLS", 10) {
        let m = ws.mount("a");
        let dead = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| while fs::read(m.path("public/large")).is_ok() {});
            }
            scope.spawn(|| {
                while !dead.load(Ordering::Relaxed) {
                    ws.write("public/large", &bytes);
                }
            });
            thread::sleep(std::time::Duration::from_millis(fastrand::u64(20..120)));
            let outcome = scope.spawn(|| ws.kill_server("a")).join();
            dead.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
    }
}
