//! Moving or aliasing data without reading it.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;

use rustix::fs::{self as sys, AtFlags, CWD, Mode, OFlags, RenameFlags};

use crate::common::*;

/// Entries that are higher than their directory, so that a PUBLIC session can name them and stay PUBLIC.
fn furnished() -> Workspace {
    let ws = Workspace::with_policy(
        "    \"**/*.key\": RESTRICTED\n    \"$WORK/public/project/deep/vault\": RESTRICTED",
    );
    ws.write("public/id.key", "secret");
    ws.write("public/ring.key/inner", "secret");
    ws.write("public/project/deep/vault/inner", "secret");
    ws.write("public/plain/inner", "plain");
    ws.write("internal/dir/inner", "internal");
    ws
}

fn rename(m: &Mount, from: &str, to: &str) -> io::Result<()> {
    fs::rename(m.path(from), m.path(to))
}

fn exchange(m: &Mount, one: &str, other: &str) -> io::Result<()> {
    Ok(sys::renameat_with(CWD, m.path(one), CWD, m.path(other), RenameFlags::EXCHANGE)?)
}

#[test]
fn nothing_is_renamed_to_a_lower_level() {
    let ws = furnished();
    let m = ws.mount("agent");
    let before = snapshot(ws.real(""));
    for (from, to) in [
        ("internal/file", "public/moved"),
        ("internal/file", "public/file"),
        ("internal/dir", "public/dir"),
        ("internal", "public/internal"),
        ("restricted", "renamed"),
        ("public/id.key", "public/id.txt"),
        ("public/ring.key", "public/ring"),
        ("public/project/deep/vault", "public/project/deep/shed"),
        ("public/project/deep", "public/project/shallow"),
        ("public/project", "public/other"),
        ("public/project", "confidential/project"),
    ] {
        println!("{from} to {to}");
        assert_refused(rename(&m, from, to));
        assert_refused(exchange(&m, from, "public/plain"));
        assert_refused(exchange(&m, "public/plain", from));
        assert_eq!(snapshot(ws.real("")), before);
    }
    assert_eq!(m.taint(), Level::Public, "the refusals must not come from a taint");
}

#[test]
fn renames_that_keep_or_raise_every_level_work() {
    let ws = furnished();
    ws.write("public/plain/inner.key", "secret");
    let m = ws.mount("agent");
    rename(&m, "public/id.key", "public/other.key").unwrap();
    rename(&m, "public/plain", "public/renamed").unwrap();
    exchange(&m, "public/renamed", "public/file").unwrap();
    assert_eq!(ws.read("public/other.key") + &ws.read("public/file/inner.key"), "secretsecret");
    rename(&m, "internal/dir", "confidential/dir").unwrap();
    rename(&m, "public/renamed", "public/now.key").unwrap();
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(m.read("confidential/dir/inner"), "internal");
    assert_eq!(m.taint(), Level::Confidential);
    assert_eq!(m.read("public/now.key"), contents(Level::Public));
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn mv_does_not_launder_by_copying_instead() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let before = snapshot(ws.real(""));
    m.sh("mv confidential/file public/moved").fails();
    assert_eq!(snapshot(ws.real("")), before);
    m.sh("mv confidential/file restricted/moved").ok();
    assert_eq!(ws.read("restricted/moved"), contents(Level::Confidential));
}

#[test]
fn hard_links_stay_within_a_level() {
    let ws = furnished();
    let m = ws.mount("agent");
    let before = snapshot(ws.real(""));
    for (from, to) in [
        ("internal/file", "public/l"),
        ("public/file", "internal/l"),
        ("public/id.key", "public/id"),
    ] {
        assert_errno(fs::hard_link(m.path(from), m.path(to)), Errno::XDEV);
    }
    assert_eq!(snapshot(ws.real("")), before);
    fs::hard_link(m.path("internal/file"), m.path("internal/dir/link")).unwrap();
    m.raise(Level::Internal);
    m.write("internal/dir/link", "both");
    assert_eq!(ws.read("internal/file"), "both");
}

#[test]
fn an_unnamed_file_cannot_be_linked_in_lower() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let flags = OFlags::WRONLY | OFlags::TMPFILE | OFlags::CLOEXEC;
    let mut unnamed =
        File::from(sys::open(m.path("restricted"), flags, Mode::RUSR | Mode::WUSR).unwrap());
    m.raise(Level::Restricted);
    io::Write::write_all(&mut unnamed, b"secret").unwrap();
    m.reset();
    let source = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    let link = |name| sys::linkat(CWD, &source, CWD, m.path(name), AtFlags::SYMLINK_FOLLOW);
    assert_errno(link("public/leak"), Errno::XDEV);
    assert!(!ws.exists("public/leak"));
    link("restricted/kept").unwrap();
    assert_eq!(ws.read("restricted/kept"), "secret");
}

#[test]
fn a_file_with_a_lower_name_is_not_changed_through_its_higher_one() {
    let ws = Workspace::new();
    fs::hard_link(ws.real("public/file"), ws.real("restricted/by-owner")).unwrap();
    ws.write("public/twin", "twin");
    let m = ws.mount("agent");
    m.sh("ln public/twin public/second; mv public/second restricted/by-session").ok();
    m.raise(Level::Restricted);
    for name in ["restricted/by-owner", "restricted/by-session"] {
        let before = snapshot(ws.real("public"));
        assert_refused(fs::write(m.path(name), "secret"));
        assert_refused(sys::setxattr(m.path(name), "user.a", b"secret", sys::XattrFlags::empty()));
        assert_refused(sys::chmod(m.path(name), Mode::RUSR));
        assert_eq!(snapshot(ws.real("public")), before);
    }
    m.sh("cp restricted/file restricted/new; mv restricted/new restricted/by-owner").ok();
    assert_eq!(ws.read("restricted/by-owner"), contents(Level::Restricted));
    assert_eq!(ws.read("public/file"), contents(Level::Public));
}

#[test]
fn a_link_made_outside_stops_a_writer_that_is_already_open() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    m.raise(Level::Restricted);
    let mut file = File::create(m.path("restricted/doc")).unwrap();
    io::Write::write_all(&mut file, b"for release").unwrap();
    fs::hard_link(ws.real("restricted/doc"), ws.real("public/doc")).unwrap();
    assert_refused(io::Write::write_all(&mut file, b"secret"));
    assert_eq!(ws.read("public/doc"), "for release");
}

#[test]
fn a_file_with_a_name_outside_the_mount_is_not_changed_when_tainted() {
    let ws = furnished();
    fs::hard_link(ws.real("public/id.key"), ws.home().join("alias")).unwrap();
    let m = ws.mount("agent");
    m.write("public/id.key", "harmless");
    m.raise(Level::Confidential);
    assert_refused(fs::write(m.path("public/id.key"), "secret"));
    assert_eq!(fs::read(ws.home().join("alias")).unwrap(), b"harmless");
}

#[test]
fn a_symlink_is_judged_by_where_it_leads() {
    let ws = Workspace::new();
    let m = ws.mount_over("agent");
    symlink("../restricted/file", m.path("public/up")).unwrap();
    symlink("../public/file", m.path("restricted/down")).unwrap();
    symlink(m.path("public"), m.path("restricted/absolute")).unwrap();
    symlink("../public/new", m.path("restricted/dangling")).unwrap();
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(m.read("public/up"), contents(Level::Restricted));
    assert_eq!(m.taint(), Level::Restricted);
    let before = snapshot(ws.real(""));
    for name in ["down", "absolute/file", "absolute/new", "dangling", "../public/file"] {
        assert_refused(fs::write(m.path("restricted").join(name), "secret"));
    }
    assert_eq!(snapshot(ws.real("")), before);
    m.write("public/up", "allowed");
    assert_eq!(ws.read("restricted/file"), "allowed");
}

#[test]
fn a_directory_swapped_for_a_symlink_outside_is_not_followed_by_the_server() {
    let ws = Workspace::new();
    ws.write("restricted/dir/file", "inner");
    let m = ws.mount("agent");
    assert_eq!(m.read("restricted/dir/file"), "inner");
    fs::rename(ws.real("restricted/dir"), ws.real("restricted/old")).unwrap();
    symlink("../public", ws.real("restricted/dir")).unwrap();
    // Until the kernel learns of the swap, these go to the old directory.
    eventually("the symlink is followed, and refused", || {
        let results =
            ["file", "new"].map(|name| fs::write(m.path("restricted/dir").join(name), "secret"));
        assert_eq!(
            (names(ws.real("public")), ws.read("public/file")),
            (vec!["file".into()], contents(Level::Public))
        );
        results.iter().all(|result| {
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        })
    });
}

#[test]
fn many_files_whose_other_names_are_far_away_can_all_be_changed() {
    let ws = Workspace::new();
    for number in 0..3000 {
        ws.write(format!("internal/store/{}/{number}", number % 50), "old");
    }
    ws.sh("cd work/internal; mkdir -p a/b; cp -al store a/b/copy; ln store/7/7 ../public/alias")
        .ok();
    let m = ws.mount("agent");
    m.raise(Level::Internal);
    let refused = (0..3000).step_by(7).filter(|number| {
        fs::write(m.path(format!("internal/a/b/copy/{}/{number}", number % 50)), "new").is_err()
    });
    assert_eq!(refused.collect::<Vec<_>>(), [7]);
    assert_eq!([ws.read("public/alias"), ws.read("internal/store/14/14")], ["old", "new"]);
}
