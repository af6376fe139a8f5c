//! A run on a kernel that can only drop a dentry, with all that is mounted below it.

use crate::common::*;

fn without_expire_only() -> Workspace {
    let mut ws = Workspace::new();
    ws.set_env("TAINTFS_NO_EXPIRE_ONLY", "1");
    ws
}

#[test]
fn a_reload_keeps_the_mounts_and_the_working_directory_and_takes_effect() {
    let ws = without_expire_only();
    ws.write("public/dir/sub/f", "");
    let script = "cd public; echo kept > /tmp/scratch
        while read go; do
            test -e dir/sub && seen=seen || seen=hidden
            echo $(cat /tmp/scratch /dev/null; test -e /proc/self/exe && basename $(env pwd -P)) $seen
        done 2>/dev/null";
    let mut run =
        ws.run_command(&["--session", "agent", "--ceiling", "internal"], script).background();
    run.say("go");
    assert_eq!(run.hear(), "kept public seen");
    ws.extend_policy("    \"$WORK/public/dir\": RESTRICTED");
    ws.ok(&["reload", "--session", "agent"]);
    run.say("go");
    assert_eq!(run.hear(), "kept public hidden");
}

#[test]
fn changes_outside_show_and_spare_a_working_directory() {
    let ws = without_expire_only();
    let mut run = ws
        .run_command(&[], "cd public; while read line; do echo $(eval \"$line\" 2>&1); done")
        .background();
    let mut ask = |line: &str| {
        run.say(line);
        run.hear()
    };
    for (change, expected) in [
        ("true", ""),
        ("mkdir d", "directory"),
        ("rmdir d; touch d", "regular empty file"),
        ("rm d; mkdir d", "directory"),
        ("mv d e", ""),
    ] {
        ws.sh(&format!("cd work/public; {change}")).ok();
        eventually(change, || ask("stat -c %F d 2>/dev/null") == expected);
    }
    ws.sh("mkdir work/public/new").ok();
    assert_eq!(ask("cd new; sleep 0.2; basename $(env pwd -P)"), "new");
}
