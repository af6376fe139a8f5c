//! Which project and session a directory has, and the terms that hold there.

use std::fs;
use std::process::Stdio;

use crate::common::{Run, eventually};
use crate::{APP, Home, OTHER, TOOL};

#[test]
fn the_project_is_the_work_tree_and_its_label_is_taint_and_ceiling() {
    let home = Home::new();
    let dir = format!("{APP}/src");
    let entered = home.enter(&dir, "echo $TAINTFS_LABEL $TAINTFS_PROJECT; pwd; echo new > ../made");
    let root = home.path(APP).display().to_string();
    let line = format!("taintfs: in {root} at CONFIDENTIAL, session {}\n", home.session(&dir));
    assert_eq!(entered.stderr, line);
    assert_eq!(entered.ok(), format!("CONFIDENTIAL {root}\n{root}/src\n"));
    assert_eq!(home.read(&format!("{APP}/made")), "new\n");

    let status = home.enter(APP, "taintfs status").ok();
    assert!(status.contains("taint    CONFIDENTIAL\nceiling  CONFIDENTIAL"), "{status}");
    assert!(!home.enter(APP, "cat ~/legal/will").fails().contains("LEGAL-MARK"));
    let why = home.taintfs(APP, &["why"]).outcome().ok();
    assert!(why.contains("legal") && why.contains("RESTRICTED"), "{why}");
    assert!(why.contains("belongs to the project") && !why.contains("taintfs reset"), "{why}");
    home.enter(APP, "echo still > made").ok();
    assert_eq!(home.refusals(APP).len(), 1);
    assert_eq!(home.status(APP)["ceiling"], "CONFIDENTIAL");
}

#[test]
fn a_directory_without_git_is_its_own_project_even_in_a_home_with_git() {
    let home = Home::new();
    home.outside("", "git init -q").ok();
    let mut shell = home.taintfs("", &["enter", "notes"]);
    fs::write(home.path("notes/shell"), "#!/bin/sh\necho $TAINTFS_PROJECT $PWD\n").unwrap();
    home.outside("notes", "chmod +x shell").ok();
    let notes = home.path("notes").display().to_string();
    assert_eq!(shell.env("SHELL", "./shell").outcome().ok(), format!("{notes} {notes}\n"));
}

#[test]
fn what_cannot_be_a_project_is_refused_by_name() {
    let home = Home::new();
    home.write(".nvm/file", "");
    for (dir, cause) in [
        (".", "home directory"),
        ("..", "home directory"),
        ("claude", "taintfs enter -- claude"),
        ("notes/todo", "not a directory"),
        (".nvm", "taintfs.writable"),
        ("/usr/share", "filesystem.paths"),
    ] {
        let outcome = home.taintfs("", &["enter", dir, "--", "true"]).outcome();
        assert_eq!(outcome.code, Some(125));
        assert!(outcome.stderr.contains(cause), "{dir}: {}", outcome.stderr);
    }
    assert_eq!(fs::read_dir(home.0.state().join("sessions")).unwrap().count(), 0);
}

#[test]
fn real_writes_land_only_in_the_project_and_also_places() {
    let home = Home::new();
    let (lib, copy) = ("clients/acme/lib", "cp src/main ../lib/copy");
    home.write(&format!("{lib}/file"), "lib\n");
    home.enter(APP, copy).fails();
    home.enter(APP, &format!("cp src/main ~/{OTHER}/copy")).fails();
    assert!(!home.exists(&format!("{lib}/copy")) && !home.exists(&format!("{OTHER}/copy")));
    assert!(home.taintfs(APP, &["why"]).outcome().ok().contains("--also"));

    let also =
        |dir| home.taintfs(APP, &["enter", "--also", dir, "--", "sh", "-ec", copy]).outcome();
    also("../lib").ok();
    assert_eq!(home.read(&format!("{lib}/copy")), "source\n");
    home.enter(APP, "rm ../lib/copy").fails();
    assert!(also("../../../notes").fails().contains("same label"));
}

#[test]
fn a_linked_work_tree_commits_to_its_repository() {
    let home = Home::new();
    home.outside(APP, "git worktree add -q ../feature").ok();
    let feature = "clients/acme/feature";
    home.enter(feature, "echo more > src/main; git commit -qam second").ok();
    assert_eq!(home.outside(APP, "git log --format=%s feature").ok(), "second\nfirst\n");
    home.enter(feature, "echo x > ../app/src/main").fails();
}

#[test]
fn the_session_lasts_and_two_terminals_share_it() {
    let home = Home::new();
    let script = "mkdir -p ~/.cache; echo kept > ~/.cache/first; touch up; cat >/dev/null";
    let mut first = home.taintfs(APP, &["enter", "--", "sh", "-ec", script]);
    let mut first = first.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the first terminal is up", || home.exists(&format!("{APP}/up")));
    assert_eq!(home.enter(&format!("{APP}/src"), "cat ~/.cache/first").ok(), "kept\n");
    drop(first.stdin.take());
    assert!(first.wait().unwrap().success());

    home.0.kill_server(&home.session(APP));
    assert_eq!(home.enter(APP, "cat ~/.cache/first").ok(), "kept\n");
    home.enter(OTHER, "test ! -e ~/.cache/first").ok();
    assert!(!home.exists(".cache"));
}

#[test]
fn the_owners_commands_default_to_the_projects_session() {
    let home = Home::new();
    for project in [APP, OTHER] {
        home.enter(project, "echo {} > .mcp.json; echo {} > opencode.json").ok();
    }
    let typed = |args: &[&str]| home.taintfs(&format!("{APP}/src"), args).outcome().ok();
    let (own, other) = (home.session(APP), home.session(OTHER));
    for shown in [typed(&["log"]), typed(&["diff"])] {
        assert!(shown.contains(&own) && !shown.contains(&other), "{shown}");
    }
    typed(&["apply", "../.mcp.json"]);
    assert_eq!(home.read(&format!("{APP}/.mcp.json")), "{}\n");
    typed(&["discard", "../opencode.json"]);
    assert!(typed(&["reset"]).contains(&own));
    assert_eq!(home.enter(APP, "taintfs status | grep taint").ok(), "taint    CONFIDENTIAL\n");
    home.enter(OTHER, "test -e opencode.json").ok();
}

#[test]
fn a_run_or_mount_that_joins_keeps_to_the_projects_terms() {
    let home = Home::new();
    home.enter(APP, "true").ok();
    let session = home.session(APP);
    home.taintfs(APP, &["reset"]).outcome().ok();
    let run = |dir, script| {
        home.taintfs(dir, &["run", "--session", &session, "--", "sh", "-ec", script]).outcome()
    };
    run(TOOL, "echo x > leak").fails();
    run(OTHER, "echo x > leak").fails();
    run(APP, "cat ~/legal/will").fails();
    run(APP, "echo x > allowed").ok();
    assert!(!home.exists(&format!("{TOOL}/leak")) && !home.exists(&format!("{OTHER}/leak")));

    let point = home.0.mount_point();
    let mount = ["mount", "--session", &session, ".", "--at", point.to_str().unwrap()];
    assert!(home.taintfs(OTHER, &mount).outcome().fails().contains("belongs to the project"));
}

#[test]
fn the_session_keeps_its_policy_file_until_a_reset() {
    let home = Home::new();
    let lax = home.0.root().join("lax.yaml");
    fs::write(&lax, "filesystem: {default: CONFIDENTIAL}\n").unwrap();
    home.enter(APP, "true").ok();
    let session = home.session(APP);
    let under_lax = |args: &[&str]| {
        let mut command = home.taintfs(APP, args);
        command.args(["--", "cat"]).arg(home.path("legal/will"));
        command.env("TAINTFS_CONFIG", &lax).outcome()
    };
    under_lax(&["enter"]).fails();
    under_lax(&["run", "--session", &session]).fails();
    let flag = ["enter", "--config", lax.to_str().unwrap()];
    assert!(under_lax(&flag).fails().contains("keeps the policy file"));
    home.taintfs(APP, &["reset"]).outcome().ok();
    assert_eq!(under_lax(&flag).ok(), "LEGAL-MARK\n");
}

#[test]
fn a_new_label_has_a_new_session_and_the_old_one_stays() {
    let home = Home::new();
    home.enter(APP, "mkdir -p ~/.cache; echo OLD | tee ~/.cache/note > /tmp/note").ok();
    let old = home.session(APP);
    home.set_levels("PUBLIC");
    let lowered =
        home.enter(APP, "test ! -e ~/.cache/note; test ! -e /tmp/note; echo $TAINTFS_LABEL");
    assert!(lowered.stderr.contains(&format!("stay in session {old}")), "{}", lowered.stderr);
    assert_eq!(lowered.ok(), "PUBLIC\n");
    assert_ne!(home.session(APP), old);
    let joined = home.taintfs(APP, &["run", "--session", &old, "--", "true"]).outcome();
    assert!(joined.fails().contains("is now PUBLIC"));

    home.set_levels("CONFIDENTIAL");
    assert_eq!(home.enter(APP, "cat ~/.cache/note").ok(), "OLD\n");
}

#[test]
fn a_record_of_an_unknown_version_stops_the_session() {
    let home = Home::new();
    home.enter(APP, "true").ok();
    let session = home.session(APP);
    let record = home.0.state().join("sessions").join(&session).join("project.json");
    let text = fs::read_to_string(&record).unwrap();
    fs::write(&record, text.replace("\"version\":1", "\"version\":99")).unwrap();
    assert!(home.enter(APP, "true").fails().contains("version 99"));
    let joined = home.taintfs(APP, &["run", "--session", &session, "--", "true"]).outcome();
    assert!(joined.fails().contains("version 99"));
}
