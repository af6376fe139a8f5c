//! The control socket's bounds and its check of the peer.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::thread;

use rustix::process::{Uid, geteuid};
use serde_json::Value;
use taintfs::enforce::state::{Name, Store};
use taintfs::os::ipc::{self, Link};
use taintfs::serve::control::{self, Client, Request, Status};

use crate::assert_contains;
use crate::common::{Level, Run, Workspace, eventually, is_alive, is_root, names};

fn start(ws: &Workspace) -> Client {
    ws.ok(&["mount", "work"]);
    let client = connect(ws);
    eventually("it unmounts", || ws.sh("taintfs unmount").succeeded());
    client
}

fn connect(ws: &Workspace) -> Client {
    Client::connect(&Store::open(&ws.state()).unwrap(), &Name::default()).unwrap().unwrap()
}

fn address(ws: &Workspace) -> String {
    control::address(&Store::open(&ws.state()).unwrap(), &Name::default())
}

fn refusal(link: &Link) -> String {
    link.receive::<Result<Value, String>>().unwrap().0.unwrap_err()
}

#[test]
fn a_bad_message_is_refused_at_once_and_the_server_goes_on() {
    let ws = Workspace::new();
    let held = start(&ws);
    let framed = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
    for (bytes, cause) in [
        (u32::MAX.to_le_bytes().to_vec(), "over the limit"),
        (framed(b""), "bad request"),
        (framed(b"\xff\xfe"), "bad request"),
        (framed(br#""Lower""#), "unknown variant"),
        (framed(&[b'['; 100_000]), "bad request"),
    ] {
        let mut stream = connect(&ws).into_link().into_stream();
        stream.write_all(&bytes).unwrap();
        assert_contains(&refusal(&stream.into()), cause);
    }
    assert_eq!(held.ask::<Status>(&Request::Status).unwrap().taint, Level::Public);
}

#[test]
fn a_stalled_caller_holds_up_nobody_and_the_server_ends_after_the_last() {
    let ws = Workspace::new();
    let held = start(&ws);
    let pid = held.server_pid();
    let mut stalled = held.into_link().into_stream();
    stalled.write_all(&[9, 0, 0, 0, b'"']).unwrap();
    assert_eq!(ws.status("default")["pid"], pid);
    drop(stalled);
    eventually("the server ends", || !is_alive(pid));
}

#[test]
fn descriptors_that_a_request_has_no_use_for_are_closed() {
    let ws = Workspace::new();
    let client = start(&ws);
    let file = File::open(ws.path("public/file")).unwrap();
    for _ in 0..20 {
        client.call::<Status>(&Request::Status, &[file.as_fd(); ipc::MAX_DESCRIPTORS]).unwrap();
    }
    client.ask::<Status>(&Request::Status).unwrap();
    assert!(names(format!("/proc/{}/fd", client.server_pid())).len() < ipc::MAX_DESCRIPTORS);
}

/// The client's own refusal is a courtesy, so this speaks to the socket directly.
#[test]
fn the_socket_of_a_run_serves_no_owners_request_and_a_bounded_number_of_callers() {
    let ws = Workspace::new();
    let script = r#"
import json, socket, struct
def receive(s):
    return json.loads(s.recv(struct.unpack("<I", s.recv(4))[0], socket.MSG_WAITALL))
def connect():
    s = socket.socket(socket.AF_UNIX)
    s.connect("/dev/.taintfs/control")
    return s, receive(s)
for request in ["Status", "Reset", {"Reload": None}, {"Unmounted": "x"}]:
    s, _ = connect()
    body = json.dumps(request).encode()
    s.sendall(struct.pack("<I", len(body)) + body)
    print(*receive(s))
held = [connect() for _ in range(300)]
print(sum("Ok" in greeting for _, greeting in held))
"#;
    let run =
        ["run", "--session", "a", "--start", "internal", "--", "/usr/bin/python3", "-c", script];
    let output = ws.taintfs(&run).current_dir(ws.work()).outcome().ok();
    let served = output.strip_prefix("Ok\nErr\nErr\nErr\n").expect(&output);
    assert!((250..=256).contains(&served.trim().parse().unwrap()), "{served}");
    assert_eq!(ws.taint("a"), Level::Internal);
}

#[test]
fn a_client_checks_whose_socket_it_reached() {
    let ws = Workspace::new();
    let _listener = ipc::listen(&address(&ws)).unwrap();
    let own = geteuid().as_raw();
    assert!(Link::connect(&address(&ws), own).unwrap().is_some());
    let error = Link::connect(&address(&ws), own + 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
}

/// Only root can be a second user; for anyone else this checks the owner's half.
#[test]
fn the_server_and_the_lender_answer_their_owner_alone() {
    let ws = Workspace::new();
    let m = ws.mount_over("default");
    m.raise(Level::Restricted);
    let mount = taintfs::os::mounts::table().unwrap().into_iter().find(|m| m.point == ws.work());
    let lender = mount.unwrap().source.unwrap().lender();
    let (server, owner) = (address(&ws), geteuid().as_raw());
    let reach = |name: &str| Link::connect(name, owner).unwrap().unwrap();

    assert!(Client::greeted(reach(&server)).unwrap().is_some());
    assert_eq!(reach(&lender).receive::<()>().unwrap().1.len(), 1);
    if is_root() {
        let as_another_user = || {
            rustix::thread::set_thread_uid(Uid::from_raw(65534)).unwrap();
            let link = reach(&server);
            let _ = link.send(&Request::Reset, &[]);
            assert_contains(&refusal(&link), "another user");
            assert!(reach(&lender).receive::<()>().is_err());
        };
        thread::scope(|scope| scope.spawn(as_another_user).join().unwrap());
    }
    assert_eq!(m.taint(), Level::Restricted);
}
