//! What happens at the limit on connections.

use std::net::TcpListener;
use std::sync::Mutex;

use crate::client::{SESSION, assert_has};
use crate::common::{Run, Workspace, eventually};
use crate::network::python;
use crate::world::{answer_http, serve};

/// A workspace that may reach two servers on loopback, and their ports. The first accepts connections
/// and then neither reads nor closes them. The second is a web server.
fn with_servers() -> (Workspace, u16, u16) {
    let [deaf, web] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [deaf_port, web_port] = [&deaf, &web].map(|socket| socket.local_addr().unwrap().port());
    let kept = Mutex::new(Vec::new());
    serve(deaf, move |stream, _| kept.lock().unwrap().push(stream));
    serve(web, answer_http);
    let hosts = format!("'127.0.0.1:{deaf_port}': PUBLIC, '127.0.0.1:{web_port}': PUBLIC");
    (Workspace::with_policy(&format!("taintfs:\n  hosts: {{{hosts}}}")), deaf_port, web_port)
}

fn fetch(port: u16) -> String {
    format!("curl -sS --max-time 60 --noproxy '' http://127.0.0.1:{port}/")
}

#[test]
fn connections_that_their_clients_have_closed_make_room() {
    let (ws, deaf, web) = with_servers();
    let script = python(&format!(
        r#"
socket.setdefaulttimeout(60)
for _ in range(600):
    connect(b"127.0.0.1:{deaf}").close()"#
    ));
    ws.run(&["--session", SESSION], &script).ok();
    assert_eq!(ws.run(&["--session", SESSION], &fetch(web)).ok(), "hello");
}

#[test]
fn a_connection_over_the_limit_is_told_so_and_open_ones_are_kept() {
    let (ws, deaf, web) = with_servers();
    let script = python(&format!(
        r#"
first = connect(b"127.0.0.1:{web}")
held = [connect(b"127.0.0.1:{deaf}") for _ in range(511)]
print("full")
input()
first.sendall(b"GET / HTTP/1.1\r\n\r\n")
print(first.recv(1000)[-5:].decode())"#
    ));
    let mut agent = ws.run_command(&["--session", SESSION], &script).background();
    assert_eq!(agent.hear(), "full");
    assert_has(&ws.run(&["--session", SESSION], &fetch(web)).ok(), "512 open connections");
    agent.say("");
    assert_eq!(agent.hear(), "hello");
    agent.finish();
    eventually("there is room", || ws.run(&["--session", SESSION], &fetch(web)).ok() == "hello");
}
