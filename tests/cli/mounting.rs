//! `mount`, `unmount`, `status` and `sessions`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::thread;

use crate::assert_contains;
use crate::common::{
    Level, Mount, Run, Workspace, assert_refused, dir, eventually, is_alive, mounts_below,
};
use crate::server_pid;
use crate::warden_of;

#[test]
fn with_no_arguments_the_policys_topmost_directories_share_the_default_session() {
    let ws = Workspace::new();
    ws.extend_policy("    \"$WORK/not-yet\": PUBLIC\n    \"$WORK/public/inner\": INTERNAL");
    ws.ok(&["mount"]);
    assert_eq!(mounts_below(ws.root()).len(), 4);
    fs::write(ws.path("public/file"), "before").unwrap();
    fs::read(ws.path("confidential/file")).unwrap();
    assert_refused(fs::write(ws.path("public/file"), "after"));
    assert_eq!(ws.read("public/file"), "before");
    assert_contains(&ws.ok(&["status"]), "taint    CONFIDENTIAL");
    ws.ok(&["unmount"]);
    assert!(mounts_below(ws.root()).is_empty());
}

#[test]
fn a_directory_inside_another_is_mounted_once() {
    let ws = Workspace::new();
    ws.ok(&["mount", "work/public", "work", "work/"]);
    assert_eq!(mounts_below(ws.root()), [ws.work()]);
    ws.ok(&["unmount", "work"]);
}

#[test]
fn a_clean_end_leaves_no_process() {
    for unmount in ["taintfs unmount", "fusermount3 -u"] {
        let ws = Workspace::new();
        let _m = ws.mount_over("a");
        let server = server_pid(&ws, "a");
        let warden = warden_of(server);
        eventually("it unmounts", || ws.sh(&format!("{unmount} work")).succeeded());
        assert!(mounts_below(ws.root()).is_empty());
        eventually("both end", || !is_alive(server) && !is_alive(warden));
    }
}

#[test]
fn a_caller_that_stands_inside_is_told_to_leave() {
    let ws = Workspace::new();
    assert_contains(&ws.sh("cd work/public; taintfs mount ..").fails(), "cd /");
    assert!(mounts_below(ws.root()).is_empty());
    ws.sh("cd work/public; taintfs mount ../internal; taintfs unmount").ok();
}

#[test]
fn a_bad_request_names_its_cause_and_mounts_nothing() {
    let ws = Workspace::new();
    for (args, cause) in [
        (&["mount", "missing"][..], "No such file"),
        (&["mount", "work/public/file"], "not a directory"),
        (&["mount", "work", "--at", "missing"], "mount point"),
        (&["mount", "work/public", "work/internal", "--at", "mnt"], "one directory"),
        (&["mount", "work/public", "--at", "work"], "would hide"),
        (&["mount", "work", "--session", "../x"], "session name"),
        (&["mount", "work", "--ceiling", "secret"], "unknown level"),
        (&["unmount", "work"], "not a taintfs mount"),
        (&["status", "--session", "nobody"], "no session nobody"),
    ] {
        assert_contains(&ws.fails(args), cause);
    }
    ws.write_policy("filesystem:\n  default: SECRET\n");
    assert_contains(&ws.fails(&["mount", "work"]), "policy.yaml:2");
    assert!(mounts_below(ws.root()).is_empty());
    assert_eq!(ws.taintfs(&["mount", "--nonsense"]).outcome().code, Some(2));
}

#[test]
fn mounting_again_changes_nothing_unless_the_terms_differ() {
    let ws = Workspace::new();
    let _m = ws.mount_over("a");
    ws.ok(&["mount", "work", "--session", "a"]);
    ws.write(ws.root().join("other.yaml"), "filesystem: {default: RESTRICTED}");
    let other = ["--config", "other.yaml", "mount", "work", "--session", "a"];
    assert_contains(&ws.fails(&other), "in use under");
    let lower = ["mount", "work", "--session", "a", "--ceiling", "internal"];
    assert_contains(&ws.fails(&lower), "another way");
    assert_contains(&ws.fails(&["mount", "work", "--session", "b"]), "--at");
    assert_contains(&ws.fails(&["mount", "work/public", "--session", "a"]), "overlaps");
    assert_eq!(mounts_below(ws.root()).len(), 1);
    assert_eq!(ws.taint("a"), Level::Public);
}

#[test]
fn a_ceiling_lasts_as_long_as_its_mount_and_turns_away_a_higher_taint() {
    let ws = Workspace::new();
    let m = ws.mount("a");
    let low = ws.mount_with("a", &["--ceiling", "internal"]);
    assert_eq!(ws.status("a")["ceiling"], "INTERNAL");
    assert_refused(fs::read(m.path("restricted/file")));
    drop(low);
    m.raise(Level::Restricted);
    let refused = ws.fails(&["mount", "work", "--session", "a", "--ceiling", "internal"]);
    assert_contains(&refused, "taintfs reset --session a");
    assert_eq!(mounts_below(ws.root()).len(), 1);
}

#[test]
fn a_busy_mount_stays_unless_the_unmount_is_lazy() {
    let ws = Workspace::new();
    let m = ws.mount_over("a");
    let _open = File::open(m.path("public/file")).unwrap();
    assert_contains(&ws.fails(&["unmount", "work"]), "in use");
    assert_eq!(mounts_below(ws.root()).len(), 1);
    ws.ok(&["unmount", "--lazy", "work"]);
    assert!(mounts_below(ws.root()).is_empty());
}

#[test]
fn odd_names_and_symlinks_work_as_mount_points() {
    let ws = Workspace::new();
    let point = ws.root().join("mnt/a b,c\u{1b}[2J");
    fs::create_dir(&point).unwrap();
    symlink(&point, ws.root().join("link")).unwrap();
    assert_contains(&ws.ok(&["mount", "work", "--at", "link"]), r"a b,c\u{1b}[2J");
    fs::read(point.join("internal/file")).unwrap();
    assert_eq!(ws.taint("default"), Level::Internal);
    eventually("it unmounts", || ws.sh("taintfs unmount link/").succeeded());
}

#[test]
fn a_mount_may_cover_the_state_directory_and_the_policy() {
    let mut ws = Workspace::new();
    ws.write("policy.yaml", fs::read(ws.policy()).unwrap());
    ws.set_env("TAINTFS_CONFIG", ws.path("policy.yaml"));
    ws.set_env("TAINTFS_STATE_DIR", ws.path("state"));
    let over = ws.mount_over("a");
    let beside = ws.mount("b");
    beside.raise(Level::Restricted);
    for command in ["reload", "sessions", "log"] {
        ws.ok(&[command]);
    }
    assert_eq!((over.taint(), beside.taint()), (Level::Public, Level::Restricted));
    assert!(fs::read(over.path("state/sessions/b/taint.json")).is_err());
    assert_contains(&ws.read("state/sessions/b/taint.json"), "RESTRICTED");
}

#[test]
fn racing_mounts_make_one_mount_and_one_server() {
    let ws = Workspace::new();
    let points: Vec<_> = (0..4).map(|_| ws.mount_point()).collect();
    thread::scope(|scope| {
        for point in &points {
            scope.spawn(|| ws.ok(&["mount", "work"]));
            scope.spawn(|| ws.ok(&["mount", "work", "--at", point.to_str().unwrap()]));
        }
    });
    assert_eq!(mounts_below(ws.root()).len(), 5);
    assert_eq!(ws.status("default")["mounts"].as_array().unwrap().len(), 5);
    ws.ok(&["unmount"]);
}

#[test]
fn of_two_sessions_racing_for_a_directory_one_wins() {
    let ws = Workspace::new();
    let mount = |name| ws.taintfs(&["mount", "work", "--session", name]).outcome().succeeded();
    let won =
        thread::scope(|s| ["a", "b"].map(|n| s.spawn(move || mount(n))).map(|t| t.join().unwrap()));
    assert_ne!(won[0], won[1]);
    assert_eq!(mounts_below(ws.root()).len(), 1);
    ws.ok(&["unmount"]);
}

#[test]
fn resets_may_race_each_other_and_servers_that_come_and_go() {
    let ws = Workspace::new();
    drop(ws.mount("a"));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..15).for_each(|_| ws.reset("a")));
        }
        for _ in 0..8 {
            // A reset between the open and the read refuses the read.
            let m = ws.mount("a");
            eventually("a read succeeds", || fs::read(m.path("confidential/file")).is_ok());
        }
    });
    ws.reset("a");
    assert_eq!(ws.taint("a"), Level::Public);
    ws.ok(&["log", "--verify"]);
}

#[test]
fn in_the_foreground_the_command_is_the_server() {
    let ws = Workspace::new();
    let mut server = ws.taintfs(&["mount", "work", "--foreground"]).background();
    assert_contains(&server.hear(), "session default");
    let m = Mount { ws: &ws, session: "default".into(), point: ws.work() };
    assert_eq!(server_pid(&ws, "default"), server.child.id());
    assert_contains(&ws.fails(&["mount", "work", "--foreground"]), "already has a server");
    m.raise(Level::Internal);
    drop(m);
    assert_eq!(server.finish(), Some(0));
}

#[test]
fn the_server_keeps_none_of_its_callers_descriptors() {
    let ws = Workspace::new();
    ws.sh("taintfs mount work 7>&1 | cat; taintfs unmount").ok();
}

#[test]
fn sessions_lists_live_and_stopped_ones() {
    let ws = Workspace::new();
    ws.mount("stopped").raise(Level::Restricted);
    let live = ws.mount("live");
    live.read(format!("{}/file", dir(Level::Internal)));
    eventually("the idle server ends", || ws.status("stopped")["pid"].is_null());
    let rows: serde_json::Value = serde_json::from_str(&ws.ok(&["sessions", "--json"])).unwrap();
    assert_eq!((&rows[0]["session"], &rows[0]["taint"]), (&"live".into(), &"INTERNAL".into()));
    assert_eq!(rows[0]["mounts"][0], live.point.to_str().unwrap());
    assert_eq!(rows[1]["taint"], "RESTRICTED");
    assert_contains(&ws.ok(&["sessions"]), "stopped  RESTRICTED    RESTRICTED    stopped");
}

#[test]
fn a_closed_pipe_ends_a_command_without_a_word() {
    let ws = Workspace::new();
    drop(ws.mount("a"));
    for command in ["sessions", "log", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(ws.taintfs(&[command]).stdout(writer).outcome().stderr, "");
    }
}
