//! A ceiling holds until the last process that its run started has gone.

use rustix::process::Signal;

use crate::common::{Level, Run, Workspace, contents, eventually};
use crate::outside;
use crate::process::signal;

const S: &[&str] = &["--session", "s"];
const LIMITED: &[&str] = &["--session", "s", "--ceiling", "confidential"];

/// Leaves a daemon in a POSIX session of its own, and its id in `/tmp/pid`.
const DETACH: &str = "mkfifo /tmp/up
    (setsid sh -c 'echo $$ > /tmp/up; exec sleep 600' > /dev/null 2>&1 &)
    cat /tmp/up > /tmp/pid";

/// Ends that daemon, and returns once it has been collected.
const END: &str = "pid=$(cat /tmp/pid); kill $pid; while test -e /proc/$pid; do :; done";

fn can_read_restricted(ws: &Workspace) -> bool {
    ws.run(S, "cat restricted/file").stdout == contents(Level::Restricted)
}

#[test]
fn a_process_left_behind_cannot_read_above_it() {
    let ws = Workspace::new();
    let script = "taintfs run --session s -- mkfifo /tmp/go
        { taintfs run --session s --ceiling confidential -- sh -c \
              '(cat /tmp/go restricted/file; cat confidential/file) &'
          taintfs run --session s -- sh -c ': > /tmp/go'; } | cat";
    assert_eq!(outside(&ws, script).outcome().ok(), contents(Level::Confidential));
}

#[test]
fn it_lifts_with_its_own_last_process_while_those_of_other_runs_live_on() {
    let ws = Workspace::new();
    ws.run(S, "sleep 600 > /dev/null 2>&1 &").ok();
    ws.run(LIMITED, DETACH).ok();
    assert!(!can_read_restricted(&ws));
    ws.run(S, END).ok();
    assert!(can_read_restricted(&ws));
}

#[test]
fn it_outlasts_a_killed_run() {
    let ws = Workspace::new();
    let mut run = ws.run_command(LIMITED, &format!("{DETACH}; echo ready; cat")).background();
    assert_eq!(run.hear(), "ready");
    signal(&run, Signal::KILL);
    run.child.wait().unwrap();
    assert!(!can_read_restricted(&ws));
    ws.run(S, END).ok();
    assert!(can_read_restricted(&ws));
}

#[test]
fn it_outlasts_the_processes_that_keep_count() {
    let ws = Workspace::new();
    assert_eq!(ws.run(LIMITED, &format!("{DETACH}; kill -KILL 2 3; exec sleep 600")).code, None);
    assert!(!can_read_restricted(&ws));
    ws.run(S, "kill -KILL -1").fails();
    eventually("the ceiling lifts", || can_read_restricted(&ws));
}

#[test]
fn the_next_run_never_meets_the_ceiling_of_one_that_is_over() {
    let ws = Workspace::new();
    let ceiling = "taintfs status --json | grep -c 'ceiling.*RESTRICTED'";
    for _ in 0..10 {
        ws.run(LIMITED, "true").ok();
        ws.run(S, ceiling).ok();
        let mut run = ws.run_command(LIMITED, "sleep 600 & echo ready; wait").background();
        assert_eq!(run.hear(), "ready");
        drop(run);
        ws.run(S, ceiling).ok();
    }
}
