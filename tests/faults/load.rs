//! Readers beside a busy writer outside, and trees of unusual shape.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rustix::fs::{self as sys, AtFlags, Mode, OFlags};

use crate::common::*;

/// ext4 gives a deleted file's inode number to the next new one.
#[test]
fn a_file_that_is_replaced_again_and_again_always_opens() {
    let ws = Workspace::new();
    ws.write("public/dir/f", "whole");
    let (m, done) = (ws.mount("agent"), AtomicBool::new(false));
    let read = || {
        let (mut file, mut text) = (File::open(m.path("public/dir/f"))?, String::new());
        file.metadata()?;
        file.read_to_string(&mut text)?;
        nix::unistd::close(OwnedFd::from(file))?;
        Ok::<_, std::io::Error>(text)
    };
    let failures: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                fs::write(ws.real("public/dir/new"), "whole").unwrap();
                fs::rename(ws.real("public/dir/new"), ws.real("public/dir/f")).unwrap();
            }
        });
        let reader = || {
            let outcomes = (0..size("REPLACEMENTS", 1500)).map(|_| read());
            outcomes
                .filter(|outcome| !matches!(outcome.as_deref(), Ok("whole")))
                .collect::<Vec<_>>()
        };
        let failures = [(); 4].map(|()| scope.spawn(reader)).map(|reader| reader.join().unwrap());
        done.store(true, SeqCst);
        failures.into_iter().flatten().collect()
    });
    assert!(failures.is_empty(), "{failures:?}");
}

/// What the test above can meet only by chance: the kernel holds a deleted file's inode when it is
/// sent the file that has taken its number.
#[test]
fn a_reused_inode_number_does_not_spoil_the_inode_that_had_it() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for round in 0..50 {
        let (old, new) = (format!("public/old{round}"), format!("public/new{round}"));
        ws.write(&old, "old");
        let path = sys::open(m.path(&old), OFlags::PATH, Mode::empty()).unwrap();
        fs::remove_file(ws.real(&old)).unwrap();
        thread::sleep(std::time::Duration::from_millis(5));
        ws.write(&new, "new");
        assert_eq!(m.read(&new), "new");
        let stat = sys::statx(
            &path,
            "",
            AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
            sys::StatxFlags::SIZE,
        );
        assert_eq!(stat.map(|stat| stat.stx_size), Ok(3));
    }
}

#[test]
fn directories_deeper_than_the_kernel_can_name() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let name = "d".repeat(100);
    let descend = |top: std::path::PathBuf, make: bool| {
        (0..100).fold(OwnedFd::from(File::open(top).unwrap()), |dir, _| {
            if make {
                sys::mkdirat(&dir, &name, Mode::RWXU).unwrap();
            }
            sys::openat(&dir, &name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap()
        })
    };
    let deep = descend(m.path("public"), true);
    let create = |name| {
        sys::openat(&deep, name, OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::RWXU)
    };
    create("early").unwrap();
    m.raise(Level::Internal);
    assert_refused(create("late"));
    let real = descend(ws.real("public"), false);
    assert_eq!(
        ["early", "late"].map(|name| sys::statat(&real, name, AtFlags::empty()).is_ok()),
        [true, false]
    );
}

#[test]
fn a_long_search_for_a_hard_link_finds_it_and_hinders_no_other() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.path("internal/disk"), "nr_inodes=0");
        for (dir, files) in [("big", 210_000), ("small", 600)] {
            ws.write(format!("internal/disk/{dir}/linked"), "old");
            let dir = File::open(ws.real(format!("internal/disk/{dir}"))).unwrap();
            for file in 0..files {
                sys::mknodat(&dir, file.to_string(), sys::FileType::RegularFile, Mode::RUSR, 0)
                    .unwrap();
            }
        }
        ws.sh("cd work/internal/disk; mkdir far; ln big/linked far/big; ln small/linked far/small")
            .ok();
        let m = ws.mount("agent");
        m.raise(Level::Internal);
        for name in ["big", "small"] {
            m.write(format!("internal/disk/{name}/linked"), "new");
            assert_eq!(ws.read(format!("internal/disk/far/{name}")), "new");
        }
    });
}
