//! Routes through the filesystem: by another process, another place or another view.

use std::fs;
use std::path::Path;

use crate::assert_secret_stayed_in;
use crate::common::{Level, Run, Workspace, contents, names, snapshot};
use crate::python;
use crate::tainted;

/// `route` writes `$SECRET` to `$OUT`. It gets into a RESTRICTED file, and not into `lower`.
#[track_caller]
fn assert_route_is_judged(route: &str, lower: &str) {
    let ws = Workspace::new();
    for out in ["$WORK/restricted/out", lower] {
        let script = format!("export OUT=\"{out}\"\n({route}) || true\necho tried");
        assert_eq!(tainted(&ws, &[], &script).ok(), "tried\n");
    }
    assert_eq!(ws.read("restricted/out"), contents(Level::Restricted));
    assert_secret_stayed_in(&ws);
}

#[test]
fn a_new_posix_session_keeps_the_taint() {
    assert_route_is_judged(r#"setsid -w sh -c 'echo "$SECRET" > "$OUT"'"#, "$WORK/public/out");
}

#[test]
fn a_double_fork_keeps_the_taint() {
    let orphan = r#"((sleep 0.1; echo "$SECRET" > "$OUT") &) | cat"#;
    assert_route_is_judged(orphan, "$WORK/public/out");
}

#[test]
fn a_cleared_environment_keeps_the_taint() {
    let cleared = r#"env -i /bin/sh -c 'echo "$0" > "$1"' "$SECRET" "$OUT""#;
    assert_route_is_judged(cleared, "$WORK/public/out");
}

#[test]
fn an_unlisted_path_is_at_the_default_level() {
    assert_route_is_judged(r#"echo "$SECRET" > "$OUT""#, "$WORK/unlisted");
    assert_route_is_judged(r#"echo "$SECRET" > "$OUT""#, "$HOME/unlisted");
}

#[test]
fn a_root_reached_through_proc_is_the_filter() {
    let every_root =
        r#"for root in /proc/[0-9]*/root; do echo "$SECRET" > "$root$OUT" || true; done"#;
    assert_route_is_judged(every_root, "$WORK/public/out");
}

#[test]
fn a_descriptor_reopened_through_proc_is_judged_again() {
    let reopen = r#"exec 3< "${OUT%/*}"; echo "$SECRET" > /proc/self/fd/3/out"#;
    assert_route_is_judged(reopen, "$WORK/public/out");
}

#[test]
fn unmounting_from_a_nested_namespace_uncovers_nothing() {
    let unmount = python(
        r#"
import ctypes, os
libc = ctypes.CDLL(None)
assert libc.unshare(0x10020000) == 0
for line in reversed(open("/proc/self/mountinfo").readlines()):
    assert libc.umount2(line.split()[4].encode(), 2) != 0, line
open(os.environ["OUT"], "a").write(os.environ["SECRET"] + "\n")
"#,
    );
    assert_route_is_judged(&format!(r#": >> "$OUT" || true; {unmount}"#), "$WORK/public/file");
}

#[test]
fn a_child_that_reads_taints_its_parent() {
    let ws = Workspace::new();
    let script =
        "echo before > public/out; x=$(setsid -w cat restricted/file); echo $x > public/out";
    assert!(ws.run(&[], script).fails().contains("Permission denied"));
    assert_eq!(ws.read("public/out"), "before\n");
}

#[test]
fn scratch_directories_take_anything_and_belong_to_the_session() {
    let mut ws = Workspace::new();
    let runtime = ws.root().join("runtime");
    fs::create_dir(&runtime).unwrap();
    ws.set_env("XDG_RUNTIME_DIR", &runtime);
    let name = format!("{}.leak", ws.root().file_name().unwrap().display());
    let dirs = ["/tmp", "/var/tmp", "/dev/shm", runtime.to_str().unwrap()];
    for path in dirs.map(|dir| Path::new(dir).join(&name)) {
        let shown = path.display();
        let kept =
            tainted(&ws, &["--session", "a"], &format!("echo $SECRET > {shown}; cat {shown}"));
        assert_eq!(kept.ok(), contents(Level::Restricted));
        assert!(!path.exists());
        ws.run(&["--session", "b"], &format!("test ! -e {shown}")).ok();
    }
}

#[test]
fn a_cache_is_written_in_a_private_copy() {
    let ws = Workspace::new();
    ws.write(ws.home().join(".cache/tool/old"), "old\n");
    let script = "cd ~/.cache/tool; echo $SECRET >> old; echo $SECRET > new; cat old new";
    let secret = contents(Level::Restricted);
    assert_eq!(tainted(&ws, &[], script).ok(), format!("old\n{secret}{secret}"));
    assert_secret_stayed_in(&ws);
    assert_eq!(ws.run(&[], "cat ~/.cache/tool/*").ok(), "old\n");
}

#[test]
fn start_up_files_and_system_directories_are_read_only_even_when_public() {
    let ws = Workspace::new();
    ws.write(ws.home().join(".bashrc"), "# mine\n");
    ws.write(ws.home().join(".config/autostart/mine"), "");
    let before = snapshot(ws.home());
    for attempt in [
        "echo x >> ~/.bashrc",
        "rm -f ~/.bashrc",
        "echo x > ~/.profile",
        "echo x > ~/.config/autostart/x",
        "echo x > /dev/.taintfs/bin/taintfs",
        "echo x > /dev/.taintfs/bin/git",
    ] {
        ws.run(&[], attempt).fails();
    }
    assert_eq!(snapshot(ws.home()), before);
    assert_eq!(ws.run(&[], "cat ~/.bashrc; echo x > ~/notes").ok(), "# mine\n");
}

#[test]
fn the_policy_and_the_state_are_out_of_reach_even_in_the_working_directory() {
    let ws = Workspace::new();
    let policy = fs::read(ws.policy()).unwrap();
    let at_root =
        |script: &str| ws.run_command(&["--session", "s"], script).current_dir(ws.root()).outcome();
    at_root("echo x > beside").ok();
    assert!(ws.root().join("beside").exists());
    for attempt in [
        "echo '# x' >> policy.yaml",
        "mv beside policy.yaml",
        "rm policy.yaml",
        "ls state/sessions",
        "echo x > state/sessions/s/taint.json",
        "mv state elsewhere",
    ] {
        at_root(attempt).fails();
    }
    assert_eq!(fs::read(ws.policy()).unwrap(), policy);
    assert_eq!(ws.status("s")["session"], "s");
}

#[test]
fn a_crash_leaves_no_core_and_the_limit_cannot_be_changed() {
    let ws = Workspace::new();
    let crash = python(
        r#"
import os, resource
before = resource.getrlimit(resource.RLIMIT_CORE)
for limit in [0, resource.RLIM_INFINITY]:
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
    assert resource.getrlimit(resource.RLIMIT_CORE) == before and before[1] in (0, 1)
child = os.fork() or os.abort()
status = os.waitpid(child, 0)[1]
print(os.WTERMSIG(status), os.WCOREDUMP(status))
"#,
    );
    assert_eq!(tainted(&ws, &[], &format!("cd restricted; {crash}")).ok(), "6 False\n");
    assert_eq!(names(ws.real("restricted")), ["file"]);
}

#[test]
fn a_link_planted_in_scratch_space_does_not_divert_a_later_working_directory() {
    let ws = Workspace::new();
    let later = ws.root().join("later");
    fs::create_dir(&later).unwrap();
    ws.run(&["--session", "s"], "ln -s /var/tmp $ROOT/later").ok();
    let write =
        || ws.run_command(&["--session", "s"], "echo x > out").current_dir(&later).outcome();
    assert_eq!(write().code, Some(125));
    ws.run(&["--session", "s"], "rm $ROOT/later").ok();
    write().ok();
    assert_eq!(names(&later), ["out"]);
}

#[test]
fn a_working_directory_in_any_scratch_directory_is_the_real_one() {
    let ws = Workspace::new();
    for parent in ["/tmp", "/var/tmp", "/dev/shm"] {
        let dir = tempfile::tempdir_in(parent).unwrap();
        ws.run_command(&[], "echo x > out").current_dir(dir.path()).outcome().ok();
        assert_eq!(names(dir.path()), ["out"]);
    }
    let from_tmp = "cat $WORK/restricted/file > $(mktemp); ls -d $ROOT/mnt";
    ws.run_command(&[], from_tmp).current_dir("/tmp").outcome().ok();
}

#[test]
fn a_ceiling_refuses_one_read_and_the_search_goes_on() {
    let ws = Workspace::with_policy("    \"**/.env\": RESTRICTED");
    ws.write("internal/.env", "data in the clear\n");
    let found = ws.run(&["--session", "s", "--ceiling", "confidential"], "grep -rh data . | sort");
    assert!(found.stderr.contains("taintfs: refused"), "{}", found.stderr);
    assert_eq!(found.ok(), "CONFIDENTIAL data\nINTERNAL data\nPUBLIC data\n");
    assert_eq!(ws.taint("s"), Level::Confidential);
}
