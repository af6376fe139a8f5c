//! The host's Unix sockets that the policy names.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::{fs, thread};

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Outcome, Run, Workspace, is_root};
use crate::network::python;
use crate::world::Record;

/// An echo server. Runs can write nothing in its directory, as in `/run`.
pub fn serve(path: &Path) -> Record {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::remove_file(path).ok();
    let (listener, record) = (UnixListener::bind(path).unwrap(), Record::default());
    let shared = record.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (record, mut buffer) = (shared.clone(), [0; 100]);
            thread::spawn(move || {
                while let Ok(count @ 1..) = stream.read(&mut buffer) {
                    record.add(&buffer[..count]);
                    stream.write_all(&buffer[..count]).ok();
                }
            });
        }
    });
    record
}

/// Python, with `say(TEXT)`, which prints the answer or the error.
pub fn talking_to(path: &str, body: &str) -> String {
    python(&format!(
        r#"
s = None
def say(text):
    global s
    try:
        if not s:
            s = socket.socket(socket.AF_UNIX)
            s.connect(os.path.expanduser("{path}"))
        s.sendall(text.encode())
        print(s.recv(100).decode() or "closed")
    except (ConnectionResetError, BrokenPipeError):
        print("closed")
    except OSError as error:
        print(error.strerror)
        s = None
{body}"#
    ))
}

fn run(ws: &Workspace, script: &str) -> Outcome {
    ws.run(&["--session", SESSION], script)
}

pub const POLICY: &str = "taintfs:\n  sockets: {~/.db/socket: CONFIDENTIAL}";

#[test]
fn a_named_socket_is_called_like_a_server() {
    let ws = Workspace::with_policy(POLICY);
    let server = serve(&ws.home().join(".db/socket"));
    let script = talking_to("~/.db/socket", "say(\"before\")");
    assert_eq!(ws.run(&["--ceiling", "INTERNAL"], &script).ok(), "closed\n");
    assert_eq!(run(&ws, &script).ok(), "before\n");
    assert_eq!(ws.taint(SESSION), Level::Confidential);
    let script =
        talking_to("~/.db/socket", "say(\" open\")\nsay(open(\"restricted/file\").read())");
    assert_eq!(run(&ws, &script).ok(), " open\nclosed\n");
    assert_eq!(server.text(), "before open");
    assert_has(&ws.ok(&["why", "--session", SESSION]), ".db/socket");
}

#[test]
fn an_unnamed_socket_is_explained_and_a_reload_or_a_restart_reaches_a_live_run() {
    let ws = Workspace::new();
    let path = ws.home().join(".db/socket");
    let server = serve(&path);
    run(&ws, "ls -l ~/.db; test -S ~/.db/socket").ok();
    assert_lacks(&ws.ok(&["why", "--session", SESSION]), ".db/socket");
    let script = talking_to("~/.db/socket", "while text := input():\n    s = None\n    say(text)");
    let mut agent = ws.run_command(&["--session", SESSION], &script).background();
    let mut say = |text| {
        agent.say(text);
        agent.hear()
    };
    assert_eq!(say("refused"), "Permission denied");
    assert_has(&ws.ok(&["why", "--session", SESSION]), "not in taintfs.sockets");
    ws.extend_policy(POLICY);
    ws.ok(&["reload"]);
    assert_eq!(say("named"), "named");
    let restarted = serve(&path);
    assert_eq!(say("again"), "again");
    assert_eq!((server.text(), restarted.text()), ("named".into(), "again".into()));
    agent.say("");
    agent.finish();
}

#[test]
fn a_session_cannot_point_a_named_socket_elsewhere() {
    let ws = Workspace::with_policy("taintfs:\n  sockets: {~/db/socket: RESTRICTED}");
    let (named, other) = (ws.home().join("db/socket"), ws.home().join("other/socket"));
    let (_, other_server) = (serve(&named), serve(&other));
    for attack in
        ["ln -sf ~/other/socket ~/db/socket", "mv ~/other/socket ~/db/socket", "mv ~/db ~/old"]
    {
        run(&ws, attack).fails();
    }
    run(&ws, "touch ~/db/beside").ok();
    let script = talking_to("~/db/socket", "say(\"one\")\ninput()\ns = None\nsay(\"two\")");
    let mut agent = ws.run_command(&["--session", SESSION], &script).background();
    assert_eq!(agent.hear(), "one");
    ws.sh("ln -sf ../other/socket home/db/socket").ok();
    agent.say("");
    assert_ne!(agent.hear(), "two");
    assert_eq!(other_server.text(), "");
}

#[test]
fn no_descriptor_passes_either_way() {
    let ws = Workspace::with_policy(POLICY);
    let server = python(
        r#"
os.mkdir("home/.db")
listener = socket.create_server("home/.db/socket", family=socket.AF_UNIX)
print("ready")
peer = listener.accept()[0]
print(socket.recv_fds(peer, 10, 1)[:2])
socket.send_fds(peer, [b"back"], [os.open("work/restricted/file", os.O_RDONLY)])"#,
    );
    let mut server = ws.command("sh").args(["-ec", &server]).background();
    assert_eq!(server.hear(), "ready");
    let client = python(
        r#"
s = socket.socket(socket.AF_UNIX)
s.connect(os.path.expanduser("~/.db/socket"))
socket.send_fds(s, [b"out"], [1])
print(socket.recv_fds(s, 10, 1)[:2])"#,
    );
    assert_eq!(run(&ws, &client).ok(), "(b'back', [])\n");
    assert_eq!(server.hear(), "(b'out', [])");
}

#[test]
fn a_compartment_reaches_only_a_shared_socket() {
    let policy = format!("{POLICY}\n  compartments: [work/confidential]");
    let ws = Workspace::with_policy(&policy);
    let server = serve(&ws.home().join(".db/socket"));
    let script = talking_to("~/.db/socket", "say(open(\"confidential/file\").read().strip())");
    assert_eq!((run(&ws, &script).ok(), server.text()), ("closed\n".into(), String::new()));
    ws.extend_policy(&format!("{policy}\n  shared: ['socket:~/.db/socket']"));
    assert_eq!(run(&ws, &script).ok(), "CONFIDENTIAL data\n");
}

/// Its socket lies in `/tmp`, where a run has scratch space of its own.
#[test]
fn psql_reaches_a_real_postgresql() {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let dir = dir.path().display();
    let ws = Workspace::with_policy(&format!(
        "taintfs:\n  sockets: {{{dir}/.s.PGSQL.5432: CONFIDENTIAL}}"
    ));
    // PostgreSQL refuses to run as root.
    let user = if is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" };
    let script = format!(
        "chmod 777 {dir}; cd {dir}; bin=$(printf '%s\\n' /usr/lib/postgresql/*/bin | tail -n 1)
         {user} $bin/initdb -A trust -U owner --no-sync data >/dev/null
         trap '{user} $bin/pg_ctl -D data -m immediate stop >/dev/null' EXIT
         {user} $bin/pg_ctl -D data -l log -o \"-h '' -k {dir} -F\" start >/dev/null
         echo ready; cat"
    );
    let mut server = ws.command("sh").args(["-ec", &script]).background();
    assert_eq!(server.hear(), "ready");
    let psql = format!("psql -XAtq -h {dir} -U owner postgres -c");
    let insert =
        |file: &str| run(&ws, &format!("{psql} \"insert into t values ('$(cat {file}/file)')\""));
    run(&ws, &format!("{psql} 'create table t (v text)'")).ok();
    insert("confidential").ok();
    insert("restricted").fails();
    assert_eq!(ws.sh(&format!("{psql} 'table t'")).ok(), "CONFIDENTIAL data\n");
    server.finish();
}
