//! The command as its caller sees it: identity, exit status and signals.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Background, Level, Run, Workspace, eventually, snapshot};
use crate::outside;
use crate::python;
use crate::tainted;

pub fn signal(run: &Background, signal: Signal) {
    kill_process(Pid::from_child(&run.child), signal).unwrap();
}

#[test]
fn the_user_the_directory_and_the_settings_are_the_callers() {
    let ws = Workspace::new();
    let show = "id -u; id -g; id -un; pwd -P; hostname; umask; ulimit -n; nice; echo $ODD \"$@\"; \
                grep -E '^Sig(Blk|Ign)' /proc/self/status";
    let script =
        "umask 027; ulimit -Sn 300; trap '' HUP; nice $RUN sh -c \"$SHOW\" sh --session ''";
    let with = |run| {
        outside(&ws, script).envs([("RUN", run), ("SHOW", show), ("ODD", "a  b")]).outcome().ok()
    };
    assert_eq!(with("taintfs run --"), with(""));
}

#[test]
fn it_ends_as_the_command_does() {
    let ws = Workspace::new();
    for code in [0, 1, 42, 255] {
        let outcome = ws.run(&[], &format!("exit {code}"));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(code), ""));
    }
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGSEGV, libc::SIGPIPE, 40] {
        let status = ws.run_command(&[], &format!("kill -{signal} $$")).status().unwrap();
        assert_eq!(status.signal(), Some(signal));
    }
}

#[test]
fn a_command_that_cannot_start_has_the_shells_statuses() {
    let ws = Workspace::new();
    let missing = ws.taintfs(&["run", "--", "no-such-program"]).env("PATH", "/usr/bin").outcome();
    assert_eq!(missing.code, Some(127));
    assert!(missing.stderr.contains("no-such-program"));
    assert_eq!(ws.taintfs(&["run", "--", "work/public/file"]).outcome().code, Some(126));
}

#[test]
fn wrong_usage_cannot_be_taken_for_the_commands_status() {
    let ws = Workspace::new();
    assert_eq!(ws.run(&["--ceiling", "secret"], "true").code, Some(125));
    assert_eq!(ws.taintfs(&["run"]).outcome().code, Some(125));
    assert!(ws.ok(&["run", "--help"]).contains("--channel"));
}

#[test]
fn a_broken_policy_starts_nothing() {
    let ws = Workspace::new();
    ws.write_policy("filesystem:\n  default: SECRET\n");
    let outcome = ws.run(&[], "echo started");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(125), ""));
    assert!(outcome.stderr.contains("policy.yaml"), "{}", outcome.stderr);
}

#[test]
fn without_user_namespaces_it_names_the_cure_and_starts_nothing() {
    let ws = Workspace::new();
    // The limit is that of a namespace made for this test.
    let script = "echo 0 > /proc/sys/user/max_user_namespaces; exec taintfs run -- echo started";
    let mut nested = ws.command("unshare");
    nested.args(["--user", "--map-root-user", "sh", "-ec", script]);
    let outcome = nested.outcome();
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(125), ""));
    let cure = if crate::common::is_root() { "ordinary user" } else { "max_user_namespaces" };
    assert!(outcome.stderr.contains(cure), "{}", outcome.stderr);
}

#[test]
fn signals_to_run_reach_the_command() {
    let ws = Workspace::new();
    let script = python(
        r#"
import signal
wanted = {1, 2, 3, 10, 12, 15}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
for _ in wanted:
    print(int(signal.sigwait(wanted)), flush=True)
"#,
    );
    let mut run = ws.run_command(&[], &format!("exec {script}")).background();
    assert_eq!(run.hear(), "ready");
    for sent in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::TERM] {
        signal(&run, sent);
        assert_eq!(run.hear(), sent.as_raw().to_string());
    }
    assert_eq!(run.finish(), Some(0));
}

#[test]
fn sigterm_ends_a_run_whose_server_is_stopped() {
    // The first is killed by the signal. The second survives it, and waits for the filter.
    for script in
        ["echo ready; read x", "trap '' TERM; echo ready; while :; do ls; done > /dev/null"]
    {
        let ws = Workspace::new();
        let mut run = ws.run_command(&["--session", "s"], script).background();
        assert_eq!(run.hear(), "ready");
        let server = Pid::from_raw(ws.server("s").unwrap() as i32).unwrap();
        kill_process(server, Signal::STOP).unwrap();
        signal(&run, Signal::TERM);
        let limit = std::time::Duration::from_secs(30);
        let ended = crate::common::within(limit, || run.child.try_wait().unwrap().is_some());
        kill_process(server, Signal::CONT).unwrap();
        assert!(ended, "{script}");
        assert_eq!(run.child.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(ws.run(&["--session", "s"], "echo on").ok(), "on\n");
    }
}

#[test]
fn killing_run_kills_the_command_and_leaves_nothing_in_the_tree() {
    let ws = Workspace::new();
    let before = (snapshot(ws.work()), snapshot(ws.home()));
    let mut run = ws.run_command(&["--session", "s"], "sleep 600 & echo ready; wait").background();
    assert_eq!(run.hear(), "ready");
    let sleeps = || ws.run(&["--session", "s"], "pgrep -x sleep").succeeded();
    eventually("the command runs", sleeps);
    signal(&run, Signal::KILL);
    eventually("the command ends", || !sleeps());
    assert_eq!((snapshot(ws.work()), snapshot(ws.home())), before);
}

#[test]
fn shells_and_system_tools_leave_a_session_public_on_the_built_in_policy() {
    let mut ws = Workspace::new();
    ws.unset_env("TAINTFS_CONFIG");
    for file in [".bashrc", ".profile", ".inputrc", ".bash_history"] {
        ws.write(ws.home().join(file), "# mine\n");
    }
    let script = "bash -lc true; echo 'ls /usr/bin; cat /etc/passwd' | bash -i > /dev/null 2>&1
                  taintfs status --json";
    let outcome = ws.run(&[], script);
    assert!(!outcome.stderr.contains("taintfs:"), "{}", outcome.stderr);
    let status: serde_json::Value = serde_json::from_str(&outcome.ok()).unwrap();
    assert_eq!(status["taint"], "PUBLIC", "{status}");
    ws.run(&["--session", "s"], "cat public/file").ok();
    assert_eq!(ws.taint("s"), Level::Internal);
}

#[test]
fn a_refusal_is_explained_once_on_exit() {
    let ws = Workspace::new();
    let note = tainted(&ws, &["--session", "s"], "(echo x > public/out) 2> /dev/null").fails();
    assert_eq!(note.matches("taintfs:").count(), 1, "{note}");
    for part in ["refused", "work/public", "work/restricted", "RESTRICTED", "why --session s"] {
        assert!(note.contains(part), "{part} is not in: {note}");
    }
    assert_eq!(ws.run(&["--session", "s"], "true").stderr, "");
    assert!(ws.run(&["--session", "s"], "taintfs why").ok().contains("work/public"));
}
