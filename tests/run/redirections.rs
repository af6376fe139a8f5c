//! Streams that are regular files, and descriptors above 2.

use std::fs::{self, File};
use std::process::Stdio;

use crate::common::{Level, Outcome, Run, Workspace, contents, eventually};
use crate::{assert_secret_stayed_in, outside, python};

const S: &[&str] = &["--session", "s"];

fn bash(ws: &Workspace, script: &str) -> Outcome {
    ws.command("bash").args(["-ec", script]).current_dir(ws.work()).outcome()
}

#[test]
fn output_to_a_lower_file_is_refused_logged_and_explained() {
    let ws = Workspace::new();
    for redirection in ["> public/out", ">> public/out", "1<> public/out", "> ~/out"] {
        let script = format!("taintfs run --session s -- cat restricted/file {redirection}");
        let outcome = bash(&ws, &script);
        assert_eq!(outcome.code, Some(125));
        for part in ["refused write", "/out", "standard output failed"] {
            assert!(outcome.stderr.contains(part), "{part} is not in: {}", outcome.stderr);
        }
    }
    for command in
        ["cat restricted/file >&2", "cat restricted/file >&7", "yes $(cat restricted/file)"]
    {
        let script = format!("taintfs run -- sh -c '{command}' > public/1 2> public/2 7> public/7");
        assert_eq!(bash(&ws, &script).code, Some(125), "{command}");
    }
    assert!(ws.ok(&["log", "--session", "s"]).contains("public/out"));
    assert_secret_stayed_in(&ws);
    bash(&ws, "taintfs run -- cat restricted/file > restricted/out").ok();
    assert_eq!(ws.read("restricted/out"), contents(Level::Restricted));
}

#[test]
fn what_was_written_before_a_raise_arrives() {
    let ws = Workspace::new();
    let program = python(
        "import os\nfor _ in range(20): os.write(1, b'x' * 50000)\nos.open('restricted/file', 0)",
    );
    for _ in 0..5 {
        bash(&ws, &format!("{{ echo a; taintfs run -- {program}; echo b; }} > public/out")).ok();
        assert_eq!(ws.read("public/out"), format!("a\n{}b\n", "x".repeat(1_000_000)));
    }
}

#[test]
fn input_from_a_file_raises_and_obeys_the_ceiling() {
    let ws = Workspace::new();
    for (read, redirection) in [("cat", "<"), ("cat <&3", "3<"), ("cat /dev/fd/3", "3<>")] {
        let run = |flags| {
            format!("taintfs run {flags} -- sh -c '{read}' {redirection} confidential/file")
        };
        ws.run(S, "true").ok();
        ws.reset("s");
        assert_eq!(bash(&ws, &run("--session s")).ok(), contents(Level::Confidential));
        assert_eq!(ws.taint("s"), Level::Confidential);
        let refused = bash(&ws, &run("--ceiling internal"));
        assert_eq!((refused.code, refused.stdout.as_str()), (Some(125), ""));
        assert!(refused.stderr.contains("ceiling"), "{}", refused.stderr);
    }
    let deleted = "cp restricted/file restricted/x; exec < restricted/x; rm restricted/x
                   taintfs run --ceiling internal -- cat";
    assert_eq!(bash(&ws, deleted).code, Some(125));
}

#[test]
fn input_that_moves_up_is_judged_where_it_is_now() {
    let ws = Workspace::new();
    // More than the relay has offered when the file moves.
    ws.write("public/in", "x".repeat(10_000));
    let script = "mkfifo /tmp/go; echo ready; cat /tmp/go; cat";
    let mut run = ws.run_command(&["--session", "s", "--ceiling", "internal"], script);
    run.stdin(File::open(ws.real("public/in")).unwrap()).stdout(Stdio::piped());
    let child = run.spawn().unwrap();
    eventually("it starts", || ws.run(S, "test -p /tmp/go").succeeded());
    ws.sh("cd work; mv public/in restricted/in; cat restricted/file >> restricted/in").ok();
    ws.run(S, ": > /tmp/go").ok();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(!String::from_utf8_lossy(&output.stdout).contains("RESTRICTED"));
}

#[test]
fn output_is_judged_where_the_file_is_at_each_write() {
    for (first, change, is_written) in [
        ("restricted/out", "mv restricted/out public/out", false),
        ("restricted/out", "ln restricted/out public/out", false),
        ("restricted/out", "ln restricted/out public/out; rm restricted/out", false),
        ("../out", "mv ../out public/out", false),
        ("../out", "ln ../out public/out", false),
        ("public/out", "rm public/out", false),
        ("public/out", "mv public/out restricted/out", true),
        ("restricted/out", "ln restricted/out restricted/other", true),
        ("restricted/out", "rm restricted/out", true),
        ("../out", "rm ../out", true),
    ] {
        let ws = Workspace::new();
        let script = format!(
            "exec 3> {first}
             taintfs run -- sh -c 'echo ready; read x; cat restricted/file >&3' || echo failed
             echo end; cat /proc/self/fd/3; echo"
        );
        let mut run = outside(&ws, &script).stderr(Stdio::null()).background();
        assert_eq!(run.hear(), "ready");
        outside(&ws, change).outcome().ok();
        run.say("go");
        let expected: &[_] =
            if is_written { &["end", "RESTRICTED data"] } else { &["failed", "end", ""] };
        assert_eq!(expected.iter().map(|_| run.hear()).collect::<Vec<_>>(), expected, "{change}");
    }
}

#[test]
fn a_process_that_outlives_its_run_is_judged_too() {
    let ws = Workspace::new();
    let script = "mkfifo /tmp/go /tmp/done; trap '' PIPE
        (cat /tmp/go; echo later; while cat restricted/file; do :; done; : > /tmp/done) & echo now";
    let mut run = ws.run_command(S, script);
    run.stdout(File::create(ws.real("public/log")).unwrap()).stderr(Stdio::null());
    assert!(run.status().unwrap().success());
    ws.run(S, ": > /tmp/go; timeout 20 cat /tmp/done").ok();
    assert_eq!(ws.read("public/log"), "now\nlater\n");
}

#[test]
fn the_closing_note_carries_nothing_of_the_sessions_into_a_lower_file() {
    let ws = Workspace::new();
    let script =
        "taintfs run -- sh -c 'touch \"public/$(cat restricted/file)\" 2> /dev/null; true'";
    bash(&ws, &format!("{script} 2> public/errors; {script} 2> restricted/errors")).ok();
    assert!(ws.read("public/errors").contains("taintfs why"));
    assert!(ws.read("restricted/errors").contains("public/RESTRICTED data"));
    assert_secret_stayed_in(&ws);
}

#[test]
fn temporary_files_that_no_rule_covers_stay_the_owners() {
    let ws = Workspace::new();
    let secret = contents(Level::Restricted);
    assert_eq!(bash(&ws, "taintfs run -- cat restricted/file > ../out; cat ../out").ok(), secret);
    assert_eq!(bash(&ws, "taintfs run --ceiling public -- cat < ../out").ok(), secret);
    for make in ["tempfile.TemporaryFile()", "open(os.memfd_create('x'), 'w+b')"] {
        let harness = python(&format!(
            "import os, subprocess, tempfile\nout = {make}\n\
             subprocess.run('taintfs run -- cat restricted/file'.split(), stdout=out, check=True)\n\
             out.seek(0); os.write(1, out.read())"
        ));
        assert_eq!(bash(&ws, &harness).ok(), secret);
    }
    let policy = fs::read(ws.policy()).unwrap();
    bash(&ws, "taintfs run -- echo '# planted' >> ../policy.yaml").fails();
    assert_eq!(fs::read(ws.policy()).unwrap(), policy);
}

#[test]
fn a_file_opened_through_a_mount_is_judged_at_its_real_place() {
    let ws = Workspace::new();
    let judge = |top: &std::path::Path| {
        let top = top.display();
        let run = "taintfs run -- cat";
        bash(&ws, &format!("{run} restricted/file > {top}/public/out")).fails();
        bash(&ws, &format!("{run} < {top}/restricted/file > {top}/restricted/out")).ok();
        assert_eq!([ws.read("public/out"), ws.read("restricted/out")], ["", "RESTRICTED data\n"]);
    };
    judge(&ws.mount("beside").point);
    judge(&ws.mount_over("over").point);
}

#[test]
fn descriptors_above_2_are_relayed_and_sockets_are_not() {
    let ws = Workspace::new();
    let script = "taintfs run -- cat <(echo one) <(echo two)
        taintfs run -- sh -c 'echo three >&3; echo four; echo five >&3' 3>&1
        echo six | taintfs run -- tee >(cat) > /dev/null | cat
        printf 'a\\nb\\n' > ../list; { taintfs run -- sh -c 'read x <&4; echo $x'; cat <&4; } 4< ../list";
    assert_eq!(bash(&ws, script).ok(), "one\ntwo\nthree\nfour\nfive\nsix\na\nb\n");
    let leak = python(
        "import os, socket\npair = socket.socketpair()\npair[0].set_inheritable(True)\n\
         os.execvp('taintfs', ['taintfs', 'run', '--', 'sh', '-c', 'ls /proc/$$/fd'])",
    );
    assert_eq!(bash(&ws, &format!("{leak} 7< public 8< /dev/zero")).ok(), "0\n1\n2\n");
}

#[test]
fn a_file_in_a_directory_that_the_user_cannot_search_is_judged_by_its_path() {
    let ws = Workspace::new();
    for (level, code) in [("restricted", 0), ("public", 125)] {
        let script = format!(
            "mkdir {level}/closed; exec > {level}/closed/out; chmod 0 {level}/closed
             trap 'chmod 700 {level}/closed' EXIT; taintfs run -- cat restricted/file"
        );
        assert_eq!(bash(&ws, &script).code, Some(code));
    }
    assert_eq!(ws.read("restricted/closed/out"), contents(Level::Restricted));
    assert_eq!(ws.read("public/closed/out"), "");
}
