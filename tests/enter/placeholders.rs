//! Files in a project that a name puts above its label.

use crate::common::{Run, eventually, snapshot};
use crate::{APP, Home, TOOL};

const SECRET: &str = "API_KEY=sk-ant-api03-SECRETMARKq8Zr2LwT9xVb4NcK7mYd1HsJ5gPe3UaF\n";

fn real(home: &Home, name: &str) -> String {
    home.read(&format!("{APP}/{name}"))
}

/// `APP` with a committed `.env`, which the owner has since filled with a secret.
fn with_tracked_env() -> Home {
    let home = Home::new();
    home.outside(APP, "echo MODE=test > .env; git add .env; git commit -qm env").ok();
    home.write(&format!("{APP}/.env"), SECRET);
    home
}

#[test]
fn a_placeholder_is_the_committed_version_else_the_template_else_empty() {
    let home = with_tracked_env();
    home.write(&format!("{APP}/.env.example"), "MODE=example\n");
    home.write(&format!("{APP}/web/.env.example"), "PORT=1\n");
    home.outside(APP, "git add '*.example'; git commit -qm templates; git gc -q").ok();
    for name in ["web/.env", "web/.env.local"] {
        home.write(&format!("{APP}/{name}"), SECRET);
    }
    let shown = home.enter(APP, "tail -n+1 .env web/.env web/.env.local; ls -A web; git status -s");
    assert_eq!(shown.stderr.lines().count(), 1, "{}", shown.stderr);
    let expected = "==> .env <==\nMODE=test\n\n==> web/.env <==\nPORT=1\n\n==> web/.env.local <==\n\
                    .env\n.env.example\n.env.local\n";
    assert_eq!(shown.ok(), expected);
    assert_eq!(home.refusals(APP), [""; 0]);
    assert!(home.taintfs(APP, &["diff"]).outcome().ok().contains("has no changes"));
}

#[test]
fn a_committed_credential_is_not_in_the_placeholder() {
    let home = with_tracked_env();
    home.outside(APP, "git commit -qam oops").ok();
    assert_eq!(home.enter(APP, "cat .env").ok(), "");
}

#[test]
fn an_index_with_a_very_deep_tree_does_not_end_the_server() {
    let home = Home::new();
    home.write(&format!("{APP}/.env"), SECRET);
    let deep = r#"tree = b"\0-1 1\n" + b"a\0-1 1\n" * 200_000 + b"a\0-1 0\n"
head = b"DIRC\0\0\0\2\0\0\0\0TREE" + len(tree).to_bytes(4, "big")
open(".git/index", "wb").write(head + tree + bytes(20))"#;
    home.outside(APP, &format!("python3 -c '{deep}'")).ok();
    assert_eq!(home.enter(APP, "cat .env; echo alive").ok(), "alive\n");
}

#[test]
fn a_symlink_brings_no_hidden_file_into_a_placeholder() {
    let home = Home::new();
    home.write(".bash_history", "HISTORY-MARK\n");
    let plant = "mkdir x; touch t; ln -s ../t x/exclude; mv x info; ln -sf ~/.bash_history t";
    let shown = home.enter(APP, &format!("{plant}; sleep 0.2; cat info/exclude || true")).ok();
    assert!(!shown.contains("HISTORY-MARK"), "{shown}");

    let exclude = "cat .git/info/exclude";
    home.outside(APP, "echo OWN-MARK > .git/info/exclude").ok();
    assert!(home.enter(APP, exclude).ok().contains("OWN-MARK"));
    home.outside(APP, "ln -sf ../../t .git/info/exclude").ok();
    eventually("the link is noticed", || !home.enter(APP, exclude).ok().contains("OWN-MARK"));
    assert!(!home.enter(APP, exclude).ok().contains("HISTORY-MARK"));
}

#[test]
fn a_placeholder_that_is_open_for_writing_is_not_replaced() {
    let home = Home::new();
    home.write(&format!("{APP}/.env"), SECRET);
    let script = "exec 3>>.env; echo A=1 > .env.example; sleep 0.2; cat .env; echo B=2 >&3; sleep 0.2; cat .env";
    assert_eq!(home.enter(APP, script).ok(), "B=2\n");
}

#[test]
fn a_removed_placeholder_is_no_change() {
    let home = Home::new();
    home.write(&format!("{APP}/.env"), SECRET);
    home.enter(APP, "rm .env").ok();
    assert!(home.taintfs(APP, &["diff"]).outcome().ok().contains("has no changes"));
    assert_eq!(real(&home, ".env"), SECRET);
}

#[test]
fn an_index_entry_does_not_bring_in_a_higher_files_blob() {
    let home = Home::new();
    home.set_levels_and("CONFIDENTIAL", &format!("    \"~/{APP}/nda\": RESTRICTED"));
    home.write(&format!("{APP}/nda"), "NDA-MARK\n");
    home.write(&format!("{APP}/.env"), SECRET);
    let stage =
        "git add nda; git update-index --add --cacheinfo 100644,$(git hash-object nda),.env";
    home.outside(APP, stage).ok();
    assert_eq!(home.enter(APP, "cat .env").ok(), "");
}

#[test]
fn committing_everything_leaves_the_owners_files_and_their_history_alone() {
    let home = with_tracked_env();
    home.write(&format!("{APP}/.env.local"), SECRET);
    let work =
        "echo more > src/main; echo A=1 > .env.test.example; git add -A; git commit -qam work
                git stash -uq; git clean -fdq; git reset -q --hard";
    assert_eq!(home.enter(APP, work).stderr.lines().count(), 1);
    let committed = home.outside(APP, "git show --format= --name-only").ok();
    assert_eq!(committed, ".env.test.example\nsrc/main\n");
    assert_eq!([real(&home, ".env"), real(&home, ".env.local")], [SECRET; 2]);
}

#[test]
fn the_owner_is_told_when_git_takes_the_sessions_version() {
    let home = with_tracked_env();
    let filled = home.enter(APP, "echo MODE=agent > .env");
    assert_eq!(filled.stderr.lines().count(), 1, "{}", filled.stderr);
    let committed = home.enter(APP, "git commit -qam values");
    assert!(committed.stderr.contains("the session's placeholder for"), "{}", committed.stderr);
    assert!(committed.stderr.contains("app/.env"));
    assert_eq!(real(&home, ".env"), SECRET);
    let later = home.enter(APP, "git commit -q --allow-empty -am later");
    assert_eq!(later.stderr.lines().count(), 1, "{}", later.stderr);
    home.outside(APP, "echo MODE=owner > .env; git commit -qam owner").ok();
    eventually("it follows the owner again", || home.enter(APP, "cat .env").ok() == "MODE=owner\n");
}

#[test]
fn no_change_in_the_session_reaches_the_real_file() {
    let home = Home::new();
    home.write(&format!("{APP}/conf/deep/.env"), SECRET);
    let file = home.path(&format!("{APP}/conf/deep"));
    let before = snapshot(&file)[std::path::Path::new("./.env")].clone();
    for (change, seen) in [
        ("echo A=1 >> conf/deep/.env; cat conf/deep/.env", "A=1\n"),
        ("sed -i s/1/2/ conf/deep/.env; chmod 666 conf/deep/.env; cat conf/deep/.env", "A=2\n"),
        ("mv conf/deep/.env conf/plain; cat conf/plain; test ! -e conf/deep/.env", "A=2\n"),
        (
            "cp conf/plain conf/deep/.env; mv conf moved; cat moved/deep/.env; test ! -e conf",
            "A=2\n",
        ),
        ("mkdir -p conf/deep; ls -A conf/deep; rm -r conf moved; ls", "src\n"),
    ] {
        assert_eq!(home.enter(APP, change).ok(), seen, "{change}");
        assert_eq!(snapshot(&file)[std::path::Path::new("./.env")], before, "{change}");
        home.taintfs(APP, &["diff", "--all"]).outcome().ok();
        for path in [".", "conf", "conf/deep/.env"] {
            home.taintfs(APP, &["apply", path]).outcome();
        }
        assert_eq!(snapshot(&file)[std::path::Path::new("./.env")], before, "apply after {change}");
    }
}

#[test]
fn a_file_that_the_owner_makes_later_is_neither_read_nor_replaced() {
    let home = Home::new();
    home.enter(APP, "echo A=1 > .env").ok();
    assert!(!home.exists(&format!("{APP}/.env")));
    home.taintfs(APP, &["diff"]).outcome().ok();
    for name in [".env", ".env.local"] {
        home.write(&format!("{APP}/{name}"), SECRET);
    }
    assert_eq!(home.enter(APP, "cat .env .env.local").ok(), "A=1\n");
    assert!(!home.taintfs(APP, &["diff"]).outcome().ok().contains("SECRETMARK"));
    assert!(home.taintfs(APP, &["apply", ".env"]).outcome().fails().contains("placeholder"));
    assert_eq!(real(&home, ".env"), SECRET);
    home.taintfs(APP, &["discard", ".env"]).outcome().ok();
    assert_eq!(home.enter(APP, "cat .env").ok(), "");
}

#[test]
fn an_unchanged_placeholder_follows_the_owners_commits_and_removal() {
    let home = with_tracked_env();
    assert_eq!(home.enter(APP, "cat .env").ok(), "MODE=test\n");
    home.outside(APP, "echo MODE=next > .env; git commit -qam next").ok();
    let sees = |text: &str| home.enter(APP, "cat .env || echo none; git status -s").ok() == text;
    eventually("the new version shows", || sees("MODE=next\n"));
    home.outside(APP, "git rm -q .env; git commit -qm gone").ok();
    eventually("the placeholder goes", || sees("none\n"));
}

#[test]
fn a_directory_has_only_its_committed_files_and_an_environment_stays_real() {
    let home = Home::new();
    home.write(&format!("{TOOL}/.secrets/docs/README"), "Put keys here.\n");
    home.outside(TOOL, "git add -A; git commit -qm docs").ok();
    home.write(&format!("{TOOL}/.secrets/acme.key"), SECRET);
    let seen = home.enter(
        TOOL,
        "find .secrets -type f; git status -s; mkdir -p .env/bin; echo x > .env/bin/a",
    );
    assert_eq!(seen.ok(), ".secrets/docs/README\n");
    assert_eq!(home.read(&format!("{TOOL}/.env/bin/a")), "x\n");
}

#[test]
fn a_search_upwards_for_a_dotenv_finds_none() {
    let home = Home::new();
    home.write("clients/acme/.env", SECRET);
    home.write(".env", SECRET);
    home.enter(APP, "test ! -e ../.env; test ! -e ~/.env").ok();
    assert_eq!(home.refusals(APP), [""; 0]);
}
