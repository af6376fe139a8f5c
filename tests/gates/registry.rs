//! Stand-ins for the public registries, a mirror of them all and a private one, in a test's own world.
//!
//! Each has the package `greeting`. npm's depends on `@words/hello`, and exports `hello`.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use taintfs::decide::policy::registries::PUBLIC;

use crate::common::{Run, Workspace};
use crate::tls::{Authority, response};
use crate::world::{Record, cover};

pub const MIRROR: &str = "mirror.test";
/// It answers only requests that bring [`KEY`].
pub const PRIVATE: &str = "private.test";
pub const KEY: &str = "0wners-Registry-Key";
/// Other servers of a test can have port 443 of other addresses.
const ADDRESS: &str = "127.0.0.2";

/// The lines of `taintfs.hosts` that list every host at `level`. The private one's key is `$REGISTRY_KEY`.
pub fn entries(level: &str) -> String {
    let paths = ["npm", "pypi", "cargo", "go", "maven"].map(|kind| format!("/repo/{kind}: {kind}"));
    let mirror = format!("level: {level}, kind: npm, paths: {{{}}}", paths.join(", "));
    String::from_iter(public_hosts().map(|host| format!("    {host}: {level}\n")))
        + &format!("    {MIRROR}: {{{mirror}}}\n")
        + &format!("    {PRIVATE}: {{{mirror}, key: \"env:REGISTRY_KEY\"}}\n")
}

fn public_hosts() -> impl Iterator<Item = &'static str> {
    PUBLIC.iter().flat_map(|(_, hosts)| *hosts).copied()
}

/// Call it in a world. Returns every request that any of the hosts gets.
pub fn serve(ws: &Workspace, authority: &Authority) -> Record {
    let hosts = Vec::from_iter(public_hosts().chain([MIRROR, PRIVATE]));
    let known = fs::read_to_string("/etc/hosts").unwrap_or_default();
    cover("/etc/hosts", &format!("{known}\n{ADDRESS} {}\n", hosts.join(" ")));
    // The machine's own settings may name a mirror or an authority.
    let path = std::env::var_os("PATH").unwrap();
    let installed = std::env::split_paths(&path).map(|dir| dir.with_file_name("etc/npmrc"));
    for file in installed.chain(["/etc/npmrc", "/usr/etc/npmrc"].map(Into::into)) {
        if fs::metadata(&file).is_ok_and(|it| it.len() > 0) {
            cover(file.to_str().unwrap(), "");
        }
    }
    let dir = ws.root().join("registries");
    ws.command("/usr/bin/python3")
        .args(["-c", include_str!("registry.py")])
        .arg(&dir)
        .outcome()
        .ok();
    let listener = TcpListener::bind((ADDRESS, 443)).unwrap();
    authority.answer(listener, &hosts, move |request| answer(&dir, request))
}

fn answer(dir: &Path, request: &str) -> Vec<u8> {
    let header = |wanted: &str| {
        let mut headers = request.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map_or("", |(_, value)| value)
    };
    let host = header("host").trim_end_matches(":443");
    let url = request.split(' ').nth(1).unwrap();
    let login = match url.split('/').nth(2) {
        Some("cargo") => KEY.to_owned(),
        Some("pypi") => format!("Basic {}", STANDARD.encode(format!("__token__:{KEY}"))),
        _ => format!("Bearer {KEY}"),
    };
    if host == PRIVATE && header("authorization") != login {
        return response("401 Unauthorized", "");
    }
    let path = dir
        .join(format!("{host}{}", percent_encoding::percent_decode_str(url).decode_utf8_lossy()));
    let forms = [
        (path.join("index.json"), "application/json"),
        (path.join("index.html"), "text/html"),
        (path, "application/octet-stream"),
    ];
    let Some((body, form)) =
        forms.iter().find_map(|(file, form)| Some((fs::read(file).ok()?, form)))
    else {
        return response("404 Not Found", "");
    };
    let mut whole =
        response(&format!("200 OK\r\nAccept-Ranges: bytes\r\nContent-Type: {form}"), &body);
    whole.truncate(whole.len() - if request.starts_with("HEAD ") { body.len() } else { 0 });
    whole
}
