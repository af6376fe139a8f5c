//! Nothing that a session could have written decides what a helper runs.

use crate::client::*;
use crate::common::Run;

#[test]
fn a_server_starts_away_from_the_callers_directory_and_variables() {
    let mut ws = workspace("");
    script(&ws, "work/bin/tool", "");
    script(&ws, "home/.local/bin/tool", "");
    let (writable, protected) = (ws.path("bin"), ws.home().join(".local/bin"));
    ws.set_env("PATH", format!("{}:.::{}:/usr/bin", writable.display(), protected.display()));
    ws.set_env("NODE_OPTIONS", "--require ./planted.js");
    ws.set_env("PYTHONPATH", ws.work());
    // Beside the server's script, where Python looks first.
    ws.write(ws.root().join("json.py"), "raise SystemExit('planted')");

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
    let attempts =
        "for name in deliver.sh server.py other; do echo exit >>$ROOT/$name || echo $name; done";
    // Standing in ROOT keeps it in view, though it lies in the scratch directory.
    let outcome = ws.run_command(&[], attempts).current_dir(ws.root()).outcome();
    assert_eq!(outcome.ok(), "deliver.sh\nserver.py\n");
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
