//! An append lands at the real end of the file, whatever else writes to it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::thread;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::common::*;

fn appender(path: impl AsRef<std::path::Path>) -> File {
    File::options().read(true).append(true).create(true).open(path).unwrap()
}

/// As on overlayfs before Linux 6.7, only `O_APPEND` reaches the filesystem that holds the bytes.
#[test]
fn on_a_stacked_filesystem_beside_an_appender_outside() {
    let ws = Workspace::new();
    let lower = ws.root().join("lower");
    let _disk = Disk::silent(&ws, &lower, &ws.path("public/stacked"));
    let m = ws.mount("agent");
    let (mut inside, mut outside) =
        (appender(m.path("public/stacked/log")), appender(lower.join("log")));
    let written_outside = thread::scope(|scope| {
        // The stacked filesystem may split a longer write at the end of a page.
        let writer = scope.spawn(move || (0..200).for_each(|_| inside.write_all(b"i").unwrap()));
        let mut count = 0;
        while !writer.is_finished() {
            outside.write_all(b"o").unwrap();
            count += 1;
        }
        count
    });
    let log = fs::read_to_string(lower.join("log")).unwrap();
    assert_eq!((log.matches('i').count(), log.matches('o').count()), (200, written_outside));
}

#[test]
fn through_a_descriptor_that_is_also_mapped_or_changes_its_flags() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    fs::write(ws.real("public/log"), "....").unwrap();
    let mut file = appender(m.path("public/log"));
    file.write_all(b"a").unwrap();
    let mut mapping = Mapping::new(&file, 4).unwrap();
    mapping.store(0, b"m").and_then(|()| mapping.sync()).unwrap();
    file.write_all(b"b").unwrap();
    fcntl_setfl(&file, OFlags::empty()).unwrap();
    file.write_all_at(b"p", 1).unwrap();
    fcntl_setfl(&file, OFlags::APPEND).unwrap();
    file.write_all(b"c").unwrap();
    assert_eq!(ws.read("public/log"), "mp..abc");
}
