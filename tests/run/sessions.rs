//! Named and unnamed sessions: joining, resuming, resetting and ending.

use std::thread;

use rustix::process::Signal;

use crate::assert_secret_stayed_in;
use crate::common::{Level, Run, Workspace, contents, eventually, is_alive, names};
use crate::outside;
use crate::process::signal;
use crate::python;
use crate::tainted;

const S: &[&str] = &["--session", "s"];

fn idle_at_once() -> Workspace {
    let mut ws = Workspace::new();
    ws.set_env("TAINTFS_IDLE_SECONDS", "0");
    ws
}

#[test]
fn each_unnamed_run_is_fresh() {
    let ws = Workspace::new();
    tainted(&ws, &[], "echo x > /tmp/left").ok();
    ws.run(&[], "test ! -e /tmp/left; echo x > public/out").ok();
    assert_eq!(ws.read("public/out"), "x\n");
}

#[test]
fn a_session_resumes_with_its_taint_scratch_and_private_files() {
    let ws = idle_at_once();
    tainted(&ws, S, "mkdir -p ~/.cache; echo a > ~/.cache/x; echo b > /tmp/x").ok();
    ws.await_server_exit("s");
    assert_eq!(ws.run(S, "cat ~/.cache/x /tmp/x").ok(), "a\nb\n");
    ws.run(S, "echo x > public/out").fails();
    ws.reset("s");
    ws.run(S, "test ! -e ~/.cache/x; test ! -e /tmp/x; echo x > public/out").ok();
}

#[test]
fn runs_that_start_together_share_one_set_of_namespaces() {
    let ws = Workspace::new();
    let show = || ws.run(S, "readlink /proc/self/ns/pid /proc/self/ns/net").ok();
    let seen =
        thread::scope(|scope| [(); 6].map(|()| scope.spawn(show)).map(|t| t.join().unwrap()));
    assert!(seen.iter().all(|namespaces| *namespaces == seen[0]), "{seen:?}");
}

#[test]
fn a_background_process_is_there_for_the_next_run_and_keeps_the_server() {
    let ws = idle_at_once();
    let pid = ws.run(S, "sleep 600 > /dev/null 2>&1 & echo $!").ok();
    let server = ws.server("s").unwrap();
    ws.run(S, &format!("kill -0 {pid}")).ok();
    assert_eq!(ws.server("s"), Some(server));
    ws.run(S, &format!("kill {pid}")).ok();
    eventually("the idle server exits", || !is_alive(server));
}

#[test]
fn an_unnamed_session_ends_with_its_command_and_leaves_no_data() {
    let ws = Workspace::new();
    let script = "echo $SECRET > /tmp/x; exec 3> restricted/lock; flock 3; sleep 600 &";
    assert_eq!(tainted(&ws, &[], script).stderr, "");
    eventually("its processes end", || ws.sh("flock -n work/restricted/lock true").succeeded());
    eventually("its data goes", || !ws.sh("grep -rq 'RESTRICTED data' state").succeeded());
    eventually("it is not listed", || !ws.ok(&["sessions"]).contains("run-"));
}

#[test]
fn an_unnamed_session_with_private_files_says_how_to_resume_it() {
    let ws = Workspace::new();
    let note = ws.run(&[], "mkdir -p ~/.codex; echo state > ~/.codex/x").stderr;
    let name = note.split("`taintfs run --session ").nth(1).unwrap().split('`').next().unwrap();
    assert!(note.contains(&format!("`taintfs reset --session {name}`")), "{note}");
    ws.await_server_exit(name);
    assert_eq!(ws.run(&["--session", name], "cat ~/.codex/x").ok(), "state\n");
    assert!(names(ws.home()).is_empty());
}

#[test]
fn a_reset_ends_every_process_even_of_a_stopped_run() {
    let ws = Workspace::new();
    let retry = "x=$(cat restricted/file); exec 3> restricted/lock; flock 3
                 setsid sh -c 'until echo $0 > public/out; do :; done' \"$x\" 2> /dev/null &
                 echo ready; wait";
    let mut run = ws.run_command(S, retry).background();
    assert_eq!(run.hear(), "ready");
    signal(&run, Signal::STOP);
    ws.reset("s");
    assert_eq!(ws.run(S, "cd /proc; echo [0-9]*").ok(), "1 2 3 4\n");
    signal(&run, Signal::CONT);
    assert_eq!(run.finish(), None);
    assert_eq!(ws.taint("s"), Level::Public);
    assert_secret_stayed_in(&ws);
}

#[test]
fn a_command_that_stops_again_and_again_cannot_hold_up_a_reset() {
    let ws = Workspace::new();
    let flicker = python(
        r#"
import os, signal, time
parent = os.getpid()
if os.fork():
    signal.pause()
print("ready", flush=True)
while not os.path.exists("/tmp/go"):
    time.sleep(0.01)
for number in [signal.SIGSTOP, signal.SIGCONT] * 400:
    os.kill(parent, number)
    time.sleep(0.001)
open("/tmp/done", "w").close()
"#,
    );
    let mut run = ws.run_command(S, &format!("exec {flicker}")).background();
    assert_eq!(run.hear(), "ready");
    signal(&run, Signal::STOP);
    ws.run(S, "mkfifo /tmp/done; : > /tmp/go; cat /tmp/done").ok();
    ws.reset("s");
    assert_eq!(ws.run(S, "cd /proc; echo [0-9]*").ok(), "1 2 3 4\n");
}

#[test]
fn a_run_racing_a_reset_never_reads_scratch_space_as_public() {
    let ws = Workspace::new();
    for _ in 0..8 {
        tainted(&ws, S, "echo $SECRET > /tmp/x").ok();
        thread::scope(|scope| {
            scope.spawn(|| ws.run(S, "x=$(cat /tmp/x); until echo $x > public/out; do :; done"));
            ws.reset("s");
        });
    }
    assert_secret_stayed_in(&ws);
}

#[test]
fn the_processes_end_with_the_server_and_the_taint_stays() {
    let ws = Workspace::new();
    let mut run = ws.run_command(S, "x=$(cat restricted/file); echo $x; read x").background();
    assert_eq!(run.hear(), "RESTRICTED data");
    let _input = run.child.stdin.take();
    ws.kill_server("s");
    assert_eq!(run.finish(), None);
    ws.run(S, "echo x > restricted/out").ok();
    ws.run(S, "echo x > public/out").fails();
}

#[test]
fn a_new_run_enforces_the_policy_as_it_is_now() {
    let ws = Workspace::new();
    ws.write("notes/file", "notes\n");
    ws.run(S, "cat notes/file; echo x > internal/out").ok();
    ws.write(ws.root().join("elsewhere/file"), "elsewhere\n");
    ws.extend_policy("    \"$WORK/notes\": RESTRICTED\n    \"$ROOT/elsewhere\": PUBLIC");
    assert_eq!(ws.run(S, "cat notes/file ../elsewhere/file").ok(), "notes\nelsewhere\n");
    assert_eq!(ws.taint("s"), Level::Restricted);
}

#[test]
fn start_raises_and_a_ceiling_holds_while_its_run_lives() {
    let ws = Workspace::new();
    ws.run(&["--start", "internal"], "echo x > public/out").fails();
    ws.run(&["--start", "internal"], "echo x > internal/out").ok();
    assert_eq!(ws.run(&["--start", "restricted", "--ceiling", "internal"], "true").code, Some(125));

    let limited = ["--session", "s", "--ceiling", "internal"];
    let mut run = ws.run_command(&limited, "echo ready; cat").background();
    assert_eq!(run.hear(), "ready");
    ws.run(S, "cat restricted/file").fails();
    assert_eq!(run.finish(), Some(0));
    assert_eq!(ws.run(S, "cat restricted/file").ok(), contents(Level::Restricted));
    assert_eq!(ws.run(&limited, "true").code, Some(125));
}

#[test]
fn under_a_mount_a_run_has_its_own_taint() {
    let ws = Workspace::new();
    let mount = ws.mount_over("mounted");
    ws.run(S, "cat confidential/file").ok();
    assert_eq!((ws.taint("s"), mount.taint()), (Level::Confidential, Level::Public));
    mount.raise(Level::Restricted);
    ws.run(&[], "echo x > public/out").ok();
    assert_eq!(ws.read("public/out"), "x\n");
}

#[test]
fn it_works_under_a_mount_that_covers_the_state_and_the_executable() {
    let mut ws = Workspace::new();
    ws.set_env("TAINTFS_STATE_DIR", ws.path("state"));
    ws.sh("cp \"$(command -v taintfs)\" work/public/").ok();
    let _mount = ws.mount_over("mounted");
    let script =
        "public/taintfs run -- sh -ec 'cat restricted/file > /tmp/x; cat /tmp/x; taintfs status'";
    assert!(outside(&ws, script).outcome().ok().starts_with(&contents(Level::Restricted)));
    assert_eq!(ws.taint("mounted"), Level::Public);
}

#[test]
fn it_works_in_a_user_namespace_that_inherited_a_mount() {
    let ws = Workspace::new();
    let _mount = ws.mount("mounted");
    let nested = "unshare --map-root-user --mount taintfs run -- cat public/file";
    let outcome = outside(&ws, nested).outcome();
    if crate::common::is_root() {
        // Its one user is the host's root, for whom nobody can stand in.
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(125), ""));
    } else {
        assert_eq!(outcome.ok(), contents(Level::Public));
    }
}

#[test]
fn a_run_cannot_keep_the_server_up_with_its_own_connection() {
    let ws = idle_at_once();
    let program = "
import socket
s = socket.socket(socket.AF_UNIX)
s.connect('/dev/.taintfs/control')
print(socket.send_fds(s, [b'x'], [s.fileno()]))";
    assert_eq!(ws.run(S, &python(program)).ok(), "1\n");
    ws.await_server_exit("s");
}

#[test]
fn an_unnamed_session_that_was_joined_by_name_keeps_its_files() {
    let ws = idle_at_once();
    let mut first =
        ws.run_command(&[], "taintfs status --json | tr -d '\\n'; echo; cat").background();
    let status: serde_json::Value = serde_json::from_str(&first.hear()).unwrap();
    let name = status["session"].as_str().unwrap();
    ws.run(&["--session", name], "echo kept > /tmp/x").ok();
    assert_eq!(first.finish(), Some(0));
    ws.await_server_exit(name);
    assert_eq!(ws.run(&["--session", name], "cat /tmp/x").ok(), "kept\n");
}
