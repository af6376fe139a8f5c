//! Every kind of read raises the taint, whatever any cache holds.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use rustix::fs::{self as sys, XattrFlags};

use crate::common::*;

type Access = fn(&Path) -> io::Result<()>;

/// The `.hot` entries lie in a PUBLIC directory, so that finding them reads nothing.
const READS: &[(&str, Access)] = &[
    ("open", |m| File::open(m.join("public/file.hot")).map(drop)),
    ("open an empty file", |m| File::open(m.join("public/empty.hot")).map(drop)),
    ("open to read and write", |m| {
        File::options().read(true).write(true).open(m.join("public/file.hot")).map(drop)
    }),
    ("read", |m| fs::read(m.join("public/file.hot")).map(|bytes| assert_eq!(bytes, b"hot"))),
    ("map", |m| {
        let file = File::options().read(true).write(true).open(m.join("public/file.hot"))?;
        Mapping::new(&file, 3)?.load(0, 3).map(|bytes| assert_eq!(bytes, b"hot"))
    }),
    ("execute", |m| {
        Command::new(m.join("public/program.hot"))
            .args(["-c", ":"])
            .status()
            .map(|s| assert!(s.success()))
    }),
    ("list", |m| fs::read_dir(m.join("confidential"))?.try_for_each(|entry| entry.map(drop))),
    ("list an empty directory", |m| {
        fs::read_dir(m.join("public/dir.hot"))?.try_for_each(|entry| entry.map(drop))
    }),
    ("read a symlink", |m| fs::read_link(m.join("public/link.hot")).map(drop)),
    ("follow a symlink", |m| fs::metadata(m.join("public/link.hot")).map(drop)),
    ("read through a symlink", |m| fs::read(m.join("public/pointer")).map(drop)),
    ("get an attribute", |m| {
        Ok(sys::getxattr(m.join("public/file.hot"), "user.a", &mut [0; 8]).map(drop)?)
    }),
    ("measure an attribute", |m| {
        Ok(sys::getxattr(m.join("public/file.hot"), "user.a", &mut [0; 0]).map(drop)?)
    }),
    (
        "list attributes",
        |m| Ok(sys::listxattr(m.join("public/file.hot"), &mut [0; 256]).map(drop)?),
    ),
    ("find a name", |m| fs::metadata(m.join("confidential/file")).map(drop)),
    ("test for a name", |m| Ok(sys::access(m.join("confidential/file"), sys::Access::EXISTS)?)),
];

fn missing<T>(result: Result<T, impl Into<io::Error>>, errno: Errno) -> io::Result<()> {
    assert_errno(result.map(drop), errno);
    Ok(())
}

const NOT_READS: &[(&str, Access)] = &[
    ("stat a higher directory", |m| fs::metadata(m.join("restricted")).map(drop)),
    ("stat a higher file in a lower directory", |m| {
        fs::metadata(m.join("public/file.hot")).map(drop)
    }),
    ("find a name at the default level", |m| fs::metadata(m.join("internal/file")).map(drop)),
    ("miss a name", |m| missing(fs::metadata(m.join("restricted/absent")), Errno::NOENT)),
    ("pass through on the way to a rule", |m| {
        fs::read(m.join("restricted/shelf/open/file")).map(drop)
    }),
    ("list a directory that holds higher entries", |m| {
        fs::read_dir(m.join("public"))?.try_for_each(|e| e.map(drop))
    }),
    ("miss an attribute", |m| {
        missing(sys::getxattr(m.join("public/file.hot"), "user.b", &mut [0; 8]), Errno::NODATA)
    }),
    ("list no attributes", |m| {
        Ok(sys::listxattr(m.join("public/empty.hot"), &mut [0; 256]).map(drop)?)
    }),
    ("statfs", |m| Ok(sys::statfs(m.join("restricted")).map(drop)?)),
    ("overwrite a higher file", |m| fs::write(m.join("public/file.hot"), "new")),
    ("create a higher file", |m| fs::write(m.join("restricted/new"), "new")),
];

fn furnished() -> Workspace {
    let ws = Workspace::with_policy(
        "    \"**/*.hot\": CONFIDENTIAL\n    \"$WORK/restricted/shelf/open\": PUBLIC",
    );
    ws.write("public/file.hot", "hot");
    ws.write("public/empty.hot", "");
    ws.write("restricted/shelf/open/file", "open");
    ws.sh("cp /bin/sh work/public/program.hot; mkdir work/public/dir.hot").ok();
    symlink("file", ws.real("public/link.hot")).unwrap();
    symlink("file.hot", ws.real("public/pointer")).unwrap();
    sys::setxattr(ws.real("public/file.hot"), "user.a", b"hot", XattrFlags::empty()).unwrap();
    ws
}

#[track_caller]
fn assert_gives(m: &Mount, (kind, access): &(&str, Access), taint: Level) {
    access(&m.point).unwrap_or_else(|error| panic!("{kind}: {error}"));
    assert_eq!(m.taint(), taint, "after: {kind}");
}

#[test]
fn each_read_raises_and_again_after_a_reset() {
    let ws = furnished();
    let m = ws.mount("agent");
    for read in READS {
        for _ in ["cold", "with what the kernel cached"] {
            assert_eq!(m.taint(), Level::Public);
            assert_gives(&m, read, Level::Confidential);
            m.reset();
        }
    }
}

#[test]
fn each_read_raises_when_another_session_has_just_done_it() {
    let ws = furnished();
    let first = ws.mount("first");
    for (number, read) in READS.iter().enumerate() {
        let second = ws.mount(&format!("second-{number}"));
        assert_gives(&first, read, Level::Confidential);
        assert_eq!(second.taint(), Level::Public);
        assert_gives(&second, read, Level::Confidential);
    }
}

#[test]
fn each_read_raises_after_a_listing_has_filled_the_caches() {
    let ws = furnished();
    let m = ws.mount("agent");
    for read in READS {
        m.sh("stat -c %s public/*").ok();
        assert_eq!(m.taint(), Level::Public);
        assert_gives(&m, read, Level::Confidential);
        m.reset();
    }
}

#[test]
fn each_read_above_the_ceiling_is_refused_and_the_taint_stays() {
    let ws = furnished();
    let m = ws.mount_with("agent", &["--ceiling", "INTERNAL"]);
    for (kind, read) in READS {
        println!("{kind}");
        assert_refused(read(&m.point));
        assert_eq!(m.taint(), Level::Public, "after: {kind}");
    }
    assert_refused(fs::write(m.path("restricted/new"), "above the ceiling"));
    assert!(!ws.exists("restricted/new"));
    m.raise(Level::Internal);
    assert_eq!(m.taint(), Level::Internal);
}

#[test]
fn what_reads_nothing_raises_nothing() {
    let ws = furnished();
    let m = ws.mount("agent");
    NOT_READS.iter().for_each(|access| assert_gives(&m, access, Level::Public));
}

#[test]
fn a_file_written_blind_raises_when_read_back() {
    let ws = furnished();
    let m = ws.mount("agent");
    let writer = File::options().append(true).open(m.path("public/file.hot")).unwrap();
    io::Write::write_all(&mut &writer, b" and more").unwrap();
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(m.read("public/file.hot"), "hot and more");
    assert_eq!(m.taint(), Level::Confidential);
}

#[test]
fn a_lower_read_never_lowers_the_taint() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for level in Level::ALL.into_iter().rev() {
        m.raise(level);
        assert_eq!(m.taint(), Level::Restricted);
    }
}
