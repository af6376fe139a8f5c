//! Descriptors of files that have lost the name they were opened by.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{self as sys, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::common::*;

fn through_proc(fd: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

/// Opens `public/a`, which then lives on only as `dir/b` and is filled there with its times put back.
fn left_behind(ws: &Workspace, m: &Mount, dir: &str) -> File {
    ws.write("public/a", "......");
    let file = File::options().read(true).write(true).open(m.path("public/a")).unwrap();
    ws.sh(&format!("cd work; touch -r public/a t; ln public/a {dir}/b; rm public/a; printf secret > {dir}/b; touch -r t {dir}/b")).ok();
    file
}

const DESTINATIONS: [(&str, Level); 2] =
    [("restricted", Level::Restricted), ("public", Level::Public)];

#[test]
fn reading_counts_the_names_that_are_left() {
    for (dir, taint) in DESTINATIONS {
        for reopen in [false, true] {
            let ws = Workspace::new();
            let m = ws.mount("agent");
            let held = left_behind(&ws, &m, dir);
            let file = if reopen { File::open(through_proc(&held)).unwrap() } else { held };
            let mut bytes = [0; 6];
            file.read_exact_at(&mut bytes, 0).unwrap();
            assert_eq!((&bytes, m.taint()), (b"secret", taint));
        }
    }
}

#[test]
fn a_new_link_counts_the_names_that_are_left() {
    for (dir, level) in DESTINATIONS {
        let ws = Workspace::new();
        let m = ws.mount("agent");
        let held = left_behind(&ws, &m, dir);
        let linked =
            sys::linkat(CWD, through_proc(&held), CWD, m.path("public/c"), AtFlags::SYMLINK_FOLLOW);
        assert_eq!(linked.err(), (level > Level::Public).then_some(Errno::XDEV));
        assert_eq!(ws.exists("public/c"), level == Level::Public);
    }
}

#[test]
fn moving_its_directory_afterwards_does_not_lower_a_removed_file() {
    let ws = Workspace::with_policy("    \"$WORK/public/project/key\": RESTRICTED");
    ws.write("public/project/key", "secret");
    let m = ws.mount("agent");
    let held = sys::open(m.path("public/project/key"), OFlags::PATH, Mode::empty()).unwrap();
    m.sh("rm public/project/key; mv public/project public/other").ok();
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(fs::read(through_proc(&held)).unwrap(), b"secret");
    assert_eq!(m.taint(), Level::Restricted);
}
