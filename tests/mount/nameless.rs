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

/// Ways to leave `public/a` only under this name in `$to`.
const MOVES: [(&str, &str); 3] = [
    ("c", "ln public/a public/b; mv public/b $to/c; rm public/a"),
    ("c", "ln public/a public/b; rm public/a; mv public/b $to/c"),
    ("d/c", "mkdir public/e; ln public/a public/e/c; rm public/a; mv public/e $to/d"),
];

#[test]
fn a_name_that_came_and_went_in_other_sessions_counts() {
    for (dir, taint) in DESTINATIONS {
        for (remover, (name, moving)) in
            ["holder", "other"].into_iter().flat_map(|who| MOVES.map(|how| (who, how)))
        {
            let ws = Workspace::new();
            let (holder, other) = (ws.mount("holder"), ws.mount("other"));
            holder.write("public/a", "");
            let held = File::open(holder.path("public/a")).unwrap();
            other.sh(&format!("to={dir}; {moving}")).ok();
            other.raise(taint);
            other.write(format!("{dir}/{name}"), "secret");
            // Removing a name raises nothing, but finding it does.
            let remover = if remover == "holder" { &holder } else { &other };
            fs::remove_file(remover.path(format!("{dir}/{name}"))).unwrap();
            holder.reset();
            assert_eq!(fs::read(through_proc(&held)).unwrap(), b"secret");
            assert_eq!(holder.taint(), taint);
        }
    }
}

#[test]
fn a_file_made_with_no_name_counts_the_one_that_it_had() {
    for (dir, taint) in DESTINATIONS {
        let ws = Workspace::new();
        let (holder, other) = (ws.mount("holder"), ws.mount("other"));
        let held =
            sys::open(holder.path("public"), OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU).unwrap();
        let name = format!("{dir}/b");
        sys::linkat(CWD, through_proc(&held), CWD, holder.path(&name), AtFlags::SYMLINK_FOLLOW)
            .unwrap();
        other.raise(taint);
        other.sh(&format!("printf secret > {name}; rm {name}")).ok();
        assert_eq!(holder.taint(), Level::Public);
        assert_eq!(fs::read(through_proc(&held)).unwrap(), b"secret");
        assert_eq!(holder.taint(), taint);
    }
}

#[test]
fn a_removed_file_that_a_lower_session_holds_cannot_be_filled() {
    let ws = Workspace::new();
    let (holder, writer) = (ws.mount("holder"), ws.mount("writer"));
    ws.write("public/a", "");
    let held = File::open(holder.path("public/a")).unwrap();
    let out = File::options().write(true).open(writer.path("public/a")).unwrap();
    writer.sh("ln public/a public/b; mv public/a restricted/a; rm restricted/a").ok();
    fs::remove_file(holder.path("public/b")).unwrap();
    writer.reset();
    let out = File::options().write(true).open(through_proc(&out)).unwrap();
    out.write_all_at(b"plain", 0).unwrap();
    writer.raise(Level::Restricted);
    assert_refused(out.write_all_at(b"secret", 0));
    assert_eq!(fs::read(through_proc(&held)).unwrap(), b"plain");
}

#[test]
fn a_sessions_own_temporary_files_keep_their_level_whatever_else_moves() {
    let ws = Workspace::new();
    let (m, other) = (ws.mount("agent"), ws.mount("other"));
    m.raise(Level::Internal);
    let removed = File::create_new(m.path("internal/temporary")).unwrap();
    fs::remove_file(m.path("internal/temporary")).unwrap();
    let nameless = sys::open(m.path("internal"), OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU);
    other.sh("mkdir public/d; mv public/d restricted").ok();
    for file in [removed, nameless.unwrap().into()] {
        file.write_all_at(b"scratch", 0).unwrap();
        assert_eq!(fs::read(through_proc(&file)).unwrap(), b"scratch");
    }
    assert_eq!(m.taint(), Level::Internal);
}

#[test]
fn a_linked_file_that_is_removed_outside_keeps_its_level_though_another_moved_up_before() {
    let ws = Workspace::with_policy("    \"**/.env\": RESTRICTED");
    let m = ws.mount("agent");
    ws.sh("cd work/public; printf program > a; ln a b").ok();
    m.sh("cd public; mv file .env; mkdir d; touch d/x; ln d/x y; mv d ../restricted").ok();
    let held = File::open(m.path("public/a")).unwrap();
    ws.sh("rm work/public/a work/public/b").ok();
    assert_eq!(fs::read(through_proc(&held)).unwrap(), b"program");
    assert_eq!(m.taint(), Level::Public);
}

/// Leaves `public/a` with a second name in `restricted`, by a session's move.
fn linked_and_moved_up(ws: &Workspace) {
    ws.mount("mover")
        .sh("mkdir public/e; : > public/a; ln public/a public/e/c; mv public/e restricted/d")
        .ok();
}

#[track_caller]
fn assert_the_lost_name_counts(ws: &Workspace) {
    let holder = ws.mount("holder");
    let held = File::open(holder.path("public/a")).unwrap();
    ws.sh("cd work; rm public/a; printf secret > restricted/d/c; rm restricted/d/c").ok();
    assert_eq!(fs::read(through_proc(&held)).unwrap(), b"secret");
    assert_eq!(holder.taint(), Level::Restricted);
}

/// The times that a clock which was set back before the move would have left in the state directory.
const CLOCK_SET_BACK: &str = "touch -d 2001-01-01 state/sessions/.[a-z]*";

#[test]
fn a_move_counts_though_the_clock_was_set_back() {
    let ws = Workspace::new();
    linked_and_moved_up(&ws);
    ws.sh(CLOCK_SET_BACK).ok();
    assert_the_lost_name_counts(&ws);

    let (holder, other) = (ws.mount("second"), ws.mount("other"));
    holder.write("public/a", "");
    let held = File::open(holder.path("public/a")).unwrap();
    other.sh("ln public/a public/b; rm public/a; mv public/b restricted/c").ok();
    other.sh("printf secret > restricted/c; rm restricted/c").ok();
    ws.sh(CLOCK_SET_BACK).ok();
    assert_eq!(fs::read(through_proc(&held)).unwrap(), b"secret");
    assert_eq!(holder.taint(), Level::Restricted);
}

#[test]
fn a_move_that_an_earlier_release_marked_still_counts() {
    let ws = Workspace::new();
    linked_and_moved_up(&ws);
    ws.await_server_exit("mover");
    ws.sh("cd state/sessions; rm -f .move*; touch .moved-up .moved-up-7; chmod 400 .moved-up*")
        .ok();
    ws.sh(CLOCK_SET_BACK).ok();
    assert_the_lost_name_counts(&ws);
}
