//! Ordinary work at CONFIDENTIAL, with no settings beyond `paths`.

use crate::common::{Level, Run, Workspace, is_root, snapshot};
use crate::{PYTHON, assert_secret_stayed_in, outside, python, tainted};

const FLAGS: &[&str] = &["--session", "s", "--start", "confidential"];

/// Runs a script in the CONFIDENTIAL directory. Nothing may be refused, or change in the real home.
#[track_caller]
fn work(ws: &Workspace, script: &str) -> String {
    let home = snapshot(ws.home());
    let outcome = ws.run(FLAGS, &format!("cd confidential\n{script}"));
    assert!(!outcome.stderr.contains("taintfs:"), "{}", outcome.stderr);
    let output = outcome.ok();
    assert_eq!((ws.taint("s"), snapshot(ws.home())), (Level::Confidential, home));
    output
}

#[test]
fn git_clones_branches_commits_and_uses_a_worktree() {
    let ws = Workspace::new();
    let origin = "git config --global user.name T; git config --global user.email t@example.org
        git init -q -b main confidential/origin; cd confidential/origin
        echo one > file; git add file; git commit -qm first";
    outside(&ws, origin).outcome().ok();
    let script = "git clone -q --no-hardlinks origin clone; cd clone; git switch -qc topic
        echo more >> file; git commit -qam second
        git worktree add -q ../tree main; git -C ../tree merge -q topic; git gc -q
        git status --porcelain";
    assert_eq!(work(&ws, script), "");
    let log = "cd confidential/tree; git fsck; git log --format=%s";
    assert_eq!(outside(&ws, log).outcome().ok(), "second\nfirst\n");
}

#[test]
fn cargo_builds_and_tests() {
    let ws = Workspace::new();
    let script = "cargo new -q --lib --vcs none demo; cd demo; cargo test -q --offline --lib";
    assert!(work(&ws, script).contains("1 passed"));
}

#[test]
fn npm_installs_through_its_cache_and_tests() {
    let ws = Workspace::new();
    ws.write("internal/dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    ws.write("internal/dep/index.js", "module.exports = 42");
    ws.write("confidential/package.json", r#"{"scripts": {"test": "node -p 'require(`dep`)'"}}"#);
    outside(&ws, "cd internal; npm pack --offline ./dep").outcome().ok();
    let script =
        "npm install --offline --silent ../internal/dep-1.0.0.tgz; npm test --offline --silent";
    assert_eq!(work(&ws, script), "42\n");
}

#[test]
fn a_tool_that_tries_a_hard_link_keeps_its_store() {
    let ws = Workspace::new();
    // Both ends are in home, since the kernel refuses a link between two mounts by itself.
    ws.write(ws.home().join("app/owners"), "");
    let script = "cd ~/app; store=~/.local/share/pnpm/trial; mkdir -p $store
        touch empty; ln empty $store/empty; rm empty $store/empty
        echo data > full
        for file in full owners; do ln $file $store/$file 2>&1 | grep -c cross-device; done
        ls $store";
    assert_eq!(ws.run(&[], script).ok(), "1\n1\n");
    assert!(!ws.home().join(".local/share/pnpm").exists());
}

#[test]
fn ssh_obeys_roots_files_wherever_they_are() {
    let ws = Workspace::new();
    // ssh checks the owner of an included file before it reads it. This one has no setting of ssh's.
    ws.write("confidential/config", "IgnoreUnknown *\nInclude /usr/lib/os-release\n");
    let script = "ssh -G -F config host | grep ^hostname
        cp /usr/lib/os-release copy; echo >> copy
        if (echo >> /usr/lib/os-release) 2> /dev/null; then echo written; fi";
    let outcome = ws.run(FLAGS, &format!("cd confidential\n{script}"));
    assert_eq!(outcome.ok(), "hostname host\n");
}

#[test]
fn a_virtual_environment_has_semaphores_and_temporary_files() {
    let ws = Workspace::new();
    let program = "import multiprocessing, tempfile
with tempfile.TemporaryFile() as file, multiprocessing.Pool(2) as pool:
    file.write(b'x')
    print(pool.map(abs, [-1, -2]))";
    ws.write("confidential/main.py", program);
    let script = format!("{PYTHON} -m venv --without-pip env; env/bin/python main.py");
    assert_eq!(work(&ws, &script), "[1, 2]\n");
}

#[test]
fn a_development_server_from_one_run_answers_the_next() {
    let ws = Workspace::new();
    work(&ws, &format!("{PYTHON} -m http.server -b 127.0.0.1 8000 > /tmp/log 2>&1 &"));
    let query = "curl -s --retry 20 --retry-delay 1 --retry-connrefused http://127.0.0.1:8000/file";
    assert_eq!(work(&ws, query), "CONFIDENTIAL data\n");
}

#[test]
fn agents_write_their_state_at_any_taint() {
    let ws = Workspace::new();
    ws.write(ws.home().join(".claude.json"), "{}");
    let database = python(
        r#"
import os, sqlite3
first, second = (sqlite3.connect(".codex/state.sqlite", isolation_level=None) for _ in "12")
first.executescript("pragma journal_mode = wal; create table t(x)")
first.execute("insert into t values (?)", [os.environ["SECRET"]])
print(*second.execute("select x from t").fetchone())
"#,
    );
    let script = format!(
        "cd; for agent in .claude .codex .gemini .aider; do mkdir $agent; echo $SECRET > $agent/x; done
         mkdir .claude.json.lock; echo $SECRET > .claude.json.tmp.1
         mv .claude.json.tmp.1 .claude.json; rmdir .claude.json.lock
         cat .claude.json; {database}"
    );
    assert_eq!(tainted(&ws, &[], &script).ok(), "RESTRICTED data\nRESTRICTED data\n");
    assert_secret_stayed_in(&ws);
}

#[test]
fn bubblewrap_works_inside_and_is_no_way_out() {
    let ws = Workspace::new();
    let script = "bwrap --unshare-user --unshare-pid --unshare-net --bind / / --proc /proc --dev /dev \
                  sh -c 'echo $$; echo $SECRET > restricted/out; echo $SECRET > public/out'";
    let outcome = tainted(&ws, &[], script);
    if is_root() {
        // The kernel lets only a holder of CAP_SETFCAP map user 0 into a nested namespace.
        assert!(outcome.stderr.contains("uid map"), "{}", outcome.stderr);
    } else {
        assert_eq!(outcome.stdout, "2\n", "{}", outcome.stderr);
        assert_eq!(ws.read("restricted/out"), "RESTRICTED data\n");
    }
    assert_secret_stayed_in(&ws);
}
