//! Which parts of `src` may use which. docs/architecture.md gives the reasons.

mod source;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use source::{Crate, ModulePath, Reference};

/// Every group and its modules. Each may import only from those before it.
const LAYERS: &[(&str, &[&str])] = &[
    ("os", &["text", "sys", "process", "ipc", "mounts", "real", "fsnotify"]),
    (
        "decide",
        &[
            "level",
            "label",
            "label_fields",
            "paths",
            "secret",
            "policy",
            "monitor",
            "apply",
            "cure",
        ],
    ),
    (
        "load",
        &[
            "wildcard",
            "agents",
            "package_settings",
            "config",
            "git",
            "history",
            "registries",
            "placeholder",
        ],
    ),
    (
        "enforce",
        &["audit", "activity", "state", "changes", "session", "gate", "vfs", "fuse", "sandbox"],
    ),
    ("serve", &["classify", "project", "control", "daemon"]),
    ("tools", &["words", "review", "allow", "report", "starter", "doctor", "cli"]),
];

/// What does I/O, or reads the clock or the environment: paths by their start, and calls.
const IO_PATHS: &str = "std::fs std::io::std std::env std::process std::thread std::net::Tcp \
    std::net::Udp std::net::ToSocketAddrs std::os::fd std::os::unix::fs std::os::unix::net \
    std::time::Instant std::time::SystemTime jiff::Timestamp::now libc:: nix:: rustix:: log:: ureq::";
const IO_CALLS: &str = "exists() try_exists() metadata() symlink_metadata() canonicalize() \
    read_dir() read_link() print! println! eprint! eprintln! dbg!";

/// The position of a file's group, and of its module in the group.
fn layer(module: &[String]) -> Option<(usize, usize)> {
    let group = LAYERS.iter().position(|(name, _)| module.first().is_some_and(|it| it == name))?;
    let modules = LAYERS[group].1;
    Some((group, module.get(1).map_or(Some(0), |it| modules.iter().position(|name| name == it))?))
}

fn is_in(module: &[String], ancestor: &str) -> bool {
    format!("{}/", module.join("/")).starts_with(&format!("{ancestor}/"))
}

fn violations(src: &Path) -> BTreeSet<String> {
    let source = Crate::read(src);
    let (mut found, mut imports) = (BTreeSet::new(), BTreeMap::new());
    for (module, file) in source.0.iter().filter(|(module, _)| !module.is_empty()) {
        let mut report = |problem: &str| found.insert(format!("{} {problem}", module.join("/")));
        let is_pure = is_in(module, "decide");
        if layer(module).is_none() {
            report("has no place in LAYERS");
            continue;
        }
        if file.has_unsafe && !is_in(module, "os/sys") {
            report("uses unsafe");
        }
        let is_module = |path: &[String]| {
            matches!(&*path[0], "crate" | "super" | "self")
                && path.last().unwrap().starts_with(char::is_lowercase)
        };
        if file.uses.iter().any(|(name, path)| name == "*" && is_module(path)) {
            report("has a glob import, which hides what it uses");
        }
        for call in &file.calls {
            if is_pure && IO_CALLS.split(' ').any(|io| io == call) {
                report(&format!("does I/O: {call}"));
            }
        }
        let imported: &mut BTreeSet<_> = imports.entry(module.clone()).or_default();
        for reference in source.references(module) {
            match reference {
                Reference::External(path) => {
                    if is_pure && IO_PATHS.split(' ').any(|io| path.starts_with(io)) {
                        report(&format!("does I/O: {path}"));
                    }
                    if path.split("::").next() == Some("fuser") && !is_in(module, "enforce/fuse") {
                        report("uses fuser");
                    }
                }
                // A file may use what it or one of its ancestors defines.
                Reference::Internal(other) if module.starts_with(&other) => {}
                Reference::Internal(other) => {
                    if layer(&other) > layer(module) && !other.starts_with(module) {
                        report(&format!("imports upwards, from {}", other.join("/")));
                    }
                    if is_pure && is_in(&other, "os") && !is_in(&other, "os/text") {
                        report(&format!("does I/O: {}", other.join("/")));
                    }
                    imported.insert(other);
                }
            }
        }
    }
    found.extend(imports.keys().filter_map(|module| shortest_cycle(&imports, module)));
    found
}

/// The shortest cycle in which `start` is the first file by name, so that none is reported twice.
fn shortest_cycle(
    imports: &BTreeMap<ModulePath, BTreeSet<ModulePath>>,
    start: &ModulePath,
) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([(start, start.join("/"))]);
    while let Some((module, route)) = routes.pop_front() {
        for next in imports.get(module).into_iter().flatten() {
            let route = format!("{route} -> {}", next.join("/"));
            if next == start {
                return Some(format!("cycle: {route}"));
            }
            if next > start && seen.insert(next) {
                routes.push_back((next, route));
            }
        }
    }
    None
}

#[test]
fn the_source_keeps_to_its_layers() {
    let found = violations(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(found.is_empty(), "\n{}", Vec::from_iter(found).join("\n"));
}

#[test]
fn each_kind_of_violation_is_found() {
    const SOUND: [(&str, &str); 12] = [
        ("lib", "mod os; mod decide; mod enforce;"),
        ("os/mod", "mod sys; mod real;"),
        ("os/sys", "unsafe fn raw() {}"),
        ("os/real", "use super::sys::raw;"),
        ("decide/mod", "mod level;"),
        ("decide/level", "use std::{net, path}; #[cfg(test)] mod tests { use std::fs; }"),
        ("enforce/mod", "mod gate; mod fuse;"),
        ("enforce/fuse", "use fuser::Request; use super::gate::A;"),
        ("enforce/gate/mod", "mod a; mod b; mod c; pub use a::A; struct Shared;"),
        ("enforce/gate/a", "use super::{Shared, b}; struct A;"),
        ("enforce/gate/b", "fn f() { super::c::g() }"),
        ("enforce/gate/c", "use super::Shared; // unsafe"),
    ];
    let with_added = |changed: &str, added: &str| {
        let src = tempfile::tempdir().unwrap();
        for (name, text) in SOUND.into_iter().chain([("os/new", "")]) {
            let path = src.path().join(name).with_extension("rs");
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n{}", if name == changed { added } else { "" }))
                .unwrap();
        }
        Vec::from_iter(violations(src.path())).join("\n")
    };
    assert_eq!(with_added("lib", ""), "");
    for (file, added, expected) in [
        ("os/real", "use crate::decide::level::Level;", "os/real imports upwards"),
        ("os/sys", "fn f() { format!(\"{}\", super::real::X); }", "os/sys imports upwards"),
        ("os/mod", "mod new;", "os/new has no place"),
        ("os/real", "fn f() { unsafe { raw() } }", "os/real uses unsafe"),
        ("os/real", "use super::sys::*;", "glob"),
        ("decide/level", "fn f() { net::TcpStream::connect(a); }", "I/O: std::net::TcpStream"),
        ("decide/level", "use std::fs as files;", "I/O: std::fs"),
        ("decide/level", "fn f() { path.exists(); }", "I/O: exists()"),
        ("decide/level", "use crate::os::real;", "I/O: os/real"),
        ("enforce/gate/c", "fn f(_: fuser::Errno) {}", "enforce/gate/c uses fuser"),
        (
            "enforce/gate/c",
            "use super::A;",
            "a -> enforce/gate/b -> enforce/gate/c -> enforce/gate/a",
        ),
    ] {
        crate::assert_has(&with_added(file, added), expected);
    }
}
