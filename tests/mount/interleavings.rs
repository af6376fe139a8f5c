//! Requests that a move, a link or another request interrupts, at each of the server's system calls in turn.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{self as sys, AtFlags, XattrFlags};

use crate::common::*;
use crate::stepping::{SteppedMount, at_every_point};

const SECRET: &str = "user.secret";

/// Has the owner move a PUBLIC directory up and fill it, while a session under a ceiling looks into it. `look` gets
/// the open directory and says whether it saw the secret. A session without a ceiling is the control.
fn moved_up_and_filled_stays_unseen(look: fn(&File) -> io::Result<bool>) {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let server = SteppedMount::new(&ws, &["--ceiling", "internal"]);
        let seen = at_every_point(|name, point| {
            let (low, high) = (format!("public/{name}"), format!("restricted/{name}"));
            ws.write(format!("{low}/file"), "plain plain");
            let dir = File::open(server.m.path(&low)).unwrap();
            let fill = || {
                fs::rename(ws.real(&low), ws.real(&high)).unwrap();
                ws.write(format!("{high}/{SECRET}"), "");
                let file = ws.real(format!("{high}/file"));
                File::options()
                    .write(true)
                    .open(&file)
                    .unwrap()
                    .write_all_at(SECRET.as_bytes(), 0)
                    .unwrap();
                for path in [file, ws.real(&high)] {
                    sys::setxattr(path, SECRET, b"1", XattrFlags::empty()).unwrap();
                }
            };
            server.interleave(point, || look(&dir).unwrap_or(false), fill)
        });
        assert!(!seen.contains(&true), "the secret was seen: {seen:?}");
        let free = ws.mount("free");
        assert!(look(&File::open(free.path("restricted/a0")).unwrap()).unwrap());
    });
}

fn open_file_in(dir: &File) -> io::Result<File> {
    Ok(sys::openat(dir, "file", sys::OFlags::CLOEXEC, sys::Mode::empty())?.into())
}

#[test]
fn a_listing_is_judged_where_the_directory_is_afterwards() {
    moved_up_and_filled_stays_unseen(|dir| {
        let entries = sys::Dir::new(dir.try_clone()?)?;
        Ok(entries
            .map_while(Result::ok)
            .any(|entry| entry.file_name().to_bytes() == SECRET.as_bytes()))
    });
}

#[test]
fn a_lookup_is_judged_where_the_directory_is_afterwards() {
    moved_up_and_filled_stays_unseen(|dir| Ok(sys::statat(dir, SECRET, AtFlags::empty()).is_ok()));
}

#[test]
fn an_extended_attribute_is_judged_where_the_file_is_afterwards() {
    moved_up_and_filled_stays_unseen(|dir| {
        let has_it = |file: &File| sys::fgetxattr(file, SECRET, &mut [0; 8]).is_ok();
        Ok(has_it(dir) || has_it(&open_file_in(dir)?))
    });
}

#[test]
fn a_list_of_extended_attributes_is_judged_where_the_file_is_afterwards() {
    moved_up_and_filled_stays_unseen(|dir| {
        let mut names = [0; 256];
        let length = sys::flistxattr(open_file_in(dir)?, &mut names)?;
        Ok(String::from_utf8_lossy(&names[..length]).contains(SECRET))
    });
}

#[test]
fn bytes_are_judged_where_the_file_is_afterwards() {
    moved_up_and_filled_stays_unseen(|dir| Ok(io::read_to_string(open_file_in(dir)?)? == SECRET));
}

#[test]
fn a_removal_does_not_make_an_open_file_seem_to_have_another_link() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let server = SteppedMount::new(&ws, &["--ceiling", "internal"]);
        server.m.raise(Level::Internal);
        at_every_point(|name, point| {
            let path = format!("internal/{name}");
            ws.write(&path, "old");
            sys::setxattr(ws.real(&path), "user.note", b"1", XattrFlags::empty()).unwrap();
            let real = File::open(ws.real(&path)).unwrap();
            let file = File::options().write(true).open(server.m.path(&path)).unwrap();
            let use_it =
                || (file.write_all_at(b"new", 0), sys::fgetxattr(&file, "user.note", &mut [0; 8]));
            let (written, read) =
                server.interleave(point, use_it, || fs::remove_file(ws.real(&path)).unwrap())?;
            assert_eq!((written.ok(), read), (Some(()), Ok(1)), "at point {point}");
            assert_eq!(io::read_to_string(real).unwrap(), "new");
            Some(())
        });
    });
}

/// A CONFIDENTIAL session whose search for links ends at a small disk, and cannot enter `closed`.
fn with_a_hidden_public_place(test: impl FnOnce(&Workspace, &SteppedMount)) {
    with_right_to_mount(|| {
        let ws = Workspace::with_policy(
            "    \"$WORK/confidential/disk/closed\": RESTRICTED\n    \"$WORK/confidential/disk/closed/open\": PUBLIC",
        );
        let _disk = Disk::tmpfs(ws.path("confidential/disk"), "size=8m");
        let server = SteppedMount::new(&ws, &["--ceiling", "confidential"]);
        server.m.raise(Level::Confidential);
        fs::create_dir_all(ws.real("confidential/disk/closed/open")).unwrap();

        // With no lower name, a file with two links can be written.
        ws.write("confidential/disk/one", "plain");
        fs::hard_link(ws.real("confidential/disk/one"), ws.real("confidential/disk/two")).unwrap();
        server.m.write("confidential/disk/one", "secret");
        assert_eq!(ws.read("confidential/disk/two"), "secret");
        test(&ws, &server);
    });
}

/// Opens a new file `dir/file` through the mount, and then gives it a PUBLIC name, which is returned.
fn open_and_link_down(ws: &Workspace, m: &Mount, dir: &str) -> (File, &'static str) {
    let (path, public) = (format!("{dir}/file"), "confidential/disk/closed/open/file");
    ws.write(&path, "plain");
    let file = File::options().write(true).open(m.path(&path)).unwrap();
    let _ = fs::remove_file(ws.real(public));
    fs::hard_link(ws.real(&path), ws.real(public)).unwrap();
    (file, public)
}

#[test]
fn a_link_that_is_added_meanwhile_does_not_stand_in_for_a_lower_one() {
    with_a_hidden_public_place(|ws, server| {
        at_every_point(|name, point| {
            let dir = format!("confidential/disk/{name}");
            let (file, public) = open_and_link_down(ws, &server.m, &dir);
            let link =
                || fs::hard_link(ws.real(&dir).join("file"), ws.real(&dir).join("new")).unwrap();
            let written = server.interleave(point, || file.write_all_at(b"secret", 0), link);
            assert_eq!(ws.read(public), "plain", "at point {point}");
            fs::remove_dir_all(ws.real(&dir)).unwrap();
            written.map(assert_refused)
        });
    });
}

#[test]
fn a_name_whose_directory_keeps_moving_is_not_counted_twice() {
    with_a_hidden_public_place(|ws, server| {
        let mut places = ["confidential/disk/here", "confidential/disk/there"];
        let (file, public) = open_and_link_down(ws, &server.m, places[0]);
        let mut rng = fastrand::Rng::with_seed(1);
        for trial in 0..size("STEPS", 500) / 2 {
            let calls_between_moves = rng.u32(4..24);
            let written = server.step_through(
                || file.write_all_at(b"secret", 0),
                |_call| {
                    if rng.u32(..calls_between_moves) == 0 {
                        fs::rename(ws.real(places[0]), ws.real(places[1])).unwrap();
                        places.swap(0, 1);
                    }
                },
            );
            assert_eq!(ws.read(public), "plain", "in trial {trial}");
            assert!(written.is_err());
        }
    });
}

/// A file with two links, open for reading and writing, that the owner has then moved up. A raise writes back the
/// pages of such a file, and the kernel keeps a page locked while a READ for it is unanswered.
fn open_and_move_up(m: &Mount, name: &str) -> File {
    let (low, high) = (format!("public/{name}"), format!("restricted/{name}"));
    m.ws.write(format!("{low}/file"), "data");
    fs::hard_link(m.ws.real(&low).join("file"), m.ws.real(&low).join("link")).unwrap();
    let file = File::options().read(true).write(true).open(m.path(&low).join("file")).unwrap();
    fs::rename(m.ws.real(low), m.ws.real(high)).unwrap();
    file
}

#[test]
fn a_raise_does_not_wait_for_the_read_that_caused_it() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let file = open_and_move_up(&m, "dir");
    assert_eq!(m.taint(), Level::Public);
    assert_eq!(io::read_to_string(file).unwrap(), "data");
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn a_raise_does_not_wait_for_another_read_that_waits_for_it() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let server = SteppedMount::new(&ws, &[]);
        let read = |file: &File| assert_eq!(io::read_to_string(file).unwrap(), "data");
        at_every_point(|name, point| {
            server.m.reset();
            let [first, second] =
                ["1", "2"].map(|n| open_and_move_up(&server.m, &format!("{name}-{n}")));
            let finished = server.overlap(point, || read(&first), || read(&second));
            assert_eq!(server.m.taint(), Level::Restricted);
            finished
        });
    });
}
