//! Standard streams that are not a terminal.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::assert_secret_stayed_in;
use crate::common::{Level, Run, Workspace, contents, eventually, snapshot};
use crate::outside;

#[test]
fn large_streams_pass_unchanged() {
    let ws = Workspace::new();
    let script = "head -c 9000001 /dev/urandom > in
        cat in | taintfs run -- cat | cmp - in
        taintfs run -- sh -c 'cat /dev/stdin > /dev/stderr' < in 2> out; cmp in out
        taintfs run -- head -c 5 < /dev/zero | wc -c";
    assert_eq!(outside(&ws, script).outcome().ok(), "5\n");
}

#[test]
fn output_and_errors_to_one_place_keep_their_order() {
    let ws = Workspace::new();
    let script = "taintfs run -- sh -c 'for i in $(seq 200); do echo $i; echo $i >&2; done' 2>&1";
    let expected: String = (1..=200).map(|i| format!("{i}\n{i}\n")).collect();
    assert_eq!(outside(&ws, script).outcome().ok(), expected);
}

#[test]
fn input_that_the_command_does_not_read_is_left_for_the_caller() {
    let ws = Workspace::new();
    let share = "taintfs run -- sleep 0.1; taintfs run -- sh -c 'read x; echo got $x'; cat";
    let (given, expected) = ("a\nb\nc\n", "got a\nb\nc\n");
    assert_eq!(outside(&ws, share).with_input(given.as_bytes()).ok(), expected);
    ws.write("list", given);
    assert_eq!(
        outside(&ws, share).stdin(File::open(ws.real("list")).unwrap()).outcome().ok(),
        expected
    );
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(given.as_bytes()).unwrap();
    drop(ours);
    assert_eq!(outside(&ws, share).stdin(OwnedFd::from(theirs)).outcome().ok(), expected);
}

#[test]
fn a_closed_reader_ends_the_writer() {
    let ws = Workspace::new();
    let script = "(taintfs run -- yes || echo $? >&2) | head -n 1";
    let outcome = outside(&ws, script).outcome();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("y\n", "141\n"));
}

#[test]
fn a_command_whose_output_nobody_reads_can_be_ended() {
    let ws = Workspace::new();
    let mut run = ws.run_command(&[], "exec yes").background();
    assert_eq!(run.hear(), "y");
    crate::process::signal(&run, rustix::process::Signal::TERM);
    assert_eq!(run.finish(), None);
}

#[test]
fn output_that_cannot_be_stored_is_a_failure() {
    let ws = Workspace::new();
    let outcome = outside(&ws, "taintfs run -- echo x > /dev/full").outcome();
    assert_eq!(outcome.code, Some(125));
    assert!(outcome.stderr.contains("No space left"), "{}", outcome.stderr);
}

#[test]
fn a_file_or_directory_given_as_input_cannot_be_changed() {
    let ws = Workspace::new();
    let attack = "x=$(cat restricted/file); chmod 777 /proc/self/fd/0; echo $x > /proc/self/fd/0; \
                  echo $x > /proc/self/fd/0/new; echo tried";
    let before = snapshot(ws.real("public"));
    let with = |run, input| {
        let script = format!("{run} sh -c '{attack}' < {input}");
        assert_eq!(outside(&ws, &script).outcome().ok(), "tried\n");
    };
    with("taintfs run --", "public/file");
    with("taintfs run --", "public");
    assert_eq!(snapshot(ws.real("public")), before);
    assert_secret_stayed_in(&ws);
    with("", "public/file");
    with("", "public");
    assert_eq!(
        [ws.read("public/file"), ws.read("public/new")],
        [(); 2].map(|()| contents(Level::Restricted))
    );
}

#[test]
fn a_file_given_as_output_cannot_be_read() {
    let ws = Workspace::new();
    let read =
        "sh -c 'exec 3< /dev/stdout; dd iflag=nonblock <&3 > public/out; true' >> restricted/file";
    outside(&ws, &format!("taintfs run -- {read}")).outcome().ok();
    assert_eq!(ws.read("public/out"), "");
    outside(&ws, read).outcome().ok();
    assert_eq!(ws.read("public/out"), contents(Level::Restricted));
}

#[test]
fn nothing_can_be_put_into_the_pipe_that_feeds_the_caller() {
    let ws = Workspace::new();
    let with = |run| {
        let script =
            format!("echo mine | {{ {run} sh -c 'read x; echo planted > /dev/stdin'; cat; }}");
        outside(&ws, &script).outcome().ok()
    };
    assert!(!with("taintfs run --").contains("planted"));
    assert!(with("").contains("planted"));
}

#[test]
fn a_background_process_goes_on_writing_to_the_callers_file() {
    let ws = Workspace::new();
    let log = File::create(ws.real("log")).unwrap();
    let script = "mkfifo /tmp/go; (cat /tmp/go; echo later) & echo now";
    let mut run = ws.run_command(&["--session", "s"], script);
    assert!(run.stdout(log).stderr(Stdio::null()).status().unwrap().success());
    assert_eq!(ws.read("log"), "now\n");
    ws.run(&["--session", "s"], ": > /tmp/go").ok();
    eventually("the rest arrives", || ws.read("log") == "now\nlater\n");
}
