//! inotify watchers in a run, and changes that are made outside it.

use crate::common::{Level, Run, Workspace};
use crate::{outside, python};

/// Watches its arguments. For each line of input it prints the events up to the creation of that name.
const WATCHER: &str = r#"
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
kinds = {2: "modify", 4: "attrib", 8: "close", 0x40: "from", 0x80: "to", 0x100: "create",
         0x200: "delete", 0x400: "delete-self", 0x800: "move-self"}
paths = {libc.inotify_add_watch(fd, path.encode(), sum(kinds)): path for path in sys.argv[1:]}
assert -1 not in paths
def events():
    while data := os.read(fd, 65536):
        while data:
            watch, mask, _, size = struct.unpack_from("iIII", data)
            name, data = data[16:16 + size].rstrip(b"\0").decode(), data[16 + size:]
            if mask & 0xfff and not (mask & 0x200 and name.startswith("end")):
                yield kinds[mask & 0xfff] + ":" + (name or paths[watch]) + "/" * (mask >> 30 & 1)
stream = events()
print("ready", flush=True)
for line in sys.stdin:
    end, _, script = line.strip().partition(" ")
    assert os.system(script) == 0
    print(*iter(stream.__next__, "create:" + end + "/"), flush=True)
"#;

/// For each step, runs a script outside and one inside, and gives the events that followed.
fn heard<const N: usize>(
    ws: &Workspace,
    flags: &[&str],
    watched: &str,
    steps: [(&str, &str); N],
) -> [String; N] {
    // Isolated, Python does not list its working directory, which would raise the taint.
    let program = python(WATCHER).replacen(" -c", " -I -c", 1);
    let mut watcher = ws.run_command(flags, &format!("{program} public {watched}")).background();
    assert_eq!(watcher.hear(), "ready");
    let mut number = 0;
    steps.map(|(script, inside)| {
        number += 1;
        outside(ws, &format!("{script}\nmkdir public/end{number}")).outcome().ok();
        watcher.say(&format!("end{number} {inside}"));
        let events = watcher.hear();
        std::fs::remove_dir(ws.path(format!("public/end{number}"))).unwrap();
        events
    })
}

#[test]
fn a_directorys_watcher_hears_of_each_kind_of_change() {
    let ws = Workspace::new();
    let steps = [
        ("cd public; echo more >> file; cd ..", "modify:file close:file"),
        ("ln -s file public/link", "create:link"),
        ("mkdir public/dir", "create:dir/"),
        ("chmod 600 public/file", "attrib:file"),
        ("mv public/file public/moved", "from:file to:moved"),
        ("mv public/dir public/other", "from:dir/ to:other/"),
        ("rm public/moved; rmdir public/other", "delete:moved delete:other/"),
    ];
    assert_eq!(
        heard(&ws, &[], "", steps.map(|(script, _)| (script, ""))),
        steps.map(|step| step.1)
    );
}

#[test]
fn a_write_to_a_named_pipe_outside_is_no_change() {
    let ws = Workspace::new();
    let steps = [("mkfifo public/pipe", ""), ("echo 1<>public/pipe; echo >>public/file", "")];
    assert_eq!(heard(&ws, &[], "", steps), ["create:pipe", "modify:file close:file"]);
}

#[test]
fn a_files_watcher_hears_of_a_write_and_of_its_replacement() {
    let ws = Workspace::new();
    ws.write("public/src/page", "one");
    let steps = [
        ("echo two >> public/src/page", ""),
        ("echo three > public/src/new; mv public/src/new public/src/page", ""),
        ("", "grep -q three public/src/page"),
    ];
    let [written, replaced, _] = heard(&ws, &[], "public/src/page", steps);
    assert_eq!(written, "modify:public/src/page close:public/src/page");
    assert!(replaced.contains("attrib:public/src/page"), "{replaced}");
}

#[test]
fn a_watched_directory_stays_usable_after_a_move_and_after_it_is_made_again() {
    let ws = Workspace::new();
    ws.write("public/src/a/page", "one");
    let steps = [
        ("mv public/src/a public/src/b", ""),
        ("rm public/src/b/page", ""),
        ("rmdir public/src/b; mkdir public/src/b", ""),
        ("", "echo two > public/src/b/new; test ! -e public/src/a"),
    ];
    let [moved, emptied, ..] = heard(&ws, &[], "public/src/a", steps);
    assert!(moved.starts_with("move-self:public/src/a"), "{moved}");
    assert_eq!(emptied, "delete:page");
    assert_eq!(ws.read("public/src/b/new"), "two\n");
}

#[test]
fn a_watcher_hears_of_another_sessions_write() {
    let ws = Workspace::new();
    let binary = crate::common::binary();
    let script = format!("{} run -- sh -c 'echo more >> public/file'", binary.display());
    assert_eq!(heard(&ws, &[], "", [(&script, "")]), ["modify:file close:file"]);
}

#[test]
fn a_watcher_hears_nothing_above_the_taint_and_raises_nothing() {
    let ws = Workspace::new();
    ws.write("public/.env", "KEY=1");
    let script = "echo more >> confidential/file; mkdir confidential/merger; echo 2 >> public/.env
        mv public/file confidential/plan";
    let flags = ["--session", "s"];
    assert_eq!(heard(&ws, &flags, "confidential", [(script, "")]), ["delete:file"]);
    assert_eq!((ws.taint("s"), &ws.status("s")["refusals"]), (Level::Public, &0.into()));

    let flags = ["--session", "t", "--start", "confidential"];
    let steps = [("mkdir confidential/other", "")];
    assert_eq!(heard(&ws, &flags, "confidential", steps), ["create:other/"]);
}

#[test]
fn the_sessions_own_changes_are_heard_once_and_no_event_changes_a_file() {
    let ws = Workspace::new();
    let inside = "echo more >> public/file; mkdir public/dir";
    let events = heard(&ws, &[], "", [("", inside), ("", ""), ("", "")]).join(" ");
    assert_eq!(events.trim(), "modify:file close:file create:dir/");

    let script = "rm public/file; echo new > public/file; touch -d @1000 public/file
        cp -a public/file restricted/copy";
    heard(&ws, &[], "", [(script, "")]);
    outside(&ws, "cmp public/file restricted/copy; test $(stat -c %Y public/file) = 1000")
        .outcome()
        .ok();
}
