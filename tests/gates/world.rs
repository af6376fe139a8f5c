//! A small internet of the test's own, in network namespaces that lead nowhere else.
//!
//! The test and taintfs stand on one host. Another, behind a veth pair, has the addresses
//! [`OUTSIDE`] and [`PRIVATE`]. Names come from a name server on the test's loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::process::{self, Command};
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

use nix::sched::{CloneFlags, unshare};

use crate::common::{Run, is_root, this_test};

pub const OUTSIDE: &str = "203.0.113.7";
pub const PRIVATE: &str = "10.9.9.9";
const ENTERED: &str = "TAINTFS_TEST_WORLD";

/// What a server has received.
#[derive(Clone, Default)]
pub struct Record(Arc<Mutex<Vec<u8>>>);

impl Record {
    pub fn add(&self, bytes: &[u8]) {
        self.0.lock().unwrap().extend(bytes);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }
}

pub struct World {
    /// Every name that was looked up. `inward.*` leads to loopback, `private.*` to [`PRIVATE`], and
    /// any other to [`OUTSIDE`].
    pub lookups: Record,
    /// Port 80 of the other host: a web server.
    pub web: Record,
    /// Port 7 of the other host: an echo server.
    pub echo: Record,
    /// Port 22 of the other host, for the test to serve.
    pub spare: TcpListener,
    /// Port 443 of the other host, for the test to serve.
    pub https: TcpListener,
}

/// Runs the calling test again, in a world of its own.
pub fn in_world(test: impl FnOnce(World)) {
    if env::var_os(ENTERED).is_some() {
        return test(build());
    }
    let mut command = Command::new("unshare");
    if !is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "--mount"]).arg(env::current_exe().unwrap()).args(this_test());
    let output = command.arg("--include-ignored").env(ENTERED, "1").outcome().ok();
    assert!(output.contains(" 1 passed"), "{output}");
}

fn sh(script: &str) {
    Command::new("sh")
        .args(["-ec", script])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .outcome()
        .ok();
}

/// Shows other text at `path`, in this world only.
pub fn cover(path: &str, text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    sh(&format!("chmod 644 {0}; mount --bind {0} {path}", file.path().display()));
}

fn build() -> World {
    let other_host = || {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        sh(&format!(
            "ip link add far type veth peer name near netns {}; ip link set far up
             ip address add {OUTSIDE}/24 dev far; ip address add {PRIVATE}/24 dev far",
            process::id()
        ));
        [80, 7, 22, 443].map(|port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).unwrap())
    };
    let [web, echo, spare, https] = thread::spawn(other_host).join().unwrap();
    sh("ip link set lo up; ip link set near up
        ip address add 203.0.113.1/24 dev near; ip address add 10.9.9.1/24 dev near");
    cover("/etc/resolv.conf", "nameserver 127.0.0.1\n");
    cover("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    World {
        lookups: serve_names(),
        web: serve(web, answer_http),
        echo: serve(echo, repeat),
        spare,
        https,
    }
}

fn serve_names() -> Record {
    let (socket, record) = (UdpSocket::bind("127.0.0.1:53").unwrap(), Record::default());
    let shared = record.clone();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, peer)) = socket.recv_from(&mut query) {
            let question = &query[12..length];
            shared.add(question);
            let address: Ipv4Addr = match &question[1..=question[0].into()] {
                b"inward" => Ipv4Addr::LOCALHOST,
                b"private" => PRIVATE.parse().unwrap(),
                _ => OUTSIDE.parse().unwrap(),
            };
            let is_ipv4 = question.ends_with(&[0, 1, 0, 1]);
            let mut answer =
                [&query[..2], &[0x81, 0x80, 0, 1, 0, is_ipv4.into(), 0, 0, 0, 0], question]
                    .concat();
            if is_ipv4 {
                answer.extend(
                    [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4].into_iter().chain(address.octets()),
                );
            }
            socket.send_to(&answer, peer).unwrap();
        }
    });
    record
}

/// Gives each connection a thread.
pub fn serve(
    listener: TcpListener,
    handle: impl Fn(TcpStream, &Record) + Send + Sync + 'static,
) -> Record {
    let (record, handle) = (Record::default(), Arc::new(handle));
    let shared = record.clone();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (record, handle) = (shared.clone(), handle.clone());
            thread::spawn(move || handle(stream, &record));
        }
    });
    record
}

pub fn serve_at(
    address: &str,
    handle: impl Fn(TcpStream, &Record) + Send + Sync + 'static,
) -> Record {
    serve(TcpListener::bind(address).unwrap(), handle)
}

pub fn repeat(mut stream: TcpStream, record: &Record) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = stream.read(&mut buffer) {
        record.add(&buffer[..count]);
        stream.write_all(&buffer[..count]).ok();
    }
}

/// Reads the head of a request and its body. Empty at the end of the connection.
pub fn read_request(input: &mut impl BufRead) -> String {
    let mut request = String::new();
    let mut read_until = |request: &mut String, end: &str| {
        while !request.ends_with(end) && input.read_line(request).is_ok_and(|count| count > 0) {}
    };
    read_until(&mut request, "\r\n\r\n");
    let head = request.to_lowercase();
    if head.contains("transfer-encoding: chunked") {
        read_until(&mut request, "\r\n0\r\n\r\n");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    input.take(length.unwrap_or(0)).read_to_string(&mut request).ok();
    request
}

/// Answers every request with `hello`, and keeps the connection whatever it is told.
pub fn answer_http(stream: TcpStream, record: &Record) {
    let mut input = BufReader::new(&stream);
    loop {
        let request = read_request(&mut input);
        if request.is_empty() {
            return;
        }
        record.add(request.as_bytes());
        (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello").ok();
    }
}
