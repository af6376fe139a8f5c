//! `diff`, `apply` and `discard`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use serde_json::Value;
use taintfs::decide::monitor::DRAFT;
use taintfs::enforce::state::upper::{HELD, OPAQUE, WHITEOUT};

use crate::assert_contains;
use crate::common::{Level, Run, Workspace, names, size, snapshot};

const S: &[&str] = &["--session", "s"];
/// Each entry's type, permissions and contents.
const DESCRIBE: &str = "
    find . -type d -printf '%p/\\n' -o -type l -printf '%p -> %l\\n' -o -printf '%p %m ' -exec cksum {} \\; | sort";

/// The owner runs `before` in `~/.cache`, and then session `s` runs `script` there.
fn changed(before: &str, script: &str) -> Workspace {
    let ws = Workspace::new();
    ws.sh(&format!("mkdir ~/.cache; cd ~/.cache; {before}")).ok();
    inside(&ws, script);
    ws
}

#[track_caller]
fn inside(ws: &Workspace, script: &str) -> String {
    ws.run(S, &format!("cd ~/.cache; {script}")).ok()
}

/// The owner's script in `~/.cache`.
#[track_caller]
fn owner(ws: &Workspace, script: &str) -> String {
    ws.sh(&format!("cd ~/.cache; {script}")).ok()
}

#[track_caller]
fn refused(ws: &Workspace, script: &str, why: &str) {
    let before = owner(ws, &format!("cd; {DESCRIBE}"));
    assert_contains(&ws.sh(&format!("cd ~/.cache; {script}")).fails(), why);
    assert_eq!(owner(ws, &format!("cd; {DESCRIBE}")), before);
}

/// Stores a held file for session `s` as the filesystem would.
fn hold(ws: &Workspace, path: &Path, contents: &str) {
    let upper = ws.state().join("sessions/s/private").join(path.strip_prefix("/").unwrap());
    ws.write(&upper, contents);
    let _ = symlink(WHITEOUT, upper.with_file_name(HELD));
}

#[test]
fn diff_shows_every_kind_of_change_and_apply_makes_the_real_tree_equal() {
    let ws = changed(
        "mkdir -p tree/sub redone was-dir; printf 'one\\ntwo\\n' | tee text same mode gone was-file \
         tree/sub/f redone/old redone/kept was-dir/f; ln -s text link",
        "printf 'one\\n2\\n' > text; touch same; chmod 755 mode; rm -r gone tree redone was-dir was-file
         ln -sfn same link; printf '\\0\\1\\2' > binary; mkdir -p new/empty redone was-file
         echo x | tee new/f was-dir was-file/f; printf 'one\\ntwo\\n' > redone/kept",
    );
    let seen = inside(&ws, DESCRIBE);
    let diff = owner(&ws, "taintfs diff").replace(&format!("{}/.cache/", ws.home().display()), "");
    for part in [
        "private: modified text\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
        "private: modified mode\nold: file, mode 644\nnew: file, mode 755\n",
        "private: modified link\nold: symlink to text\nnew: symlink to same\n",
        "private: added binary\nnew: binary file, mode 644, 3 bytes, sha256 ae4b3280",
        "private: removed gone\n",
        "private: removed tree/sub/f\n",
        "private: removed redone/old\n",
        "private: modified was-file\nold: file, mode 644\nnew: directory",
    ] {
        assert_contains(&diff, part);
    }
    assert!(!diff.contains("modified same") && !diff.contains("kept"), "{diff}");

    owner(&ws, "taintfs apply .");
    assert_eq!(owner(&ws, DESCRIBE), seen);
    assert_eq!(inside(&ws, DESCRIBE), seen);
    assert_eq!(owner(&ws, "taintfs diff"), "no session has changes\n");
    owner(&ws, "echo later | tee text gone new/f redone/old redone/more");
    assert_eq!(inside(&ws, "cat text gone new/f redone/old redone/more"), "later\n".repeat(5));
    assert_contains(
        &ws.ok(&["log"]),
        &format!("apply    remove {}/.cache/gone", ws.home().display()),
    );
    ws.ok(&["log", "--verify"]);
}

#[test]
fn apply_writes_only_what_diff_last_showed_in_full() {
    let ws = changed("mkdir d; echo old > d/f", "echo new > d/f; seq 1000 > long");
    refused(&ws, "taintfs apply d/f", "has not been shown");
    owner(&ws, "taintfs diff");
    refused(&ws, "taintfs apply long", "has not been shown");
    for (change, why) in [
        ("echo NEW > d/f", "session's version has changed"),
        ("chmod +x d/f", "session's version has changed"),
        ("ln -sf /etc/passwd d/f", "session's version has changed"),
        ("rm d/f", "session's version has changed"),
        ("echo more > d/unseen", "has not been shown"),
    ] {
        inside(&ws, change);
        refused(&ws, "taintfs apply d", why);
        inside(&ws, "rm -f d/*; echo new > d/f");
    }
    owner(&ws, "echo OLD > d/f");
    refused(&ws, "taintfs apply d", "your version has changed");
    assert!(!ws.sh("taintfs diff --all > /dev/full").succeeded());
    refused(&ws, "taintfs apply d", "your version has changed");
    assert_eq!(
        owner(&ws, "{ taintfs diff d long; taintfs apply d long; } > ~/out; cat d/f; wc -l < long"),
        "new\n1000\n"
    );
}

#[test]
fn apply_refuses_a_write_down_and_makes_no_set_id_file() {
    let ws = changed("", "echo x > f; echo y > g; chmod 6755 f || chmod 755 f");
    let copy = ws.state().join(format!("sessions/s/private{}/.cache/f", ws.home().display()));
    ws.sh(&format!("chmod 6755 {}", copy.display())).ok();
    owner(&ws, "taintfs diff; taintfs apply f");
    assert_eq!(fs::metadata(ws.home().join(".cache/f")).unwrap().mode() & 0o7777, 0o755);

    inside(&ws, "cat $WORK/confidential/file");
    refused(&ws, "taintfs apply g", "has read data above that level");
    assert_eq!(ws.taint("s"), Level::Confidential);
    hold(&ws, &ws.path("confidential/.mcp.json"), "{}\n");
    hold(&ws, &ws.path("public/.mcp.json"), "{}\n");
    hold(&ws, &ws.policy(), "filesystem: {}\n");
    ws.ok(&["diff"]);
    let before = snapshot(ws.work());
    assert_contains(&ws.fails(&["apply", "work"]), "has read data above that level");
    assert_contains(&ws.fails(&["apply", "policy.yaml"]), "taintfs itself depends on it");
    assert_eq!(snapshot(ws.work()), before);
    ws.ok(&["apply", "work/confidential"]);
    assert_eq!(ws.read("confidential/.mcp.json"), "{}\n");
}

#[test]
fn a_live_run_sees_the_owners_version_once_discard_or_apply_returns() {
    let ws = changed("mkdir d; echo old | tee f gone d/f applied", "true");
    let script = "cd ~/.cache; echo own | tee f new applied > /dev/null; rm -r gone d
        while echo $(ls) / $(cat f gone new d/f applied 2>&1 | grep -v cat:); read line; do :; done";
    let mut run = ws.run_command(S, script).background();
    assert_eq!(run.hear(), "applied f new / own own own");
    owner(
        &ws,
        "taintfs diff; taintfs apply applied; echo later > applied; taintfs discard f gone new d",
    );
    run.say("");
    assert_eq!(run.hear(), "applied d f gone / old old old later");
    assert_eq!(run.finish(), Some(0));
}

#[test]
fn a_live_run_can_work_on_in_a_directory_whose_changes_were_discarded() {
    let ws = Workspace::new();
    ws.sh("git init -q work/internal; echo owner > work/internal/.git/hooks/pre-push").ok();
    let script = "cd internal/.git/hooks; exec 3< .
        while echo $(cat pre-push); rm pre-push; echo own > post-merge; echo changed; read line; do
            test ! -e post-merge
        done";
    let mut run = ws.run_command(S, script).background();
    for discarded in ["work/internal/.git/hooks", "work", "/"] {
        assert_eq!([run.hear(), run.hear()], ["owner", "changed"]);
        assert_contains(&ws.ok(&["discard", discarded]), "discarded 2 changes");
        run.say("");
    }
    assert_eq!([run.hear(), run.hear()], ["owner", "changed"]);
    assert_eq!(run.finish(), Some(0));
    assert_eq!(ws.read("internal/.git/hooks/pre-push"), "owner\n");
    assert!(!ws.exists("internal/.git/hooks/post-merge"));
}

#[test]
fn no_session_can_read_or_replace_a_file_that_apply_has_yet_to_rename() {
    let ws = Workspace::new();
    let draft = format!("public/{DRAFT}1");
    ws.write(&draft, "secret\n");
    let script = format!(
        "ls -l public > /dev/null || true; cat public/file; cat {draft} || echo unread
        echo x > public/new; mv public/new {draft} || (echo x > {draft}) || echo unchanged"
    );
    assert_eq!(ws.run(&[], &script).ok(), "PUBLIC data\nunread\nunchanged\n");
    assert_eq!(ws.read(&draft), "secret\n");
}

#[test]
fn one_entry_of_a_replaced_directory_can_be_discarded_or_applied() {
    let ws = changed(
        "mkdir -p d/sub whole; echo old | tee d/a d/b d/c d/sub/f d/sub/g whole/f",
        "rm -r d whole; mkdir -p d/sub; echo own | tee d/a d/b d/sub/f; chmod 555 d/sub",
    );
    ws.kill_server("s");
    owner(&ws, "taintfs diff; taintfs discard d/a d/sub/g; taintfs apply d/b");
    assert_eq!(inside(&ws, "grep -r . d | sort"), "d/a:old\nd/b:own\nd/sub/f:own\nd/sub/g:old\n");
    assert_eq!(owner(&ws, "cat d/a d/b d/c d/sub/f"), "old\nown\nold\nold\n");
    refused(&ws, "taintfs discard whole/f", "as a whole");
}

#[test]
fn a_held_opaque_directory_stays_held_when_part_of_it_is_applied() {
    let ws = changed("", "true");
    for name in ["a", "b", "sub/c"] {
        ws.write(
            ws.state().join(format!("sessions/s/private{}/new/{name}", ws.work().display())),
            "x\n",
        );
    }
    let upper = ws.state().join(format!("sessions/s/private{}", ws.work().display()));
    symlink(WHITEOUT, upper.join(HELD)).unwrap();
    symlink(WHITEOUT, upper.join("new").join(OPAQUE)).unwrap();
    assert_contains(&ws.ok(&["diff"]), "3 held, 0 private");
    ws.ok(&["apply", "work/new/a"]);
    assert_eq!(names(ws.real("new")), ["a"]);
    assert_contains(&ws.ok(&["diff"]), "2 held, 0 private");
    let reset = ws.ok(&["reset", "--session", "s"]);
    assert_contains(&reset, &format!("deleted 2 held changes:\n  {}/new/b\n", ws.work().display()));
}

#[test]
fn no_name_or_contents_can_hide_or_fake_a_line() {
    let ws = changed(
        "echo safe > text",
        r"printf 'evil\rgood\n\033[1A\033[2K\n\342\200\256\302\233\377\nheld: added /x\n\ta\\b' > f
          printf '#!/bin/sh\0\nhidden\n' > script; printf '\0\nappended\n' > text
          touch 'a
held: added b'; ln -s 'c
+fake' link",
    );
    let on_terminal =
        owner(&ws, "NO_COLOR=1 script -qc 'taintfs diff' /dev/null").replace("\r\n", "\n");
    for text in [on_terminal, owner(&ws, "taintfs diff")] {
        assert!(text.bytes().all(|byte| matches!(byte, b'\n' | b'\t' | b' '..=b'~')), "{text:?}");
        assert_contains(
            &text,
            "+evil\\rgood\n+\\u{1b}[1A\\u{1b}[2K\n+\\u{202e}\\u{9b}\\xff\n+held: added /x\n+\ta\\b\n\\ No newline",
        );
        assert_contains(&text, "+hidden\n");
        assert_contains(&text, "+appended\n");
        assert!(!text.contains("\nheld") && !text.contains("\n+fake"), "{text}");
    }
    assert!(owner(&ws, "taintfs diff --json").is_ascii());
}

#[test]
fn no_symlink_is_followed_in_either_tree() {
    let ws = changed(
        "mkdir d; echo old > d/f",
        "echo new > d/f; ln -s $WORK/restricted/file to-file; ln -s $WORK/restricted to-dir",
    );
    let diff = owner(&ws, "taintfs diff; taintfs diff to-dir/file");
    assert!(!diff.contains("RESTRICTED data"), "{diff}");

    owner(&ws, "mv d ~/elsewhere; ln -s ~/elsewhere d; ln -s . here");
    refused(&ws, "taintfs apply d/f", "as a whole");
    assert!(!owner(&ws, "taintfs diff").contains("-old"));
    refused(&ws, "taintfs apply d/f", "as a whole");
    refused(&ws, "taintfs apply here/to-file", "symlinks are not followed");
}

#[test]
fn diff_and_apply_reach_beneath_a_mount() {
    let ws = changed("", "true");
    hold(&ws, &ws.path("restricted/file"), "new\n");
    let _mount = ws.mount_over("other");
    assert_contains(&ws.ok(&["diff"]), "-RESTRICTED data\n+new\n");
    ws.ok(&["apply", "work/restricted/file"]);
    assert_eq!(ws.read("restricted/file"), "new\n");
    assert_eq!(ws.taint("other"), Level::Public);
}

#[test]
fn a_large_cache_and_awkward_files_hide_no_held_change() {
    let ws = changed(
        "echo old > settings",
        "echo new > settings; mkfifo fifo; truncate -s 1T sparse; mkdir shut; touch shut/f; chmod 0 shut
         mkdir -p deep/$(seq -s / 200); touch deep/$(seq -s / 200)/f; mkdir big",
    );
    let big = ws.state().join(format!("sessions/s/private{}/.cache/big", ws.home().display()));
    let count = size("CACHE_FILES", 2000);
    (0..count).for_each(|n| fs::write(big.join(n.to_string()), "x").unwrap());
    hold(&ws, &ws.path("internal/.mcp.json"), "{}\n");

    let text = ws.ok(&["diff"]);
    assert_contains(&text, &format!("{count} entries added"));
    assert_contains(&text, "-old\n+new\n");
    assert_contains(&text, &format!("held: added {}/internal/.mcp.json\n", ws.work().display()));
    assert!(text.lines().count() < 60, "{text}");
    let report: Value = serde_json::from_str(&ws.ok(&["diff", "--json"])).unwrap();
    let last = report["changes"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["held"], &last["diff"][1]), (&true.into(), &"+{}".into()));

    assert_contains(&owner(&ws, "taintfs diff sparse"), "larger than 1 GiB");
    refused(&ws, "taintfs apply fifo", "only files, directories and symlinks");
    owner(&ws, "taintfs discard .");
    assert_eq!(inside(&ws, "ls; cat settings"), "settings\nold\n");
}

#[test]
fn the_session_is_the_one_with_changes_or_else_they_are_listed() {
    let ws = changed("", "echo s | tee both mine");
    ws.run(&["--session", "t"], "echo t > ~/.cache/both").ok();
    assert_contains(&owner(&ws, "taintfs diff mine"), "session s:");
    for command in ["diff", "diff both", "apply both", "discard both"] {
        refused(&ws, &format!("taintfs {command}"), "2 sessions have changes");
    }
    hold(&ws, &ws.path("internal/.mcp.json"), "{}\n");
    assert_contains(&ws.ok(&["diff"]), "session s: 1 held");
    refused(&ws, "taintfs discard nothing", "no session has a change");
    refused(&ws, "taintfs discard --session t mine", "has no change there");
    assert_contains(
        &owner(&ws, "taintfs discard --session t both"),
        "discarded 1 change of session t",
    );
    for command in ["diff", "apply x", "discard x"] {
        assert_contains(
            &ws.run(S, &format!("taintfs {command}")).fails(),
            "does not work inside a run",
        );
    }
}

#[test]
fn a_run_says_what_was_held_and_the_commands_that_it_prints_work() {
    let ws = Workspace::new();
    ws.sh("git init -q work/internal").ok();
    assert_eq!(ws.run(&[], "echo x > internal/source").stderr, "");
    let script = "cd internal; printf '#!/bin/sh\\necho ran\\n' > .git/hooks/pre-commit
        chmod +x .git/hooks/pre-commit; git config core.pager evil; mkdir .vscode; echo {} > .vscode/tasks.json";
    let notes = ws.run(&[], script).stderr;
    let repository = ws.path("internal");
    assert_contains(
        &notes,
        &format!(
            "3 held changes have not reached your files:\n  {}/.git/config\n",
            repository.display()
        ),
    );
    let (_, rest) = notes.split_once("Review:  taintfs diff --session ").unwrap();
    let session = rest.lines().next().unwrap();
    assert_contains(&ws.ok(&["diff", "--session", session]), "+\tpager = evil\n");
    assert!(!ws.exists("internal/.git/hooks/pre-commit"));

    let review = "cd work/internal; taintfs apply .git/hooks .vscode; taintfs discard .git/config";
    ws.sh(review).ok();
    assert_eq!(ws.sh("work/internal/.git/hooks/pre-commit").ok(), "ran\n");
    assert_eq!(ws.read("internal/.vscode/tasks.json"), "{}\n");
    assert!(!ws.read("internal/.git/config").contains("evil"));
    let resumed = ws.run(&["--session", session], "! git -C internal config core.pager");
    assert_eq!(resumed.stderr, "");
    resumed.ok();
}

#[test]
fn held_changes_in_a_working_directory_in_a_private_place_are_announced() {
    let ws = changed("mkdir project", "true");
    let mut run = ws.run_command(S, "echo {} > .mcp.json");
    let outcome = run.current_dir(ws.home().join(".cache/project")).outcome();
    assert_contains(&outcome.stderr, "1 held change has");
}

#[test]
fn padding_cannot_put_a_sessions_text_at_the_start_of_a_terminals_row() {
    let ws = changed("", "printf '%79s-removed\\n' x > f");
    let text = owner(&ws, "NO_COLOR=1 script -qc 'stty cols 80; taintfs diff' /dev/null");
    assert_contains(&text, " x\r\n> -removed\r\n");
}

#[test]
fn apply_is_judged_by_the_policy_file_that_the_session_ran_under() {
    let ws = changed("", "cat $WORK/confidential/file > f");
    ws.kill_server("s");
    ws.write(ws.root().join("lax.yaml"), "filesystem:\n  default: RESTRICTED\n");
    owner(&ws, "taintfs diff");
    refused(&ws, "taintfs --config $ROOT/lax.yaml apply f", "last ran under");
    ws.await_server_exit("s");
    refused(&ws, "taintfs apply f", "has read data above that level");
}
