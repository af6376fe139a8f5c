//! `run --channel`.

use crate::common::{Level, Run, Workspace};
use crate::tainted;

const CHANNELS: &str = "channels:\n  web: {}\n  team: {classification: INTERNAL}";
const TEAM: &[&str] = &["--session", "s", "--channel", "team"];

#[test]
fn the_channels_level_is_the_ceiling() {
    let ws = Workspace::with_policy(CHANNELS);
    let all = "cat public/file internal/file confidential/file restricted/file";
    assert_eq!(ws.run(&["--channel", "web"], all).stdout, "PUBLIC data\n");
    assert_eq!(ws.run(TEAM, all).stdout, "PUBLIC data\nINTERNAL data\n");
    assert_eq!(ws.taint("s"), Level::Internal);
    assert_eq!(ws.run(&["--channel", "team", "--ceiling", "public"], all).stdout, "PUBLIC data\n");
}

#[test]
fn a_session_above_the_channel_and_an_unknown_channel_are_refused() {
    let ws = Workspace::with_policy(CHANNELS);
    tainted(&ws, &["--session", "s"], "").ok();
    for (flags, cause) in [(TEAM, "above the ceiling"), (&["--channel", "mail"], "no channel mail")]
    {
        let outcome = ws.run(flags, "echo started");
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(125), ""));
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn a_process_left_behind_keeps_the_channels_ceiling_and_is_not_heard() {
    let ws = Workspace::with_policy(CHANNELS);
    let script = "mkfifo /tmp/go /tmp/done
        (cat /tmp/go; echo late; cat restricted/file || echo refused > /tmp/done) &
        echo answer";
    assert_eq!(ws.run(TEAM, script).ok(), "answer\n");
    let go = ": > /tmp/go; timeout 20 cat /tmp/done";
    assert_eq!(ws.run(&["--session", "s"], go).ok(), "refused\n");
    assert_eq!(ws.taint("s"), Level::Public);
}

#[test]
fn lowering_the_channel_in_the_policy_ends_the_run() {
    let ws = Workspace::with_policy(CHANNELS);
    let mut run = ws.run_command(TEAM, "cat").background();
    run.say("started");
    assert_eq!(run.hear(), "started");
    ws.extend_policy(&CHANNELS.replace("{}", "{classification: INTERNAL}"));
    ws.ok(&["reload", "--session", "s"]);
    run.say("still here");
    assert_eq!(run.hear(), "still here");
    let _input = run.child.stdin.take();
    ws.extend_policy(&CHANNELS.replace("INTERNAL", "PUBLIC"));
    ws.ok(&["reload", "--session", "s"]);
    assert_eq!(run.finish(), None);
}
