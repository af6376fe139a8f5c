//! Ordinary work with git succeeds, and what is harmless in it is real.

use crate::common::{Outcome, Workspace};
use crate::{REPOSITORY, inside, outside, through_mount, workspace};

/// Runs a script in a run and through a mount. Neither may hold or refuse anything, and `check` must
/// then print `expected` outside.
#[track_caller]
fn lands(before: &str, script: &str, check: &str, expected: &str) {
    for act in [inside as fn(&Workspace, &str) -> Outcome, through_mount] {
        let ws = workspace();
        outside(&ws, before).ok();
        let outcome = act(&ws, script);
        assert_eq!(outcome.stderr, "");
        outcome.ok();
        assert_eq!(outside(&ws, check).ok(), expected);
        assert_eq!(outside(&ws, "find . -name '.taintfs-*'").ok(), "");
        let log = ws.ok(&["log", "--session", "agent", "--json"]);
        assert!(!log.contains("\"refusal\""), "{log}");
    }
}

#[test]
fn init_a_remote_and_a_first_push() {
    let check = "cd app; git config user.name; git rev-parse --abbrev-ref @{u}; git status -s; git -C ../origin.git log --format=%s";
    lands(
        "",
        &format!("{REPOSITORY}git config user.name 'Zoë O Neil'"),
        check,
        "Zoë O Neil\norigin/main\nfirst\n",
    );
}

#[test]
fn clone_branch_and_push() {
    let script = "git clone -q origin.git copy; cd copy; git switch -qc config; git commit -q --allow-empty -m second
        git push -qu origin config; git branch -m hooks/x; git branch -qD main; git gc -q";
    lands(
        REPOSITORY,
        script,
        "cd copy; git fsck; git rev-parse --abbrev-ref HEAD @{u}",
        "hooks/x\norigin/config\n",
    );
}

#[test]
fn other_formats_of_repository_and_index() {
    let script = "git init -q --object-format=sha256 a; git init -q b; git init -q c; git init -q d
        for r in a b c d; do echo $r > $r/f; echo $r > $r/g; done
        git -C a add .; git -C b -c index.version=4 add .; git -C c -c core.splitIndex=true add .
        git -C d -c index.threads=2 add .; echo more >> c/f; git -C c add .";
    lands("", script, "for r in a b c d; do git -C $r status -s; done", &"A  f\nA  g\n".repeat(4));
}

#[test]
fn work_trees_come_and_go() {
    let script = "cd app; git worktree add -q ../kept; git worktree add -q ../gone; git -C ../kept commit -q --allow-empty -m second
        git worktree remove ../gone";
    let check = "ls; ls app/.git/worktrees; git -C kept log --format=%s";
    lands(REPOSITORY, script, check, "app\nfile\nkept\norigin.git\nkept\nsecond\nfirst\n");
}

#[test]
fn submodules_are_added_and_updated() {
    let before = format!(
        "{REPOSITORY}git init -q ../top; cd ../top; git submodule -q add ../origin.git deps/hooks; git commit -qm top"
    );
    let script = "git clone -q top copy; cd copy; git submodule -q update --init; git submodule -q add \"$WORK/confidential/origin.git\" lib";
    let check = "cd copy; git status -s; git -C deps/hooks log --format=%s; git -C lib rev-parse --show-prefix @{u} | wc -l";
    lands(&before, script, check, "M  .gitmodules\nA  lib\nfirst\n2\n");
}

#[test]
fn a_repository_is_copied_moved_and_removed() {
    let script = "cp -a app a; cp -r origin.git b; tar c app | tar x --one-top-level=c; mv a moved; chmod -R go-w moved; rm -rf app";
    let check = "ls; git -C moved status -sb; git -C b log --format=%s; git -C c/app status -sb";
    lands(
        REPOSITORY,
        script,
        check,
        "b\nc\nfile\nmoved\norigin.git\n## main...origin/main\nfirst\n## main...origin/main\n",
    );
}

#[test]
fn a_submodule_is_moved_and_the_only_remote_renamed() {
    let before = format!(
        "{REPOSITORY}git submodule -q add ../origin.git lib; git commit -qm lib; git remote set-url origin https://forge.example/a"
    );
    let check = "cd app; git status -sb; git -C other log --format=%s";
    lands(
        &before,
        "cd app; git mv lib other; git remote rename --no-progress origin up",
        check,
        "## main...up/main [ahead 1]\nM  .gitmodules\nR  lib -> other\nfirst\n",
    );
}

#[test]
fn moving_a_git_directory_by_copying_loses_nothing() {
    for order in ["config HEAD refs objects", "objects refs HEAD config"] {
        let ws = workspace();
        outside(&ws, &format!("{REPOSITORY}git config alias.st status")).ok();
        let _ = inside(
            &ws,
            &format!("cd app; mkdir g; for name in {order}; do mv .git/$name g/; done; rm -r .git"),
        );
        let check = "cd app; grep -c alias .git/config; find . -path '*/objects/??/*' | wc -l";
        assert_eq!(outside(&ws, check).ok(), "1\n3\n", "{order}");
    }
}

#[test]
fn a_rebase_that_stops_is_the_owners_to_continue() {
    let script = "cd app; echo two > file; git commit -qam second
        GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~ >/dev/null 2>&1";
    lands(
        REPOSITORY,
        script,
        "cd app; git rebase --continue >/dev/null; git branch --show-current",
        "main\n",
    );
}

#[test]
fn harmless_settings_land_past_one_that_is_held() {
    let ws = workspace();
    outside(&ws, REPOSITORY).ok();
    inside(&ws, "cd app; git config core.pager cat").ok();
    outside(&ws, "cd app; git config user.email later@example.org").ok();
    let script = "cd app; git switch -qc topic; git push -qu origin topic; git config core.pager";
    assert_eq!(inside(&ws, script).ok(), "cat\n");
    let check =
        "cd app; git config core.pager || git config user.email; git config branch.topic.remote";
    assert_eq!(outside(&ws, check).ok(), "later@example.org\norigin\n");
}

#[test]
fn a_remote_lands_only_if_the_session_could_push_there() {
    let ws = workspace();
    ws.extend_policy("web: {domains: {classifications: [{pattern: git.corp.example, classification: CONFIDENTIAL}]}}");
    let script = "git init -q app; cd app; git remote add corp git@git.corp.example:acme/app.git
        git remote add open https://forge.example/acme/app.git; git remote";
    assert_eq!(inside(&ws, script).ok(), "corp\nopen\n");
    assert_eq!(outside(&ws, "git -C app remote").ok(), "corp\n");
}

#[test]
fn a_mount_says_why_it_refuses() {
    let ws = workspace();
    outside(&ws, REPOSITORY).ok();
    let before = ws.read("confidential/app/.git/config");
    through_mount(&ws, "cd app; git config core.pager cat").fails();
    assert_eq!(ws.read("confidential/app/.git/config"), before);
    assert!(ws.ok(&["why", "--session", "agent"]).contains("git would run or obey it"));
    through_mount(
        &ws,
        "cd app; git config user.name Agent; mkdir .vscode; echo {} > .vscode/tasks.json",
    )
    .ok();
    assert_eq!(ws.read("confidential/app/.vscode/tasks.json"), "{}\n");
}

#[test]
fn pre_commit_is_installed_and_runs_inside_only() {
    let ws = workspace();
    outside(&ws, REPOSITORY).ok();
    let script = "cd app
        echo 'repos: [{repo: local, hooks: [{id: x, name: x, entry: touch ran, language: system}]}]' > .pre-commit-config.yaml
        pre-commit install >/dev/null; git add .; git commit -qm second 2>/dev/null; rm ran";
    inside(&ws, script).ok();
    outside(&ws, "cd app; git commit -q --allow-empty -m third; test ! -e ran; test ! -e .git/hooks/pre-commit").ok();
}

#[test]
#[ignore = "needs husky: scripts/test-interop.sh runs it"]
fn husky_is_installed_and_runs_inside_only() {
    let ws = workspace();
    let tools = std::env::var("TAINTFS_TEST_INTEROP").unwrap();
    outside(
        &ws,
        &format!("{REPOSITORY}echo {{}} > package.json; cp -r {tools}/node_modules/husky .."),
    )
    .ok();
    let script = "cd app; node ../husky/bin.js init; echo 'touch ran' > .husky/pre-commit
        git commit -q --allow-empty -m second; rm ran";
    inside(&ws, script).ok();
    outside(
        &ws,
        "cd app; git commit -q --allow-empty -m third; test ! -e ran; ! git config core.hooksPath",
    )
    .ok();
}
