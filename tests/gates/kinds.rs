//! What holds for every kind of host, shown with `read`: TLS that the gate ends, and its limits.

use std::io::{BufReader, Read, Write};

use crate::client::{SESSION, assert_has, assert_lacks};
use crate::common::{Level, Run, Workspace, eventually};
use crate::network::{assert_reload_ends_tunnel, python};
use crate::tls::{Authority, response};
use crate::world::*;

const POLICY: &str = "taintfs:\n  hosts: {'*.docs.test': {level: CONFIDENTIAL, kind: read}, tunnel.test: CONFIDENTIAL}";
const HOSTS: [&str; 2] = ["a.docs.test", "tunnel.test"];

/// Python, with `tls()` for a connection to `a.docs.test`.
fn with_tls(body: &str) -> String {
    python(&format!(
        r#"
import ssl
def tls():
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context.wrap_socket(connect(b"a.docs.test:443"), server_hostname="a.docs.test")
{body}"#
    ))
}

fn in_docs_world(test: impl FnOnce(Workspace, Record)) {
    in_world(|world| {
        let mut ws = Workspace::with_policy(POLICY);
        let docs = Authority::trusted_by(&mut ws)
            .answer(world.https, &HOSTS, |_| response("200 OK", "page"));
        test(ws, docs);
    });
}

fn run(ws: &Workspace, script: &str) -> String {
    ws.run(&["--session", SESSION], script).ok()
}

#[test]
fn a_page_is_fetched_with_no_body_cookie_or_credential() {
    in_docs_world(|ws, docs| {
        let extras = "-b c=SECRET -u SECRET:x -H 'X-Own: SECRET' -H 'Host: SECRET.test' -H 'Range: bytes=0-'";
        for way in ["", "--proxy socks5h://${http_proxy#http://}"] {
            assert_eq!(
                run(&ws, &format!("curl -sS {way} {extras} 'https://a.docs.test/p?q=1'")),
                "page"
            );
        }
        assert_has(&docs.text(), "GET /p?q=1 HTTP/1.1\r\n");
        assert_has(&docs.text(), "Host: a.docs.test\r\n");
        assert_has(&docs.text(), "Range: bytes=0-\r\n");
        for upload in ["-d SECRET", "-X GET -d SECRET", "-X SECRET", "-T confidential/file"] {
            assert_has(
                &run(&ws, &format!("curl -sS {upload} https://a.docs.test/")),
                "only GET and HEAD",
            );
        }
        assert_has(&ws.ok(&["why", "--session", SESSION]), "only GET and HEAD");
        assert_eq!(docs.text().matches("HTTP/1.1").count(), 2);
        assert_lacks(&docs.text(), "SECRET");
        assert_lacks(&docs.text(), "uthorization");
    });
}

#[test]
fn plain_http_to_such_a_host_is_judged_too() {
    in_world(|world| {
        let ws = Workspace::with_policy(POLICY);
        for way in ["", "--proxytunnel"] {
            assert_has(
                &run(&ws, &format!("curl -s {way} -d SECRET http://a.docs.test/")),
                "only GET",
            );
            assert_eq!(run(&ws, &format!("curl -s {way} http://a.docs.test/")), "hello");
        }
        assert_lacks(&world.web.text(), "SECRET");
    });
}

#[test]
fn an_answer_raises_nothing_and_a_raise_reaches_a_kept_connection() {
    in_docs_world(|ws, docs| {
        assert_eq!(run(&ws, "curl -sS https://a.docs.test/"), "page");
        assert_eq!(ws.taint(SESSION), Level::Public);
        let script = with_tls(
            r#"
s = tls()
for name in "confidential/file", "restricted/file":
    s.sendall(b"GET /%s HTTP/1.1\r\n\r\n" % open(name, "rb").read().split()[0])
    print(s.recv(9000).split()[1].decode())"#,
        );
        assert_eq!(run(&ws, &script), "200\n403\n");
        assert_has(&docs.text(), "/CONFIDENTIAL");
        assert_lacks(&docs.text(), "RESTRICTED");
    });
}

#[test]
fn the_gate_verifies_the_real_host_and_a_run_keeps_the_owners_roots() {
    in_docs_world(|mut ws, docs| {
        assert_has(&run(&ws, "curl -sS https://b.docs.test/wrong-name"), "not valid for name");
        assert_eq!(run(&ws, "curl -sS https://tunnel.test/"), "page");
        Authority::trusted_by(&mut ws);
        let answer = ws.run(&[], "curl -sS https://a.docs.test/wrong-issuer").ok();
        assert_has(&answer, "invalid peer certificate");
        assert_lacks(&docs.text(), "wrong");
    });
}

#[test]
fn a_run_gets_certificates_only_and_cannot_change_them() {
    in_docs_world(|ws, _| {
        ws.sh("openssl genpkey -algorithm ed25519 >>authority.pem").ok();
        assert_eq!(run(&ws, "curl -sS https://a.docs.test/"), "page");
        assert_lacks(&run(&ws, "cat $(dirname $SSL_CERT_FILE)/*.pem"), "PRIVATE");
        assert_has(&ws.run(&["--session", SESSION], "rm -f $SSL_CERT_FILE").fails(), "Read-only");
        ws.run(&["--session", SESSION], "echo >>$SSL_CERT_FILE").fails();
        let beside =
            |file| ws.run_command(&[], &format!("echo >>{file}")).current_dir(ws.root()).outcome();
        beside("other.pem").ok();
        beside("authority.pem").fails();
        let authority = "head -n 12 $NODE_EXTRA_CA_CERTS";
        assert_ne!(run(&ws, authority), ws.run(&[], authority).ok());
    });
}

#[test]
fn a_tunnel_ends_when_a_reload_gives_its_host_a_kind() {
    let changed = "taintfs:\n  hosts: {tunnel.test: {level: CONFIDENTIAL, kind: read}}";
    assert_reload_ends_tunnel("tunnel.test", POLICY, changed);
}

#[test]
fn oversized_malformed_and_compressed_requests_are_refused_and_go_nowhere() {
    in_docs_world(|ws, docs| {
        let script = with_tls(
            r#"
import gzip
bomb = gzip.compress(bytes(1 << 20)) * 500
for head, body in [
    (b"Content-Length: 99999999999", b""),
    (b"Transfer-Encoding: chunked", b"200000\r\n" + bytes(2 << 20)),
    (b"Content-Encoding: gzip\r\nContent-Length: %d" % len(bomb), bomb),
    (b"Content-Encoding: br\r\nContent-Length: 1", b"x"),
    (b"Transfer-Encoding: chunked", b"zz\r\n"),
    (b"Content-Length: 1\r\nContent-Length: 2", b"xx"),
    (b"X: " + b"x" * 70000, b""),
    (b"Accept: text/html", b""),
]:
    s = tls()
    s.sendall(b"GET / HTTP/1.1\r\n" + head + b"\r\n\r\n" + body)
    print(s.recv(1000).split()[1].decode(), end=" ")"#,
        );
        assert_eq!(run(&ws, &script), "413 413 413 400 400 400 431 200 ");
        assert_eq!(docs.text().matches("HTTP/1.1").count(), 1);
    });
}

#[test]
fn a_body_that_never_ends_is_given_up_and_holds_up_no_other() {
    in_docs_world(|ws, _| {
        let script = with_tls(
            r#"
slow, other = tls(), tls()
slow.sendall(b"GET / HTTP/1.1\r\nContent-Length: 2\r\n\r\nx")
other.sendall(b"GET / HTTP/1.1\r\n\r\n")
print(other.recv(1000).split()[1].decode(), slow.recv(1000).split()[1].decode())"#,
        );
        assert_eq!(run(&ws, &script), "200 408\n");
    });
}

#[test]
fn an_answer_streams_and_a_client_that_hangs_up_stops_the_host() {
    in_world(|world| {
        let mut ws = Workspace::with_policy(POLICY);
        let host = Authority::trusted_by(&mut ws).serve(world.https, &HOSTS, |stream, record| {
            read_request(&mut BufReader::new(&mut *stream));
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nfirst").unwrap();
            stream.read_to_end(&mut Vec::new()).ok();
            record.add(b"stopped");
        });
        let script = with_tls(
            r#"
s, got = tls(), b""
s.sendall(b"GET / HTTP/1.1\r\n\r\n")
while b"first" not in got:
    got += s.recv(1000)
print("streamed")
input()
s.close()
input()"#,
        );
        let mut agent = ws.run_command(&[], &script).background();
        assert_eq!((agent.hear(), host.text()), ("streamed".into(), String::new()));
        agent.say("");
        eventually("the host's connection ends", || host.text() == "stopped");
        agent.say("");
        assert_eq!(agent.finish(), Some(0));
    });
}

#[test]
fn the_network_has_no_thread_until_it_is_used() {
    in_docs_world(|ws, _| {
        let workers = || {
            ws.sh(&format!("cat /proc/{}/task/*/comm || true", ws.server(SESSION).unwrap()))
                .ok()
                .matches("gate-net")
                .count()
        };
        let mut agent = ws.run_command(&["--session", SESSION], "echo ready; cat").background();
        assert_eq!((agent.hear(), workers()), ("ready".into(), 0));
        assert_eq!(run(&ws, "curl -sS https://a.docs.test/"), "page");
        assert_ne!(workers(), 0);
        agent.finish();
    });
}

#[test]
fn a_wildcard_keeps_a_known_hosts_kind_and_takes_no_key() {
    let ws = Workspace::with_policy("taintfs:\n  hosts: {'*.npmjs.org': CONFIDENTIAL}");
    assert_has(&ws.ok(&["check"]), "kind npm");
    for (host, loads) in
        [("*.a.test", false), ("localhost", false), ("localhost:1", true), ("a.test", true)]
    {
        ws.extend_policy(&format!(
            "taintfs:\n  hosts: {{'{host}': {{level: PUBLIC, kind: npm, key: 'env:A'}}}}"
        ));
        let outcome = ws.run(&[], "true");
        assert_eq!(outcome.stderr.contains("who gets this key"), !loads, "{outcome:?}");
    }
}
