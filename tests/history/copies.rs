//! Which files count as copies, and what the owner is told.

use crate::*;

const GIT: &str = "internal/app/.git";

#[test]
fn git_show_is_a_read_of_the_file_and_every_command_names_it_and_the_cure() {
    let ws = repository("");
    owner(&ws, "git add legal; git commit -qm nda");
    let show = "git show HEAD:legal/nda.txt";
    let refused = session(&ws, &["--session", "low", "--ceiling", "confidential"], show);
    assert!(!refused.succeeded() && refused.stdout.is_empty());
    let cause =
        ["copy of", "app/legal/nda.txt", "git gc --prune=now", "app/.git a rule of its own"];
    assert_holds(&ws.ok(&["why", "--session", "low"]), &cause);
    for answer in [
        owner(&ws, "taintfs classify .git/objects"),
        session(&ws, CEILING, "taintfs classify .git/objects").ok(),
    ] {
        assert!(answer.starts_with("RESTRICTED\t"), "{answer}");
        assert_holds(&answer, &cause);
    }
    let check = ws.taintfs(&["check"]).outcome();
    assert_eq!(check.code, Some(1));
    assert_holds(&check.stdout, &["app/legal/nda.txt", "git gc --prune=now"]);

    let copied = session(&ws, &["--session", "high"], &format!("{show}; {show} > copy || true"));
    assert_holds(&copied.ok(), &[SECRET]);
    assert_eq!(ws.taint("high"), Level::Restricted);
    assert!(!ws.exists("internal/app/copy"));
}

#[test]
fn a_copy_counts_wherever_git_keeps_it() {
    let ways = [
        "git add .env; git commit -qm a; git rm -q --cached .env; git commit -qm b",
        "git add .env; git commit -qm a; git rm -q --cached .env; git commit -qm b; git gc -q",
        "git add legal",
        "git add legal; git update-index --split-index",
        "git stash -qu",
        "git add legal; git commit -qm a; git reset -q --hard HEAD^",
        "git add legal; git commit -qm a; git reset -q --hard HEAD^; git reflog expire --expire=all --all; git gc -q",
        "git add legal; git write-tree; git reset -q; rm -r legal",
        // The same blob, and then the same tree, under a lower name first.
        "cp legal/nda.txt plain; git add plain; git commit -qm a; git mv plain legal/x; git commit -qm b; git rm -qr legal; git commit -qm c",
        "cp -r legal docs; rm -r legal; git add docs; git commit -qm a; git mv docs legal; git commit -qm b; git mv legal docs; git commit -qm c",
        "git checkout -qb side; git commit -qm s --allow-empty; git checkout -q -; git merge -q --no-ff --no-commit side; git add legal; git commit -qm m; git rm -qr legal; git commit -qm r",
    ];
    for way in ways {
        let ws = repository("");
        owner(&ws, way);
        assert!(!gives_secret(&ws, CEILING, GIT), "{way}");
        assert!(gives_secret(&ws, &[], GIT), "{way}");
        assert_eq!(ws.taintfs(&["check"]).outcome().code, Some(1), "{way}");
    }
}

#[test]
fn a_file_that_was_only_staged_is_kept_in_and_git_goes_on_working() {
    for way in ["git add .env; git reset -q; rm .env", "git add legal; git reset -q"] {
        let ws = repository("");
        owner(&ws, way);
        assert_protected(&ws, GIT);
        assert_usable(&ws);
        owner(&ws, "git gc -q");
        assert_protected(&ws, GIT);
        assert_usable(&ws);
    }
}

#[test]
fn harmless_files_with_built_in_names_and_empty_ones_raise_nothing() {
    let ws = repository("");
    owner(&ws, &format!(
        "echo DEBUG=1 > .env; echo 'use flake' > .envrc; echo TOKEN={SECRET} > .env.example; : > legal/.gitkeep
         git add .env* legal/.gitkeep; git commit -qm a; git rm -qr --cached .env .envrc legal; git commit -qm b"
    ));
    assert_usable(&ws);
    ws.ok(&["check"]);
}

#[test]
fn the_owner_s_name_rule_counts_whatever_the_file_holds_even_if_added_later() {
    let ws = repository("");
    owner(
        &ws,
        "mkdir a; cp legal/nda.txt a/terms.docx; git add a; git commit -qm a; git rm -qr a; git commit -qm b",
    );
    assert_usable(&ws);
    ws.extend_policy("    '**/*.docx': RESTRICTED");
    assert_protected(&ws, GIT);
}

#[test]
fn a_rule_for_the_git_directory_wins_and_one_for_the_project_does_not() {
    let ws = repository("    $WORK/internal/app: INTERNAL");
    owner(&ws, "git add .env; git commit -qm a; git rm -q --cached .env; git commit -qm b");
    assert_protected(&ws, GIT);
    ws.extend_policy("    $WORK/internal/app/.git: INTERNAL");
    assert_usable(&ws);
    ws.ok(&["check"]);
}

#[test]
fn purging_the_history_is_the_cure_also_for_a_live_mount() {
    let ws = repository("");
    owner(&ws, "git add legal; git commit -qm a");
    let m = ws.mount_with("s", CEILING);
    m.sh("cd internal/app; git log").fails();
    owner(&ws, "git reset -q HEAD^; git reflog expire --expire=all --all; git gc -q --prune=now");
    assert_holds(&m.sh("cd internal/app; git log").ok(), &["readme"]);
    assert_usable(&ws);
    ws.ok(&["check"]);
}

#[test]
fn an_lfs_object_is_a_copy_too() {
    let ws = repository("");
    owner(
        &ws,
        r#"id=$(sha256sum < legal/nda.txt | cut -c-64); dir=.git/lfs/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4)
        mkdir -p $dir; mv legal/nda.txt $dir/$id
        printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 30\n' $id > legal/nda.txt
        git add legal; git commit -qm a"#,
    );
    assert_protected(&ws, GIT);
    owner(
        &ws,
        "git reset -q --hard HEAD^; git reflog expire --expire=all --all; git gc -q --prune=now",
    );
    assert_protected(&ws, GIT);
    assert_usable(&ws);
}

#[test]
fn a_project_s_own_directories_called_objects_are_not_git_s() {
    let ws = repository("");
    ws.write("internal/app/objects/pack/level.pack", "game\n");
    ws.write("internal/app/objects/ab/tmp_obj_1", "mesh\n");
    let script = "cat objects/*/*; echo > config; mv objects/pack objects/cd; mv objects things; ln -s things objects";
    assert_eq!(session(&ws, &["--ceiling", "internal"], script).ok(), "mesh\ngame\n");
}
