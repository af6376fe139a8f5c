//! Nothing that a session could have written decides what a helper runs.

use crate::client::*;
use crate::common::{Run, Workspace, names};

#[test]
fn a_server_starts_away_from_the_callers_directory_and_variables() {
    let mut ws = workspace("");
    script(&ws, "work/bin/tool", "");
    script(&ws, "home/.local/bin/tool", "");
    let (writable, protected) = (ws.path("bin"), ws.home().join(".local/bin"));
    ws.set_env("PATH", format!("{}:.::{}:/usr/bin", writable.display(), protected.display()));
    ws.set_env("NODE_OPTIONS", "--require ./planted.js");
    ws.set_env("PYTHONPATH", ws.work());

    let process = Client::ready(&ws, "public").server_process();
    assert_eq!(process["cwd"], "/usr");
    assert_lacks(&process["env"].to_string(), "/work");
    assert_lacks(&process["env"].to_string(), "planted");
    let path = process["env"]["PATH"].as_str().unwrap();
    assert!(path.starts_with(&format!("{}:/usr/bin:", protected.display())), "{path}");
}

#[test]
fn a_deliver_script_does_not_find_a_planted_program() {
    let mut ws = workspace("");
    script(&ws, "work/bin/cat", "echo planted");
    ws.set_env("PATH", format!("{}:/usr/bin", ws.path("bin").display()));
    assert_eq!(ws.sh("cat").ok(), "planted\n");
    ws.taintfs(&["send", "public-chat"]).with_input(b"hello").ok();
    assert_eq!(record(&ws, "public-chat"), "hello");
}

#[test]
fn a_run_cannot_change_a_helper() {
    let ws = workspace("");
    let attempts = "for name in deliver.sh code/server.py other; do echo exit >>$ROOT/$name || echo $name; done";
    // WriteTarget in ROOT keeps it in view, though it lies in the scratch directory.
    let outcome = ws.run_command(&[], attempts).current_dir(ws.root()).outcome();
    assert_eq!(outcome.ok(), "deliver.sh\ncode/server.py\n");
    assert_eq!(ws.read(ws.root().join("other")), "exit\n");
}

#[test]
fn a_run_cannot_change_the_packages_that_a_helper_comes_from() {
    let ws = workspace(
        "  a: {command: $WORK/venv/bin/python, args: [-m, a], classification: PUBLIC}
  b: {command: $WORK/node_modules/.bin/b, classification: PUBLIC}\n",
    );
    ws.sh("cd work; /usr/bin/python3 -m venv --without-pip venv; mkdir other").ok();
    script(&ws, "work/node_modules/.bin/b", "");
    let attempts = "mkdir other/x; for name in venv/lib/x node_modules/x ~/node_modules; do
                        mkdir $name || echo refused; done";
    assert_eq!(ws.run(&[], attempts).ok(), "refused\n".repeat(3));
    assert!(ws.exists("other/x") && !ws.exists("venv/lib/x") && !ws.exists("node_modules/x"));
}

/// A workspace whose channel `a` is delivered by `command`.
fn delivering(command: &str) -> Workspace {
    Workspace::with_policy(&format!("taintfs: {{deliver: {{a: {command}}}}}"))
}

#[test]
fn a_script_imports_from_its_directory_and_a_run_cannot_plant_there() {
    let ws = delivering("[/usr/bin/python3, $WORK/internal/tools/post.py, $ROOT/a.record]");
    ws.write(
        "internal/tools/post.py",
        "import json, sys, word\nopen(sys.argv[1], 'w').write(word.it)",
    );
    ws.write("internal/tools/word.py", "it = 'own'");
    let attempts = "cd internal; for name in tools/json.py tools/word.py beside.py; do
                        echo 'raise SystemExit(1)' >$name || echo refused; done
                    mkdir tools/json || echo refused; mv tools old || echo refused";
    assert_eq!(ws.run(&[], attempts).ok(), "refused\n".repeat(4));
    assert_eq!(names(ws.path("internal/tools")), ["post.py", "word.py"]);
    assert!(ws.exists("internal/beside.py"));
    ws.taintfs(&["send", "a"]).with_input(b"").ok();
    assert_eq!(record(&ws, "a"), "own");
}

#[test]
fn a_script_that_would_import_from_a_workspace_does_not_start() {
    let ws = delivering("[/usr/bin/python3, $WORK/public/post.py, $ROOT/a.record]");
    ws.write("public/post.py", "import sys\nopen(sys.argv[1], 'w').write('ran')");
    ws.run(&[], "echo work >public/new").ok();
    assert_has(&ws.taintfs(&["send", "a"]).with_input(b"").fails(), "a directory of its own");
    assert_eq!(record(&ws, "a"), "");
}
