//! A run on a terminal, started from the owner's interactive shell.

use crate::common::{Level, Owner, PROMPT, Workspace, eventually};
use crate::python;

#[test]
fn the_command_has_a_terminal_like_the_owners_and_cannot_change_that_one() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    owner.output("stty erase ^H");
    let settings = owner.output("stty -g; stty size");
    let inside = owner.output("taintfs run -- sh -c 'stty -g; stty size; stty raw -echo'");
    assert_eq!(inside, settings);
    assert_eq!(owner.output("stty -g; stty size"), settings);
    assert_eq!(owner.output("taintfs run -- sh -c 'echo x > $(tty)'"), "x\r\n");
    assert_eq!(owner.output("echo x | taintfs run -- cat"), "x\r\n");
}

#[test]
fn a_resize_reaches_the_command() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    let script =
        "trap \"stty size < /dev/tty; exit\" WINCH; echo ready; while :; do sleep 0.05; done";
    for (rows, tail) in [(30, ""), (40, " | cat")] {
        owner.enter(&format!("taintfs run -- sh -c '{script}'{tail}"));
        owner.expect("ready");
        owner.resize(rows, 100);
        owner.expect(&format!("{rows} 100"));
        owner.expect(PROMPT);
    }
}

#[test]
fn ctrl_c_ends_the_command_and_the_script_around_it() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    let run = "taintfs run -- sh -c \"echo ready; exec sleep 600\"";
    for line in [run.to_owned(), format!("{run} | cat"), format!("bash -c '{run}; sleep 600'")] {
        owner.enter(&line);
        owner.expect("ready");
        owner.keys("\x03");
        owner.expect(PROMPT);
        assert_eq!(owner.output("echo $?"), "130\r\n", "{line}");
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    let run = "taintfs run -- sh -c \"echo ready; exec sed -u s/ping/pong/\"";
    for line in [run.to_owned(), format!("{run} | cat"), format!("sh -c '{run}; true'")] {
        owner.enter(&line);
        owner.expect("ready");
        for _ in 0..2 {
            owner.keys("ping\r");
            owner.expect("pong");
            owner.keys("\x1a");
            owner.expect("Stopped");
            owner.expect(PROMPT);
            assert_eq!(owner.output("echo mine"), "mine\r\n");
            owner.enter("fg");
            owner.expect("\r\n");
        }
        owner.keys("\x04");
        owner.expect(PROMPT);
        assert_eq!(owner.output("echo $?"), "0\r\n", "{line}");
    }
}

#[test]
fn a_background_job_stops_when_it_reads_and_gets_the_keyboard_with_fg() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    owner.output("taintfs run -- sed -u 's/ping/pong/;q' &");
    eventually("it stops", || owner.output("jobs").contains("Stopped"));
    owner.enter("fg");
    owner.keys("ping\r");
    owner.expect("pong");
    owner.expect(PROMPT);
}

#[test]
fn an_interactive_shell_has_job_control_and_stays_public() {
    let ws = Workspace::new();
    ws.write(ws.home().join(".bashrc"), "PS1='inner> '\n");
    ws.write(ws.home().join(".bash_history"), "old\n");
    let mut owner = Owner::new(&ws);
    owner.enter("taintfs run --session s -- bash");
    assert!(!owner.expect("inner> ").contains("bash:"));
    owner.keys("sh -c 'echo $((6 * 7)); exec sleep 600'\r");
    owner.expect("42");
    owner.keys("\x1a");
    owner.expect("Stopped");
    owner.keys("kill -9 %1; exec sh -c 'exit 3'\r");
    assert!(!owner.expect(PROMPT).contains("refused"));
    assert_eq!(owner.output("echo $?"), "3\r\n");
    assert_eq!(ws.taint("s"), Level::Public);
}

#[test]
fn in_a_pipeline_the_keyboard_stays_with_the_pager() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    let pager = "read -r first; read -rp $first$first: line </dev/tty; echo ${line/ping/pong}";
    owner.enter(&format!("taintfs run -- yes | {{ {pager}; }}"));
    owner.expect("yy:");
    owner.keys("ping\r");
    owner.expect("pong\r\n");
    owner.expect(PROMPT);
}

#[test]
fn in_a_pipeline_a_password_prompt_and_a_polling_reader_work() {
    let ws = Workspace::new();
    ws.write("public/ask", python("import getpass; print(getpass.getpass().upper())"));
    let poll =
        "import select; print(1, flush=True); select.select([0], [], []); print(input().upper())";
    ws.write("public/poll", python(poll));
    let mut owner = Owner::new(&ws);
    owner.enter("echo | taintfs run -- sh public/ask | cat");
    owner.expect("Password:");
    owner.keys("hidden\r");
    assert!(!owner.expect("HIDDEN").contains("hidden"));
    owner.expect(PROMPT);
    owner.enter("taintfs run -- sh public/poll | cat");
    owner.expect("1");
    owner.keys("typed\r");
    owner.expect("TYPED");
    owner.expect(PROMPT);
}

#[test]
fn no_input_can_be_injected() {
    let ws = Workspace::new();
    let inject = r#"
import fcntl, termios
for tty in [0, open("/dev/tty")]:
    try:
        for byte in b"touch injected\n":
            fcntl.ioctl(tty, termios.TIOCSTI, bytes([byte]))
    except PermissionError:
        print("refused")
"#;
    ws.write("public/inject", python(inject));
    let mut owner = Owner::new(&ws);
    assert_eq!(owner.output("taintfs run -- sh public/inject"), "refused\r\nrefused\r\n");
    assert_eq!(owner.output("echo mine"), "mine\r\n");
    assert!(!ws.exists("injected"));
}

#[test]
fn a_process_left_behind_lives_on_without_the_owners_terminal() {
    let ws = Workspace::new();
    let script = "mkfifo /tmp/go /tmp/done; exec 3<&0
        (cat /tmp/go; echo late && echo wrote > /tmp/done; exec cat <&3 > /tmp/stolen) &";
    ws.write("public/leave", script);
    let mut owner = Owner::new(&ws);
    owner.output("taintfs run --session s -- sh public/leave");
    assert_eq!(ws.run(&["--session", "s"], ": > /tmp/go; cat /tmp/done").ok(), "wrote\n");
    assert_eq!(owner.output("echo mine"), "mine\r\n");
    ws.run(&["--session", "s"], "test ! -s /tmp/stolen").ok();
}

#[test]
fn closing_the_terminal_hangs_up_on_the_command() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    let script = "trap \"echo > public/hung-up\" HUP; echo ready; sleep 600 & wait";
    owner.enter(&format!("taintfs run -- sh -c '{script}'"));
    owner.expect("ready");
    drop(owner);
    eventually("the command is told", || ws.exists("public/hung-up"));
}

#[test]
fn vim_edits_a_confidential_file() {
    let ws = Workspace::new();
    let mut owner = Owner::new(&ws);
    owner.enter("cd confidential; taintfs run -- vim file");
    owner.expect("CONFIDENTIAL data");
    owner.keys("\x1a");
    owner.expect("Stopped");
    owner.enter("fg");
    owner.expect("CONFIDENTIAL data");
    owner.keys("oedited\x1b:wq\r");
    assert!(!owner.expect(PROMPT).contains("refused"));
    assert_eq!(ws.read("confidential/file"), "CONFIDENTIAL data\nedited\n");
}

/// Holds `run` up just before it first puts the terminal in raw mode, until the FIFO `go` is opened.
const PAUSE_BEFORE_RAW_MODE: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

int tcsetattr(int fd, int when, const struct termios *settings) {
    static int has_paused;
    if (!(settings->c_lflag & ICANON) && !has_paused++) {
        write(fd, "paused", 6);
        close(open("go", O_RDONLY));
        /* A poll waits until the line discipline has taken what was typed. */
        poll(&(struct pollfd){fd, POLLIN}, 1, 0);
    }
    int (*next)(int, int, const struct termios *) = dlsym(RTLD_NEXT, "tcsetattr");
    return next(fd, when, settings);
}
"#;

#[test]
fn ctrl_d_typed_as_the_keyboard_is_taken_ends_the_input() {
    let ws = Workspace::new();
    ws.write("public/pause.c", PAUSE_BEFORE_RAW_MODE);
    ws.sh("cd work; mkfifo go; cc -w -shared -fPIC -o public/pause.so public/pause.c -ldl").ok();
    let mut owner = Owner::new(&ws);
    owner.enter("LD_PRELOAD=$PWD/public/pause.so taintfs run -- wc -c");
    owner.expect("paused");
    owner.keys("\x04");
    ws.sh(": > work/go").ok();
    assert_eq!(owner.expect(PROMPT).trim_start_matches("^D"), "0\r\n");
}
