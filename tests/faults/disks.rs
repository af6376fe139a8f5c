//! Disks that are full, read-only or damaged.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use rustix::mount::{MountFlags, mount_remount};

use crate::common::*;

fn fill(path: &Path) {
    let mut file = File::create(path).unwrap();
    while file.write_all(&[0; 4096]).is_ok() {}
}

#[track_caller]
fn assert_reads_nothing_higher(m: &Mount) {
    assert!(fs::read(m.path("confidential/file")).is_err());
    assert!(
        fs::read_dir(m.path("confidential"))
            .and_then(|mut entries| entries.next().unwrap())
            .is_err()
    );
    m.raise(Level::Internal);
}

#[track_caller]
fn assert_records_again(m: &Mount) {
    m.raise(Level::Confidential);
    m.ws.kill_server("agent");
    assert_eq!(m.taint(), Level::Confidential);
    m.ws.ok(&["log", "--session", "agent", "--verify"]);
}

#[test]
fn a_full_state_disk_refuses_the_read_that_it_cannot_record() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.state(), "size=256k,mode=700");
        let m = ws.mount("agent");
        m.raise(Level::Internal);
        fill(&ws.state().join("filler"));
        assert_reads_nothing_higher(&m);
        // Refusals hold even when they cannot be recorded, and a reset that cannot be stored does not happen.
        for attempt in 0..50 {
            assert_refused(fs::write(m.path(format!("public/{attempt}")), "secret"));
        }
        ws.fails(&["reset", "--session", "agent"]);
        assert_refused(fs::write(m.path("public/leak"), "secret"));
        assert_eq!(names(ws.real("public")), ["file"]);
        fs::remove_file(ws.state().join("filler")).unwrap();
        assert_records_again(&m);
    });
}

#[test]
fn the_activity_record_leaves_room_for_a_raise_and_catches_up_later() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.state(), "size=512k,mode=700");
        let long = format!("public/{}", "n".repeat(250));
        ws.write(&long, "");
        let m = ws.mount("agent");
        (0..3000).for_each(|_| assert_eq!(m.read(&long), ""));
        m.raise(Level::Confidential);

        mount_remount(ws.state(), MountFlags::empty(), "size=16m").unwrap();
        m.raise(Level::Internal);
        eventually("the record has caught up", || {
            let report = ws.taintfs(&["report", "--session", "agent", "--json"]).outcome().stdout;
            ["confidential/file", "\"count\":3000", "\"intact\":true"]
                .iter()
                .all(|part| report.contains(part))
        });
    });
}

#[test]
fn activity_that_a_full_disk_lost_is_reported_for_good() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.state(), "size=512k,mode=700");
        let report = || ws.taintfs(&["report", "--session", "agent"]).outcome();
        let assert_incomplete = || {
            let Outcome { code, stdout, .. } = report();
            assert!(code == Some(1) && stdout.contains("disk was full"), "{stdout}");
            assert!(!stdout.contains("Verified"), "{stdout}");
        };
        let m = ws.mount("agent");
        m.raise(Level::Internal);
        report().ok();
        fill(&ws.state().join("filler"));
        (0..500).for_each(|_| drop(m.read("public/file")));
        ws.kill_server("agent");
        drop(m);
        fs::remove_file(ws.state().join("filler")).unwrap();
        assert_incomplete();

        let m = ws.mount("agent");
        m.raise(Level::Confidential);
        eventually("all is sealed", || !report().stdout.contains("does not yet cover"));
        assert_incomplete();
    });
}

#[test]
fn a_state_directory_that_stops_taking_changes_refuses_the_read() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    m.raise(Level::Internal);
    // A disk cannot be remounted read-only under a running server, which has its log open.
    let [freeze, thaw] =
        if is_root() { ["chattr +i", "chattr -i"] } else { ["chmod u-w", "chmod u+w"] };
    ws.sh(&format!("{freeze} state/sessions/agent")).ok();
    let checked = std::panic::catch_unwind(|| assert_reads_nothing_higher(&m));
    ws.sh(&format!("{thaw} state/sessions/agent")).ok();
    checked.unwrap();
    assert_records_again(&m);
}

#[test]
fn a_read_only_state_disk_serves_nothing() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.state(), "mode=700");
        let m = ws.mount("agent");
        ws.kill_server("agent");
        drop(m);
        mount_remount(ws.state(), MountFlags::RDONLY, "").unwrap();
        for session in ["agent", "new"] {
            let message = ws.fails(&["mount", "work", "--session", session]);
            assert!(message.contains("Read-only"), "{message}");
            let run = ws.run(&["--session", session], "cat confidential/file");
            assert_eq!((run.code, run.stdout.as_str()), (Some(125), ""));
        }
        mount_remount(ws.state(), MountFlags::empty(), "").unwrap();
        assert_records_again(&ws.mount("agent"));
    });
}

#[test]
fn damaged_state_never_counts_as_public() {
    let ws = Workspace::new();
    for damage in [
        ": > $f",
        "truncate -s 20 $f",
        "head -c 200 /dev/zero > $f",
        "sed -i s/CONFIDENTIAL/CONFIDENTIAM/g $f",
        r#"echo '{"version": 99, "taint": "PUBLIC", "cause": null}' > $f"#,
        "rm $f",
    ] {
        let m = ws.mount("agent");
        m.raise(Level::Confidential);
        ws.kill_server("agent");
        drop(m);
        ws.sh(&format!("f=state/sessions/agent/taint.json; test -s $f; {damage}")).ok();
        let message = ws.fails(&["mount", "work", "--session", "agent"]);
        assert!(message.contains("taintfs reset"), "{damage}: {message}");
        assert!(
            !ws.taintfs(&["status", "--session", "agent"]).outcome().stdout.contains("PUBLIC"),
            "{damage}"
        );
        assert_eq!(
            ws.run(&["--session", "agent"], "touch public/leak").code,
            Some(125),
            "{damage}"
        );
        assert!(!ws.exists("public/leak"));
        ws.reset("agent");
        ws.mount("agent").write("public/file", damage);
        assert_eq!(ws.read("public/file"), damage);
    }
}

#[test]
fn a_full_data_disk_is_reported_and_keeps_what_was_acknowledged() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.path("public/small"), "size=256k,nr_inodes=8");
        let m = ws.mount("agent");
        let open = |name| {
            File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .open(m.path("public/small").join(name))
        };
        let (mut file, sparse) = (open("f").unwrap(), open("sparse").unwrap());
        let mut acknowledged = 0;
        let error = loop {
            match file.write(&[b'x'; 10_000]) {
                Ok(length) => acknowledged += length,
                error => break error,
            }
        };
        assert_errno(error, Errno::NOSPC);
        assert_eq!(
            [ws.read("public/small/f"), m.read("public/small/f")],
            [(); 2].map(|()| "x".repeat(acknowledged))
        );
        sparse.set_len(4096).unwrap();
        let mut mapping = Mapping::new(&sparse, 4096).unwrap();
        assert!(mapping.store(0, b"lost").and_then(|()| mapping.sync()).is_err());
        assert!(m.sh("cd public/small; mkdir $(seq 10)").fails().contains("No space left"));
        drop(file);
        fs::remove_file(m.path("public/small/f")).unwrap();
        eventually("the space comes back", || {
            fs::write(m.path("public/small/g"), [0; 100_000]).is_ok()
        });
    });
}

#[test]
fn a_removed_source_gives_errors_and_can_be_mounted_again() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    m.raise(Level::Confidential);
    fs::remove_dir_all(ws.work()).unwrap();
    assert!(fs::read(m.path("confidential/file")).is_err());
    assert!(fs::write(m.path("confidential/new"), "nowhere").is_err());
    ws.sh("mkdir -p work/public work/confidential").ok();
    assert!(fs::write(m.path("public/leak"), "secret").is_err());
    drop(m);
    let m = ws.mount("agent");
    assert_refused(fs::write(m.path("public/leak"), "secret"));
    m.write("confidential/new", "kept");
    assert_eq!(ws.sh("find work -type f").ok(), "work/confidential/new\n");
}

#[test]
fn a_source_that_the_owner_moves_is_judged_where_it_is_now() {
    let ws = Workspace::new();
    ws.write("confidential/project/f", "first");
    let point = ws.mount_point();
    ws.ok(&[
        "mount",
        "work/confidential/project",
        "--session",
        "agent",
        "--at",
        point.to_str().unwrap(),
    ]);
    let m = Mount { ws: &ws, session: "agent".into(), point };
    assert_eq!(m.read("f"), "first");
    m.write("f", "second");
    fs::rename(ws.real("confidential/project"), ws.real("public/project")).unwrap();
    assert!(fs::write(m.path("f"), "secret").is_err());
    assert_eq!(ws.read("public/project/f"), "second");
}
