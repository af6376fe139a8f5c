//! Large trees, many sessions and floods. `scripts/soak.sh` sets the full sizes.

#[path = "../common/mod.rs"]
mod common;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use common::*;
use rustix::mount::{MountFlags, mount_remount};

/// The server's own memory in KiB, without the pages of its executable.
fn memory(ws: &Workspace, session: &str) -> usize {
    let status =
        fs::read_to_string(format!("/proc/{}/status", ws.server(session).unwrap())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Every tenth file holds its own name. The others are empty, which spares the disk.
fn text_of(name: &str) -> &str {
    if name.ends_with('0') { name } else { "" }
}

/// Numbered files, `width` to a directory.
fn plant(top: &Path, files: usize, width: usize) {
    for number in 0..files {
        let dir = top.join((number / width).to_string());
        if number % width == 0 {
            fs::create_dir_all(&dir).unwrap();
        }
        let name = number.to_string();
        fs::write(dir.join(&name), text_of(&name)).unwrap();
    }
}

/// Lists, stats and reads what [`plant`] made, and counts the files.
fn visit(top: &Path) -> usize {
    let entries = |dir: &Path| fs::read_dir(dir).unwrap().map(Result::unwrap);
    let check = |entry: &fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        assert_eq!(entry.metadata().unwrap().len(), text_of(&name).len() as u64);
        assert_eq!(fs::read_to_string(entry.path()).unwrap(), text_of(&name));
    };
    entries(top).map(|dir| entries(&dir.path()).inspect(check).count()).sum()
}

/// The record is filled directly, since opening this many files through a debug build takes minutes.
#[test]
fn the_activity_record_stays_bounded_and_its_report_says_so() {
    use taintfs::enforce::activity::{How, Kind, Touch};

    let (ws, files) = (Workspace::new(), size("RECORDED_FILES", 400_000));
    let store = taintfs::enforce::state::Store::open(&ws.state()).unwrap();
    let dir = store.find_or_create(&"default".parse().unwrap()).unwrap();
    drop(dir.log().unwrap());
    let recorder = dir.recorder().unwrap();
    let read = |level: Level, path: &str| {
        let (path, label, how) = (Path::new(path), Some(level.into()), How::empty());
        recorder.file(level.into(), Touch { kind: Kind::Read, path, label, how, is_repeat: false });
    };
    read(Level::Public, "/blog/post");
    read(Level::Confidential, "/app/src/main");
    for n in 0..files {
        read(Level::Confidential, &format!("/app/node_modules/m{}/a-module-file-{n}.js", n / 10));
    }
    drop(recorder);

    let sizes = names(dir.path()).into_iter().map(|name| dir.path().join(name).metadata());
    assert!(sizes.map(|it| it.unwrap().len()).sum::<u64>() < 30 << 20);
    let report = ws.ok(&["report"]);
    for part in ["Verified", "/blog/post", "/app/src/main", "/app/node_modules/", "size limit"] {
        assert!(report.contains(part), "{part} is not in:\n{report}");
    }
    assert!(report.lines().count() < 30, "{report}");
}

/// `taintfs`, with a hard limit of 1,024 descriptors that its server inherits.
const LIMITED: &str = "prlimit --nofile=1024 taintfs";

#[test]
fn many_files_under_a_small_descriptor_limit_and_the_memory_comes_back() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let files = size("FILES", 50_000);
        // More directories than descriptors, too.
        plant(&ws.real("confidential/tree"), files, 25);
        ws.sh(&format!("{LIMITED} mount work --session agent")).ok();
        let m = Mount { ws: &ws, session: "agent".into(), point: ws.work() };
        m.raise(Level::Confidential);
        let (base, start) = (memory(&ws, "agent"), Instant::now());
        assert_eq!(visit(&m.path("confidential/tree")), files);
        let (elapsed, full) = (start.elapsed(), memory(&ws, "agent"));
        assert_eq!(m.read("confidential/tree/0/0"), "0");
        // A remount makes the kernel forget this one filesystem's unused inodes.
        mount_remount(ws.work(), MountFlags::RDONLY, "").unwrap();
        let returned = within(Duration::from_secs(30), || {
            memory(&ws, "agent") < base + (full - base) / 3 + 2048
        });
        let after = memory(&ws, "agent");
        println!(
            "figure: {files} files read in {elapsed:.1?}; memory {base} KiB, then {full}, and {after} once forgotten"
        );
        assert!(returned);
    });
}

#[test]
fn a_run_under_a_small_descriptor_limit() {
    let ws = Workspace::new();
    plant(&ws.real("confidential/tree"), 6000, 3);
    let script = "find confidential/tree -type f -exec wc -c {} + | grep -c /tree/";
    assert_eq!(ws.sh(&format!("cd work; {LIMITED} run -- sh -c '{script}'")).ok(), "6000\n");
}

#[test]
fn a_very_wide_directory() {
    let ws = Workspace::new();
    let entries = size("ENTRIES", 10_000);
    plant(&ws.real("confidential/wide"), entries, entries);
    let m = ws.mount("agent");
    let real = names(ws.real("confidential/wide/0"));
    let [cold, warm] = [(); 2].map(|()| {
        let start = Instant::now();
        assert!(names(m.path("confidential/wide/0")) == real);
        start.elapsed()
    });
    let start = Instant::now();
    fs::remove_dir_all(m.path("confidential/wide")).unwrap();
    assert!(!ws.exists("confidential/wide"));
    println!(
        "figure: {entries} entries listed in {cold:.2?}, again in {warm:.2?}, removed in {:.1?}",
        start.elapsed()
    );
}

#[test]
fn many_live_sessions_keep_their_own_taints() {
    let ws = Workspace::new();
    let mounts: Vec<_> = (0..size("SESSIONS", 12)).map(|n| ws.mount(&format!("s{n}"))).collect();
    let with_levels = || mounts.iter().zip(Level::ALL.into_iter().cycle());
    with_levels().for_each(|(m, level)| m.raise(level));
    for (m, level) in with_levels() {
        assert_eq!(m.taint(), level);
        for target in Level::ALL {
            let name = format!("{}/{}", dir(target), m.session);
            let allowed = fs::write(m.path(&name), "data").is_ok();
            assert_eq!([allowed, ws.exists(name)], [level <= target; 2]);
        }
    }
    ws.write("public/file", "changed");
    assert!(mounts.iter().all(|m| m.read("public/file") == "changed"));
    let total: usize = mounts.iter().map(|m| memory(&ws, &m.session)).sum();
    println!("figure: {} live sessions hold {total} KiB in all", mounts.len());
}

#[test]
fn a_flood_of_refusals_neither_fills_the_disk_nor_hides_what_matters() {
    let refusals = size("REFUSALS", 20_000);
    for (kind, distinct) in [("identical", 1), ("different", usize::MAX)] {
        let ws = Workspace::new();
        let m = ws.mount("agent");
        m.raise(Level::Confidential);
        let start = Instant::now();
        for attempt in 0..refusals {
            assert_refused(File::create(m.path(format!("public/flood-{}", attempt % distinct))));
        }
        let elapsed = start.elapsed();
        assert_refused(fs::remove_file(m.path("internal/file")));
        assert_eq!(names(ws.real("public")), ["file"]);

        let stored: usize = ws.sh("du -sk state | cut -f1").ok().trim().parse().unwrap();
        assert!(stored < 16 * 1024, "{stored} KiB");
        let log = ws.ok(&["log", "--session", "agent", "--json"]);
        assert!(
            log.lines().any(|line| line.contains("internal/file")),
            "the later refusal is not in the log"
        );
        let why = ws.ok(&["why", "--session", "agent"]);
        assert!(why.contains("internal/file") && why.contains("work/confidential"), "{why}");
        ws.ok(&["log", "--session", "agent", "--verify"]);
        println!("figure: {refusals} {kind} refusals in {elapsed:.1?} leave {stored} KiB of state");
    }
}
