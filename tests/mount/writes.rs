//! Every kind of write, with and without a taint.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt, chown, fchown, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{
    self as sys, AtFlags, CWD, FallocateFlags, FileType, Mode, OFlags, RenameFlags, XattrFlags,
};

use crate::common::*;

fn open(path: impl AsRef<Path>, flags: OFlags) -> io::Result<File> {
    Ok(sys::open(path.as_ref(), flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
}

fn some_owner() -> Option<u32> {
    Some(if is_root() { 1 } else { rustix::process::getuid().as_raw() })
}

fn link_unnamed(file: &File, name: &Path) -> io::Result<()> {
    Ok(sys::linkat(
        CWD,
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        CWD,
        name,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

const LONG_AGO: sys::Timestamps = sys::Timestamps {
    last_access: sys::Timespec { tv_sec: 1, tv_nsec: 0 },
    last_modification: sys::Timespec { tv_sec: 1, tv_nsec: 0 },
};

type ByPath = fn(&Path) -> io::Result<()>;

/// Each acts in a directory that [`furnish`] filled.
const BY_PATH: &[(&str, ByPath)] = &[
    ("overwrite", |d| open(d.join("f"), OFlags::WRONLY)?.write_all(b"new")),
    ("read-write", |d| open(d.join("f"), OFlags::RDWR)?.write_all(b"new")),
    ("append", |d| open(d.join("f"), OFlags::WRONLY | OFlags::APPEND)?.write_all(b"new")),
    ("open-truncating", |d| open(d.join("f"), OFlags::WRONLY | OFlags::TRUNC).map(drop)),
    ("read-only-truncating", |d| open(d.join("f"), OFlags::RDONLY | OFlags::TRUNC).map(drop)),
    ("truncate", |d| Ok(nix::unistd::truncate(&d.join("f"), 1)?)),
    ("create", |d| File::create_new(d.join("new")).map(drop)),
    ("read-only-creating", |d| open(d.join("new"), OFlags::RDONLY | OFlags::CREATE).map(drop)),
    ("unnamed-file", |d| link_unnamed(&open(d, OFlags::WRONLY | OFlags::TMPFILE)?, &d.join("new"))),
    ("mkdir", |d| fs::create_dir(d.join("new"))),
    ("mkfifo", |d| Ok(sys::mknodat(CWD, d.join("new"), FileType::Fifo, Mode::RUSR, 0)?)),
    ("mknod", |d| Ok(sys::mknodat(CWD, d.join("new"), FileType::RegularFile, Mode::RUSR, 0)?)),
    ("socket", |d| UnixListener::bind(d.join("new")).map(drop)),
    ("symlink", |d| symlink("anything", d.join("new"))),
    ("link", |d| fs::hard_link(d.join("f"), d.join("new"))),
    ("unlink", |d| fs::remove_file(d.join("f"))),
    ("unlink-symlink", |d| fs::remove_file(d.join("link"))),
    ("rmdir", |d| fs::remove_dir(d.join("dir"))),
    ("rename", |d| fs::rename(d.join("f"), d.join("new"))),
    ("rename-over", |d| fs::rename(d.join("f"), d.join("g"))),
    ("rename-directory", |d| fs::rename(d.join("dir"), d.join("new"))),
    ("rename-upwards", |d| fs::rename(d.join("f"), d.join("../../restricted/moved"))),
    ("exchange", |d| {
        Ok(sys::renameat_with(CWD, d.join("f"), CWD, d.join("g"), RenameFlags::EXCHANGE)?)
    }),
    ("chmod", |d| fs::set_permissions(d.join("f"), Permissions::from_mode(0o600))),
    ("chmod-directory", |d| fs::set_permissions(d, Permissions::from_mode(0o700))),
    ("chown", |d| chown(d.join("f"), some_owner(), None)),
    ("times", |d| Ok(sys::utimensat(CWD, d.join("f"), &LONG_AGO, AtFlags::empty())?)),
    ("times-of-symlink", |d| {
        Ok(sys::utimensat(CWD, d.join("link"), &LONG_AGO, AtFlags::SYMLINK_NOFOLLOW)?)
    }),
    ("set-attribute", |d| Ok(sys::setxattr(d.join("f"), "user.new", b"1", XattrFlags::empty())?)),
    ("set-attribute-of-directory", |d| {
        Ok(sys::setxattr(d, "user.new", b"1", XattrFlags::empty())?)
    }),
    ("remove-attribute", |d| Ok(sys::removexattr(d.join("f"), "user.old")?)),
];

type ByDescriptor = fn(&File, &Path) -> io::Result<()>;

/// Each gets `f`, open for reading and writing, and its directory.
const BY_DESCRIPTOR: &[(&str, ByDescriptor)] = &[
    ("write", |mut f, _| f.write_all(b"new")),
    ("write-past-end", |f, _| f.write_all_at(b"new", 10_000)),
    ("shrink", |f, _| f.set_len(1)),
    ("grow", |f, _| f.set_len(100)),
    ("allocate", |f, _| Ok(sys::fallocate(f, FallocateFlags::empty(), 0, 8192)?)),
    ("punch", |f, _| {
        Ok(sys::fallocate(f, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, 2)?)
    }),
    ("chmod", |f, _| f.set_permissions(Permissions::from_mode(0o600))),
    ("chown", |f, _| fchown(f, some_owner(), None)),
    ("times", |f, _| f.set_modified(UNIX_EPOCH)),
    ("set-attribute", |f, _| Ok(sys::fsetxattr(f, "user.new", b"1", XattrFlags::empty())?)),
    ("copy-range", |f, d| {
        Ok(sys::copy_file_range(File::open(d.join("g"))?, None, f, None, 3).map(drop)?)
    }),
    ("sendfile", |f, d| Ok(sys::sendfile(f, File::open(d.join("g"))?, None, 3).map(drop)?)),
    ("reopen", |f, _| fs::write(format!("/proc/self/fd/{}", f.as_raw_fd()), "new")),
    ("link", |f, d| link_unnamed(f, &d.join("new"))),
    ("map", |f, _| {
        let mut mapping = Mapping::new(f, 3)?;
        mapping.store(0, b"new")?;
        mapping.sync()
    }),
];

fn furnish<T>(ws: &Workspace, kinds: &[(&str, T)]) {
    for (kind, _) in kinds {
        let dir = ws.real("public").join(kind);
        ws.write(dir.join("f"), "first");
        ws.write(dir.join("g"), "other");
        fs::create_dir(dir.join("dir")).unwrap();
        symlink("f", dir.join("link")).unwrap();
        sys::setxattr(dir.join("f"), "user.old", b"1", XattrFlags::empty()).unwrap();
    }
    // Lets the clock tick, so that a change of nothing but the change time shows.
    thread::sleep(Duration::from_millis(20));
}

#[track_caller]
fn check(
    ws: &Workspace,
    kind: &str,
    tainted: impl FnOnce() -> io::Result<()>,
    clean: impl FnOnce() -> io::Result<()>,
) {
    let before = snapshot(ws.real(""));
    let result = tainted();
    assert_eq!(snapshot(ws.real("")), before, "{kind} changed the real directory");
    // The kernel reports any failure to write a mapping back as EIO.
    let expected = if kind == "map" { [Errno::ACCESS, Errno::IO] } else { [Errno::ACCESS; 2] };
    let errno = result.as_ref().err().and_then(Errno::from_io_error);
    assert!(
        errno.is_some_and(|errno| expected.contains(&errno)),
        "{kind} when tainted: {result:?}"
    );
    clean().unwrap_or_else(|error| panic!("{kind} with no taint: {error}"));
    assert_ne!(snapshot(ws.real("")), before, "{kind} did nothing");
}

#[test]
fn all_sixteen_pairs_of_taint_and_target() {
    let ws = Workspace::new();
    for taint in Level::ALL {
        for target in Level::ALL {
            let m = ws.mount(&format!("{}-{}", dir(taint), dir(target)));
            m.raise(taint);
            let new = format!("{}/from-{taint}", dir(target));
            let created = fs::write(m.path(&new), "made");
            assert_eq!(m.taint(), taint, "writing raised the taint");
            let edited = fs::write(m.path(file(target)), "edited");
            if taint <= target {
                created.and(edited).unwrap();
                assert_eq!([ws.read(new), ws.read(file(target))], ["made", "edited"]);
                ws.write(file(target), contents(target));
            } else {
                assert_refused(created);
                assert_refused(edited);
                assert!(!ws.exists(new));
                assert_eq!(ws.read(file(target)), contents(target));
            }
        }
    }
}

#[test]
fn each_write_by_path() {
    let ws = Workspace::new();
    furnish(&ws, BY_PATH);
    let (tainted, clean) = (ws.mount("tainted"), ws.mount("clean"));
    tainted.raise(Level::Internal);
    for (kind, write) in BY_PATH {
        check(
            &ws,
            kind,
            || write(&tainted.path("public").join(kind)),
            || write(&clean.path("public").join(kind)),
        );
    }
    assert_eq!(clean.taint(), Level::Public);
}

#[test]
fn each_write_through_a_descriptor_from_before_the_raise() {
    let ws = Workspace::new();
    furnish(&ws, BY_DESCRIPTOR);
    let (tainted, clean) = (ws.mount("tainted"), ws.mount("clean"));
    let open_in = |m: &Mount, kind| {
        let dir = m.path("public").join(kind);
        (open(dir.join("f"), OFlags::RDWR).unwrap(), dir)
    };
    let held: Vec<_> = BY_DESCRIPTOR
        .iter()
        .map(|(kind, _)| [open_in(&tainted, kind), open_in(&clean, kind)])
        .collect();
    tainted.raise(Level::Internal);
    for ((kind, write), [first, second]) in BY_DESCRIPTOR.iter().zip(held) {
        check(&ws, kind, move || write(&first.0, &first.1), move || write(&second.0, &second.1));
    }
}

#[test]
fn a_name_is_a_write_to_its_directory_and_to_itself() {
    let ws = Workspace::with_policy(
        "    \"**/*.key\": RESTRICTED\n    \"$WORK/restricted/notice\": PUBLIC",
    );
    let (tainted, clean) = (ws.mount("tainted"), ws.mount("clean"));
    tainted.raise(Level::Confidential);
    for name in ["public/high.key", "restricted/notice"] {
        assert_refused(File::create(tainted.path(name)));
        assert!(!ws.exists(name));
        clean.write(name, "made");
        eventually("the other session sees it", || tainted.path(name).exists());
        assert_refused(fs::remove_file(tainted.path(name)));
        assert_eq!(ws.read(name), "made");
    }
    tainted.write("public/high.key", "in place");
    assert_eq!(ws.read("public/high.key"), "in place");
}

#[test]
fn shell_redirection_and_cp() {
    let ws = Workspace::new();
    let m = ws.mount_over("agent");
    for copy in ["cat $0 > $1", "cat $0 | cat > $1", "cp $0 $1", "dd if=$0 of=$1", "install $0 $1"]
    {
        let copy = |from: &str, to: &str| m.sh(&copy.replace("$0", from).replace("$1", to));
        m.reset();
        copy("public/file", "public/copy").ok();
        assert_eq!(ws.read("public/copy"), contents(Level::Public));
        assert!(copy("confidential/file", "public/leak").fails().contains("Permission denied"));
        // The shell may have made the file before the read.
        assert_eq!(fs::read(ws.real("public/leak")).unwrap_or_default(), b"");
        copy("confidential/file", "restricted/copy").ok();
        assert_eq!(ws.read("restricted/copy"), contents(Level::Confidential));
    }
}

#[test]
fn a_higher_name_is_made_before_opening_it_for_reading_raises() {
    let ws = Workspace::with_policy("    \"**/.env\": RESTRICTED");
    let m = ws.mount("agent");
    m.sh("exec 3<> public/.env; echo TOKEN=1 >&3").ok();
    assert_eq!((ws.read("public/.env").as_str(), m.taint()), ("TOKEN=1\n", Level::Restricted));
}

#[test]
fn what_a_run_reads_as_public_takes_nothing_higher_through_a_mount() {
    let ws = Workspace::new();
    ws.sh("echo note > ~/notes").ok();
    let point = ws.mount_point();
    ws.ok(&["mount", ws.home().to_str().unwrap(), "--at", point.to_str().unwrap()]);
    assert_refused(std::fs::rename(point.join("notes"), point.join(".zlogin")));
    std::fs::rename(point.join("notes"), point.join(".notes")).unwrap();
    assert_eq!(
        names(ws.home())
            .iter()
            .filter(|name| name.ends_with("notes") || *name == ".zlogin")
            .collect::<Vec<_>>(),
        [".notes"]
    );
    ws.ok(&["unmount", point.to_str().unwrap()]);
}
