//! Servers and wardens that die.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::assert_contains;
use crate::common::{
    Level, Run, Workspace, assert_disconnected, assert_refused, contents, eventually, is_alive,
    is_root, kill, mounts_below, names, size, within,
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

/// The state of each of a process's threads, as a letter.
fn thread_states(pid: u32) -> String {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let state = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("stat")).ok()?;
        stat.rsplit_once(") ")?.1.chars().next()
    };
    tasks.filter_map(state).collect()
}

/// Kills the server while one of its threads is inside a notification that waits for a page, which a
/// request holds that no thread is left to answer. Readers of `public/large` must be at work.
///
/// Older kernels leave that thread stuck until the warden acts. Newer ones let it die, and only the callers
/// wait. So it is before the kill, with the server stopped, that the thread must be seen there.
fn kill_inside_a_notification(ws: &Workspace, session: &str) {
    let server = server_pid(ws, session);
    let warden = warden_of(server);
    signal(warden, Signal::STOP);
    eventually("the warden stops", || thread_states(warden) == "T");

    let file = fs::File::options().write(true).open(ws.real("public/large")).unwrap();
    let all_are = |states: &str| thread_states(server).chars().all(|state| states.contains(state));
    let is_notifying = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("stat"));
        stat.is_ok_and(|stat| stat.contains(" (coherence) D "))
    };
    let is_caught = || {
        signal(server, Signal::CONT);
        // Each write from outside makes the server invalidate the file's pages.
        for _ in 0..fastrand::u8(10..60) {
            file.write_all_at(b"x", 0).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
        signal(server, Signal::STOP);
        // A thread that only waits for the disk stops in the end.
        !within(Duration::from_secs(1), || all_are("T"))
            && all_are("TD")
            && fs::read_dir(format!("/proc/{server}/task")).unwrap().flatten().any(is_notifying)
    };
    assert!(within(Duration::from_secs(120), is_caught), "it was never inside a notification");

    kill(server);
    eventually("every thread that can die does", || all_are("ZD"));
    signal(warden, Signal::CONT);
    eventually("the server is gone", || all_are("Z"));
}

/// Large enough that readers spend most of their time with requests under way.
fn with_large_file() -> Workspace {
    let ws = Workspace::new();
    ws.write("public/large", vec![7; 64 << 20]);
    ws
}

#[test]
fn a_server_killed_inside_a_notification_leaves_no_caller_stuck() {
    let ws = with_large_file();
    for _ in 0..size("KILLS", 20).div_ceil(10) {
        let m = ws.mount("a");
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| while fs::read(m.path("public/large")).is_ok() {});
            }
            kill_inside_a_notification(&ws, "a");
        });
    }
}

/// Makes the calling thread's children see a kernel from before `FUSE_NOTIFY_RESEND`, with `fusectl`
/// mounted as distributions have it. Only root can mount that. Where it stays missing, resending is
/// all that the warden has, so it is left on.
fn switch_off_resend() {
    const FUSECTL: &str = "/sys/fs/fuse/connections";
    let is_mounted = || fs::read_to_string("/proc/thread-self/mounts").unwrap().contains(FUSECTL);
    if is_root() && !is_mounted() {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
        let mut mount = Command::new("sh");
        mount.args(["-ec", &format!("mount --make-rprivate /; mount -t fusectl none {FUSECTL}")]);
        mount.outcome().ok();
    }
    if is_mounted() {
        // The notification is a bare header, written with `write`.
        let length = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, 16);
        let rule = SeccompRule::new(vec![length.unwrap()]).unwrap();
        let filter = SeccompFilter::new(
            [(libc::SYS_write, vec![rule])].into(),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::EINVAL as u32),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    }
}

#[test]
fn a_run_is_released_on_a_kernel_that_cannot_resend_requests() {
    let ws = with_large_file();
    let script = "for _ in 1 2 3; do while cat public/large; do :; done > /dev/null & done; echo reading; wait";
    let start = || {
        switch_off_resend();
        ws.run_command(&["--session", "a"], script).background()
    };
    let mut run = thread::scope(|scope| scope.spawn(start).join().unwrap());
    assert_eq!(run.hear(), "reading");
    kill_inside_a_notification(&ws, "a");
    run.finish();
}

#[test]
fn commands_name_a_stopped_server_and_the_cure() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    m.raise(Level::Internal);
    let server = server_pid(&ws, "a");
    signal(server, Signal::STOP);
    let commands = ["status", "why", "reset", "reload", "run true", "discard x"];
    let outcomes = thread::scope(|scope| {
        let ask = |command: &str| {
            let (name, rest) = command.split_once(' ').unwrap_or((command, ""));
            ws.sh(&format!("taintfs {name} --session a {rest}"))
        };
        commands.map(|command| scope.spawn(move || ask(command))).map(|thread| thread.join())
    });
    signal(server, Signal::CONT);
    for outcome in outcomes {
        assert_contains(&outcome.unwrap().fails(), &format!("kill -CONT {server}"));
    }
    assert_eq!(ws.taint("a"), Level::Internal);
}

#[test]
fn a_run_that_races_a_reset_succeeds_or_names_the_reset() {
    let ws = Workspace::new();
    ws.run(&["--session", "a"], "true").ok();
    thread::scope(|scope| {
        let run = || {
            (0..size("RACING_RUNS", 25))
                .map(|_| ws.run(&["--session", "a"], "true"))
                .collect::<Vec<_>>()
        };
        let runs = [scope.spawn(run), scope.spawn(run)];
        while !runs.iter().all(|runs| runs.is_finished()) {
            ws.reset("a");
            thread::sleep(Duration::from_millis(fastrand::u64(..40)));
        }
        for outcome in runs.into_iter().flat_map(|runs| runs.join().unwrap()) {
            assert!(outcome.succeeded() || outcome.stderr.contains("reset"), "{outcome:?}");
            assert!(!outcome.stderr.contains("Cannot allocate memory"), "{outcome:?}");
        }
    });
}
