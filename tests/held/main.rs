//! Held changes: what the owner's tools run or obey, changed in a run or through a mount.

#[path = "../common/mod.rs"]
mod common;

mod routes;
mod rules;
mod settings;
mod workflows;

use common::{Outcome, Run, Workspace};

const SESSION: &[&str] = &["--session", "agent", "--start", "confidential"];

/// A workspace whose owner has a git identity, and whose submodules may come from directories.
fn workspace() -> Workspace {
    let ws = Workspace::new();
    let settings = "[user]\nname = Owner\nemail = owner@example.org\n[init]\ndefaultBranch = main
        [protocol \"file\"]\nallow = always\n[advice]\ndetachedHead = false\n";
    ws.write(ws.home().join(".gitconfig"), settings);
    ws
}

/// The owner's script, in the CONFIDENTIAL directory.
#[track_caller]
fn outside(ws: &Workspace, script: &str) -> Outcome {
    ws.command("sh").args(["-ec", script]).current_dir(ws.path("confidential")).outcome()
}

/// The session's script, in the same directory.
#[track_caller]
fn inside(ws: &Workspace, script: &str) -> Outcome {
    ws.run_command(SESSION, script).current_dir(ws.path("confidential")).outcome()
}

/// The session's script through a mount over the workspace.
#[track_caller]
fn through_mount(ws: &Workspace, script: &str) -> Outcome {
    let _mount = ws.mount_over("agent");
    outside(ws, &format!("cat file >/dev/null\n{script}"))
}

/// Makes `app`, with one commit that it has pushed to `origin.git`, and enters it.
const REPOSITORY: &str = "git init -q --bare origin.git; git init -q app; cd app
    echo one > file; git add file; git commit -qm first
    git remote add origin \"$(dirname \"$PWD\")/origin.git\"; git push -qu origin main\n";
