//! Trees that hold other mounts.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::common::*;

#[test]
fn several_devices_below_one_mount() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disks = ["public/a", "public/b"].map(|name| Disk::tmpfs(ws.path(name), "size=1m"));
        ws.write("public/a/f", "on a\n");
        ws.write("public/b/f", "on b\n");
        let m = ws.mount("agent");
        let script = "cd public; cat a/f b/f; stat -c %d:%i . a b a/f b/f | sort -u | wc -l; stat -f -c %b a";
        let expected = ws.sh(&format!("cd work; {script}")).ok();
        assert!(expected.starts_with("on a\non b\n5\n"));
        assert_eq!(m.sh(script).ok(), expected);
        assert_eq!(ws.run(&[], script).ok(), expected);
        assert_errno(fs::hard_link(m.path("public/a/f"), m.path("public/b/g")), Errno::XDEV);
        m.sh("mv public/a/f public/b/g").ok();
        assert_eq!(ws.read("public/b/g"), "on a\n");
    });
}

#[test]
fn a_directory_bound_at_two_levels_carries_nothing_down() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        ws.sh("cd work; mkdir public/bound; mount --bind restricted public/bound").ok();
        let m = ws.mount("agent");
        m.raise(Level::Public);
        assert_eq!(m.taint(), Level::Public);
        assert_eq!(m.read("public/bound/file"), contents(Level::Restricted));
        assert_eq!(m.taint(), Level::Restricted);
        drop(m);
        ws.sh("umount --lazy work/public/bound").ok();
    });
}

#[test]
fn a_reused_inode_number_is_a_new_file() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for round in 0..100 {
        let (low, high) = (format!("public/{round}"), format!("restricted/{round}"));
        ws.write(&high, "secret");
        assert_eq!(m.read(&high), "secret");
        fs::remove_file(ws.real(&high)).unwrap();
        ws.write(&low, "public");
        assert_eq!(m.read(&low), "public");
        assert_refused(fs::write(m.path(&low), "secret"));
    }
    let numbers: BTreeSet<_> =
        (0..100).map(|n| fs::metadata(m.path(format!("public/{n}"))).unwrap().ino()).collect();
    assert_eq!(numbers.len(), 100);
}

#[test]
fn a_mount_inside_its_source_ends() {
    let ws = Workspace::new();
    let mounts = [("one", "public/view"), ("other", "internal/view")].map(|(session, name)| {
        let point = ws.path(name);
        fs::create_dir(&point).unwrap();
        ws.ok(&["mount", "work", "--session", session, "--at", point.to_str().unwrap()]);
        Mount { ws: &ws, session: session.into(), point }
    });
    let files = "./confidential/file\n./internal/file\n./public/file\n./restricted/file\n";
    assert_eq!(mounts[0].sh("find . -type f | sort").ok(), files);
    assert_eq!(ws.run(&[], "find . -type f | sort").ok(), files);
    assert_eq!(mounts[1].taint(), Level::Public);
}
