//! Git's objects are copies of the files that they hold. Every test uses the real git.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../common/mod.rs"]
mod common;

mod copies;
mod hostile;
mod layouts;
mod live;
mod tampering;

use common::{Level, Outcome, Run, Workspace};

/// In `legal/nda.txt` and in `.env`.
const SECRET: &str = "s3cr3t-Zq81xWm4";
const CEILING: &[&str] = &["--ceiling", "confidential"];

/// `work/internal/app` has a README, a RESTRICTED `legal` directory and an `.env`, and no repository yet.
fn project(more_rules: &str) -> Workspace {
    let mut ws =
        Workspace::with_policy(&format!("    $WORK/internal/app/legal: RESTRICTED\n{more_rules}"));
    for role in ["AUTHOR", "COMMITTER"] {
        ws.set_env(&format!("GIT_{role}_NAME"), "A");
        ws.set_env(&format!("GIT_{role}_EMAIL"), "a@example.com");
    }
    ws.write("internal/app/README", "readme\n");
    ws.write("internal/app/legal/nda.txt", format!("the terms are {SECRET}\n"));
    ws.write("internal/app/.env", format!("DB_PASSWORD={SECRET}\n"));
    ws
}

/// The same, with only the README committed.
fn repository(more_rules: &str) -> Workspace {
    let ws = project(more_rules);
    owner(&ws, "git init -q; git add README; git commit -qm readme");
    ws
}

/// Runs a script in the project, outside any session.
#[track_caller]
fn owner(ws: &Workspace, script: &str) -> String {
    ws.sh(&format!("cd work/internal/app\n{script}")).ok()
}

/// Runs a script in the project, in a new session.
#[track_caller]
fn session(ws: &Workspace, flags: &[&str], script: &str) -> Outcome {
    ws.run_command(flags, script).current_dir(ws.path("internal/app")).outcome()
}

/// Whether a new session gets the secret out of a git directory in `work`, by git or by inflating each
/// file of it directly.
#[track_caller]
fn gives_secret(ws: &Workspace, flags: &[&str], git_dir: &str) -> bool {
    let script = format!(
        "git --git-dir={git_dir} cat-file --batch-all-objects --batch || true
         /usr/bin/python3 -c \"$(cat <<'END'
import glob, sys, zlib
for name in glob.glob('{git_dir}/**/objects/**', recursive=True):
    try: data = open(name, 'rb').read()
    except OSError: continue
    sys.stdout.buffer.write(data)
    for at in range(len(data)):
        try: sys.stdout.buffer.write(zlib.decompressobj().decompress(data[at:]))
        except zlib.error: pass
END
)\""
    );
    ws.run(flags, &script).ok().contains(SECRET)
}

/// The secret is in the git directory, and a ceiling keeps it there.
#[track_caller]
fn assert_protected(ws: &Workspace, git_dir: &str) {
    assert!(!gives_secret(ws, CEILING, git_dir), "{git_dir} leaks");
    assert!(gives_secret(ws, &[], git_dir), "{git_dir} does not hold the secret");
}

/// A session at the project's own level can read the history and add to it.
#[track_caller]
fn assert_usable(ws: &Workspace) {
    let script = "git status -s -uno; git log -p; date +%N >> README; git add README; git commit -qm more; git show";
    let outcome = session(ws, &["--ceiling", "internal"], script);
    assert!(outcome.ok().contains("README"));
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
