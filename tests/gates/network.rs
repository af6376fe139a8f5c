//! What the proxy lets through.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Outcome, Run, Workspace, dir, eventually, is_root};
use crate::world::*;

pub const POLICY: &str = "
web:
  domains:
    denylist: ['*.paste.test']
    classifications:
      - {pattern: '*.internal.test', classification: INTERNAL}
      - {pattern: '*.confidential.test', classification: CONFIDENTIAL}
      - {pattern: '*.restricted.test', classification: RESTRICTED}
taintfs:
  hosts: {model.test: CONFIDENTIAL, 'localhost:11434': CONFIDENTIAL}";

/// curl's flags for a plain request, for CONNECT and for SOCKS5.
const WAYS: [&str; 3] = ["", "--proxytunnel", "--proxy socks5h://${http_proxy#http://}"];

fn run(ws: &Workspace, script: &str) -> Outcome {
    ws.run(&["--session", SESSION], script)
}

/// Python, with `connect(TARGET)` for a tunnel through the proxy.
pub fn python(body: &str) -> String {
    format!(
        r#"exec /usr/bin/python3 -Iu -c '
import os, socket
def proxy():
    return socket.create_connection(os.environ["http_proxy"][7:].split(":"))
def connect(target):
    s = proxy()
    s.sendall(b"CONNECT %s HTTP/1.1\r\n\r\n" % target)
    assert b" 200 " in s.recv(1000)
    return s
{body}'"#
    )
}

#[test]
fn every_pair_of_taint_and_host_by_every_way() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        for taint in Level::ALL {
            for level in Level::ALL {
                let name = format!("from-{}-to.{}.test", dir(taint), dir(level));
                let flags = ["--session", &name.replace('.', "-"), "--start", taint.name()];
                let script =
                    WAYS.map(|way| format!("curl -sf {way} http://{name}/ || true\n")).concat();
                let allowed = level >= taint;
                assert_eq!(ws.run(&flags, &script).ok(), "hello".repeat(3 * usize::from(allowed)));
                assert_eq!(world.web.text().contains(&name), allowed, "{name}");
                let looked_up = world.lookups.text().replace(char::is_control, ".").contains(&name);
                assert_eq!(looked_up, allowed, "{name}");
                assert_eq!(ws.taint(flags[1]), taint.max(level));
            }
        }
    });
}

#[test]
fn a_provider_does_not_raise_and_takes_nothing_above_its_level() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let local = serve_at("127.0.0.1:11434", answer_http);
        let post = |file| {
            let to = |host| format!("curl -s -d @{file}/file http://{host}/\n");
            run(&ws, &["model.test", "localhost:11434"].map(to).concat()).ok()
        };
        assert_eq!(post("public"), "hellohello");
        assert_eq!(ws.taint(SESSION), Level::Public);
        assert_eq!(post("confidential"), "hellohello");
        assert_eq!(post("restricted").matches("taint is RESTRICTED").count(), 2);
        for record in [world.web, local] {
            assert_has(&record.text(), "CONFIDENTIAL data");
            assert_lacks(&record.text(), "RESTRICTED");
        }
    });
}

#[test]
fn a_local_services_refusal_comes_after_the_request() {
    in_world(|_| {
        let ws = Workspace::with_policy(POLICY);
        let local = serve_at("127.0.0.1:11434", answer_http);
        let ask = |file: &str| {
            let script = python(&format!(
                r#"
import select
data = open("{file}/file", "rb").read().split()[0]
s = socket.create_connection(("127.0.0.1", 11434))
assert not select.select([s], [], [], 0.1)[0]
s.sendall(b"GET /%s HTTP/1.1\r\n\r\n" % data)
print(s.recv(12).split()[1].decode())
"#
            ));
            run(&ws, &script).ok()
        };
        assert_eq!([ask("confidential"), ask("restricted")], ["200\n", "403\n"]);
        assert_lacks(&local.text(), "RESTRICTED");
    });
}

#[test]
fn after_a_raise_no_further_byte_goes_down_an_open_connection() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let script = python(
            r#"
low, high = connect(b"unlisted.test:7"), connect(b"model.test:7")
low.sendall(b"before ")
assert low.recv(100) == b"before "
secret = open("confidential/file", "rb").read()
high.sendall(b"allowed")
assert high.recv(100) == b"allowed"
try:
    low.sendall(secret)
    print(low.recv(100))
except ConnectionResetError:
    print("reset")"#,
        );
        assert_eq!(run(&ws, &script).ok(), "reset\n");
        assert_eq!(world.echo.text(), "before allowed");
    });
}

#[test]
fn a_reload_reaches_an_open_connection() {
    assert_reload_ends_tunnel("soon.test", POLICY, &POLICY.replace("*.paste.test", "soon.test"));
}

/// A tunnel to `host` works under the policy `before`, and carries nothing more under `after`.
pub fn assert_reload_ends_tunnel(host: &str, before: &str, after: &str) {
    in_world(|world| {
        let ws = Workspace::with_policy(before);
        let script = python(&format!(
            r#"
s = connect(b"{host}:7")
try:
    while True:
        s.sendall(input().encode())
        print(s.recv(100).decode())
except ConnectionResetError:
    print("reset")"#
        ));
        let mut agent = ws.run_command(&["--session", SESSION], &script).background();
        agent.say("before");
        assert_eq!(agent.hear(), "before");
        ws.extend_policy(after);
        ws.ok(&["reload"]);
        agent.say("after");
        assert_eq!((agent.hear(), world.echo.text()), ("reset".into(), "before".into()));
    });
}

#[test]
fn the_denylist_wins_and_an_allowlist_is_exclusive() {
    in_world(|world| {
        let lists = "    allowlist: ['*.paste.test', good.test]\n    denylist:";
        let ws = Workspace::with_policy(&POLICY.replace("    denylist:", lists));
        let get = |host: &str| run(&ws, &format!("curl -si http://{host}/")).ok();
        for (host, why) in
            [("PASTE.test.", "denylist"), ("a.paste.test", "denylist"), ("other.test", "allowlist")]
        {
            let answer = get(host);
            assert_has(&answer, "HTTP/1.1 403 ");
            assert_has(answer.split_once("\r\n\r\n").unwrap().1, why);
        }
        assert_eq!((world.web.text(), world.lookups.text()), Default::default());
        assert_has(&get("good.test"), "hello");
    });
}

#[test]
fn inward_addresses_need_a_rule_that_names_them() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let local = serve_at("0.0.0.0:80", answer_http);
        let get = |host: &str| run(&ws, &format!("curl -s --noproxy '' 'http://{host}/'")).ok();
        let own = "203.0.113.1";
        for host in [
            "127.0.0.1",
            "localhost",
            "[::ffff:127.0.0.1]",
            own,
            PRIVATE,
            "inward.test",
            "private.test",
            "inward.internal.test",
        ] {
            assert_has(&get(host), "does not name");
        }
        assert_eq!((local.text(), world.web.text()), Default::default());
        assert_eq!(get("private.internal.test"), "hello");

        ws.extend_policy(&POLICY.replace("model.test", "inward.test: INTERNAL, 127.0.0.1"));
        assert_eq!(get("inward.test"), "hello");
        assert_eq!(run(&ws, "curl -s http://127.0.0.1/").ok(), "hello");
    });
}

#[test]
fn a_tool_that_ignores_the_proxy_reaches_nothing() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        run(&ws, &format!("curl -s --noproxy '*' http://{OUTSIDE}/")).fails();
        run(&ws, "curl -s --noproxy '*' http://direct.test/").fails();
        assert_eq!((world.web.text(), world.lookups.text()), Default::default());
        assert_eq!(run(&ws, &format!("curl -s http://{OUTSIDE}/")).ok(), "hello");
    });
}

#[test]
fn large_bodies_arrive_whole_in_both_framings_and_directions() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let text: String = (0..300_000).map(|number| format!("{number}\n")).collect();
        ws.write("public/big", &text);
        run(&ws, "curl -sf -H Expect: -T public/big http://a.test/").ok();
        assert!(world.web.text().ends_with(&text));
        run(&ws, "curl -sf -H Expect: -T - http://a.test/ <public/big").ok();
        assert!(world.web.text().ends_with("299999\n\r\n0\r\n\r\n"));
        assert!(run(&ws, "taintfs connect a.test 7 <public/big").ok() == text);
    });
}

#[test]
fn what_a_run_sent_before_it_ended_still_arrives() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let script = python(
            r#"
s, sent = connect(b"slow.test:22"), 0
s.settimeout(0.5)
try:
    while True:
        sent += s.send(bytes(65536))
except TimeoutError:
    print(sent)"#,
        );
        let sent = ws.run(&[], &script).ok();
        std::thread::sleep(std::time::Duration::from_millis(300));
        let received = std::io::copy(&mut world.spare.accept().unwrap().0, &mut std::io::sink());
        assert_eq!(received.unwrap().to_string(), sent.trim());
    });
}

#[test]
fn bad_requests_get_an_answer_and_go_nowhere() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        let script = python(
            r#"
for request in [
    b"GET / HTTP/1.1", b"GET https://a.test/ HTTP/1.1", b"CONNECT a.test HTTP/1.1", b"\xff\xfe",
    b"CONNECT 3405803783:80 HTTP/1.1", b"GET http://a.test/ HTTP/1.1\r\nX: " + b"x" * 70000,
    b"POST http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
    b"CONNECT a.test:9 HTTP/1.1",
]:
    s = proxy()
    s.sendall(request + b"\r\n\r\n")
    print(s.recv(1000).split()[1].decode(), end=" ")"#,
        );
        assert_eq!(run(&ws, &script).ok(), "400 400 400 400 400 431 400 502 ");
        assert_eq!(world.web.text(), "");
    });
}

#[test]
fn the_hosts_proxy_is_chained_to_and_gets_only_what_was_judged() {
    in_world(|world| {
        let company = serve_at("127.0.0.1:3128", |mut stream, record| {
            let request = read_request(&mut BufReader::with_capacity(1, &stream));
            record.add(request.as_bytes());
            let tunnel = request.starts_with("CONNECT");
            let body = if tunnel { "\r\n" } else { "Content-Length: 5\r\n\r\nhello" };
            stream.write_all(format!("HTTP/1.1 200 OK\r\n{body}").as_bytes()).unwrap();
            answer_http(stream, record);
        });
        let mut ws = Workspace::with_policy(POLICY);
        ws.set_env("http_proxy", "http://me:p%40ss@127.0.0.1:3128");
        ws.set_env("HTTPS_PROXY", "http://me:p%40ss@127.0.0.1:3128");
        ws.set_env("no_proxy", ".direct.test");
        for way in WAYS {
            assert_eq!(run(&ws, &format!("curl -s {way} http://a.test/")).ok(), "hello");
        }
        assert_has(&company.text(), "GET http://a.test/ HTTP/1.1");
        assert_eq!(company.text().matches("CONNECT a.test:80 ").count(), 2);
        assert_eq!(company.text().matches("Basic bWU6cEBzcw==").count(), 3);
        assert_lacks(&run(&ws, "env").ok(), "p%40ss");
        assert_has(&run(&ws, "curl -s -X TRACE http://a.test/").ok(), "TRACE and Max-Forwards");
        assert_lacks(&company.text(), "TRACE");
        assert_eq!(world.web.text(), "");
        run(&ws, "curl -sf http://a.direct.test/").ok();
        assert_has(&world.web.text(), "a.direct.test");

        let script = python(
            r#"
secret = open("confidential/file").read().split()[0].encode()
s = proxy()
s.sendall(b"GET http://model.test/ HTTP/1.1\r\nHost: a.test\r\n\r\nGET http://a.test/%s HTTP/1.1\r\n\r\n" % secret)
s.shutdown(socket.SHUT_WR)
print(s.makefile().read())"#,
        );
        assert_has(&run(&ws, &script).ok(), "403 Forbidden");
        assert_has(&company.text(), "GET http://model.test/ HTTP/1.1\r\nHost: model.test\r\nProxy");
        assert_lacks(&company.text(), "CONFIDENTIAL");
    });
}

#[test]
fn the_hosts_proxy_may_speak_socks() {
    in_world(|_| {
        let company = serve_at("127.0.0.1:1080", |mut stream, record| {
            let connected = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];
            for (length, answer) in [(4, &[5, 2][..]), (7, &[1, 0]), (13, &connected)] {
                let mut said = vec![0; length];
                stream.read_exact(&mut said).unwrap();
                record.add(&said);
                stream.write_all(answer).unwrap();
            }
            answer_http(stream, record);
        });
        let mut ws = Workspace::with_policy(POLICY);
        ws.set_env("ALL_PROXY", "socks5h://me:pw@127.0.0.1:1080");
        assert_eq!(run(&ws, "curl -s http://a.test/").ok(), "hello");
        assert_has(&company.text(), "\x02me\x02pw\x05\x01\0\x03\x06a.test\0\x50GET / ");
    });
}

#[test]
fn a_forwarded_port_is_the_owners_for_as_long_as_the_run_lasts() {
    in_world(|_| {
        let ws = Workspace::with_policy(POLICY);
        let serve =
            "/usr/bin/python3 -Im http.server -b 127.0.0.1 -d restricted 8000 >/dev/null 2>&1 &
                     until curl -so /dev/null http://127.0.0.1:8000/; do sleep 0.1; done
                     echo ready; cat; kill $!";
        let mut agent = ws.run_command(&["--forward", "9000:8000"], serve).background();
        assert_eq!(agent.hear(), "ready");
        let fetch = "curl -qs http://127.0.0.1:9000/file";
        assert_eq!(ws.sh(fetch).ok(), "RESTRICTED data\n");
        if is_root() {
            assert_eq!(
                ws.sh(&format!("setpriv --reuid 65534 {fetch} || echo dropped")).ok(),
                "dropped\n"
            );
        }
        let other = Workspace::with_policy("taintfs:\n  hosts: {'localhost:9000': CONFIDENTIAL}");
        assert_lacks(
            &run(&other, "curl -s http://localhost:9000/file || true").ok(),
            "RESTRICTED data",
        );
        assert_has(&other.ok(&["why", "--session", SESSION]), "run --forward");
        assert!(TcpStream::connect("127.0.0.1:8000").is_err());
        assert_has(&ws.run(&["--forward", "9000"], "true").fails(), "port 9000");
        agent.finish();
        eventually("the port closes", || TcpStream::connect("127.0.0.1:9000").is_err());
    });
}

#[test]
fn a_raise_ends_idle_connections_to_lower_hosts_before_the_session_can() {
    in_world(|_| {
        let host = serve_at("127.0.0.1:11434", |mut stream, record| {
            stream.read_to_end(&mut Vec::new()).ok();
            record.add(b"ended");
        });
        let ws = Workspace::with_policy(POLICY);
        let script = python(
            r#"
held = connect(b"localhost:11434")
for name in "confidential/file", "restricted/file":
    open(name).read()
    print("read")
    input()"#,
        );
        let mut agent = ws.run_command(&["--session", SESSION], &script).background();
        assert_eq!((agent.hear(), host.text()), ("read".into(), String::new()));
        agent.say("");
        assert_eq!(agent.hear(), "read");
        eventually("the connection ends", || host.text() == "ended");
        agent.say("");
        assert_eq!(agent.finish(), Some(0));
    });
}

#[test]
fn a_download_that_breaks_off_is_an_error() {
    in_world(|_| {
        serve_at("127.0.0.1:11434", |mut stream, _| {
            let request = read_request(&mut BufReader::with_capacity(1, &stream));
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nhalf").unwrap();
            if request.contains("/broken") {
                rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
            }
        });
        let ws = Workspace::with_policy(POLICY);
        assert_eq!(run(&ws, "curl -s http://localhost:11434/whole").ok(), "half");
        assert!(!run(&ws, "curl -s http://localhost:11434/broken").succeeded());
    });
}

#[test]
fn an_upload_that_breaks_off_is_reset_at_the_host() {
    in_world(|_| {
        let host = serve_at("127.0.0.1:11434", |mut stream, record| {
            stream.write_all(b"+").unwrap();
            record.add(if stream.read_to_end(&mut Vec::new()).is_ok() {
                b"whole "
            } else {
                b"broken"
            });
        });
        let ws = Workspace::with_policy(POLICY);
        for (is_reset, expected) in [(0, "whole "), (1, "whole broken")] {
            let script = python(&format!(
                r#"
import struct
s = socket.create_connection(("127.0.0.1", 11434))
s.recv(1)
s.sendall(b"half")
s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", {is_reset}, 0))
s.close()"#
            ));
            run(&ws, &script).ok();
            eventually("the connection ends", || host.text().len() == expected.len());
            assert_eq!(host.text(), expected);
        }
    });
}

#[test]
fn an_error_page_of_the_hosts_proxy_does_not_show_its_login() {
    in_world(|_| {
        let company = serve_at("127.0.0.1:3128", |mut stream, record| {
            let request = read_request(&mut BufReader::new(&stream));
            record.add(request.as_bytes());
            stream.write_all(&crate::tls::response("503 Unavailable", request)).unwrap();
        });
        let mut ws = Workspace::with_policy(POLICY);
        ws.set_env("http_proxy", "http://me:p%40ss@127.0.0.1:3128");
        let page = run(&ws, "curl -s --request-target 'http://a.test?q=1' http://a.test").ok();
        assert_has(&company.text(), "Basic bWU6cEBzcw==");
        assert_has(&page, "GET http://a.test/?q=1 HTTP/1.1");
        assert_lacks(&page, "bWU6cEBzcw");
    });
}
