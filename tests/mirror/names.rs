//! Directories and names while they change.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use rustix::fs::{self as sys, CWD, Dir, RenameFlags};

use crate::common::*;
use crate::place::Place;

through_mount_and_run!(
    atomic_save,
    renamed_ancestors,
    policy_follows_a_renamed_ancestor,
    renaming_a_directory_that_was_moved_outside,
    removed_working_directory,
    refused_links,
    links_share_one_inode,
    deleting_while_listing,
    rewinding_a_listing,
    odd_names,
    deeper_than_the_path_limit,
    pipes_and_sockets,
    rename_flags,
);

fn atomic_save(p: &Place) {
    let saving = "for n in $(seq 200); do yes $n | head -n 2000 > new; mv new f; done";
    p.write("f", "0\n".repeat(2000));
    for outside in [false, true] {
        let mut versions = BTreeSet::new();
        thread::scope(|scope| {
            let saver = scope.spawn(|| if outside { p.outside(saving) } else { p.sh(saving) });
            while !saver.is_finished() {
                let text = p.read("f");
                let version = text.lines().next().expect("an empty version");
                assert!(
                    text == format!("{version}\n").repeat(2000),
                    "{} bytes of version {version}",
                    text.len()
                );
                fs::metadata(p.path("f")).unwrap();
                versions.insert(version.to_owned());
            }
        });
        assert!(versions.len() > 2 && p.read("f").starts_with("200\n"));
    }
}

fn renamed_ancestors(p: &Place) {
    p.sh("mkdir -p a/b/c");
    let mut file = File::create(p.path("a/b/c/f")).unwrap();
    let mut shell = p
        .script("cd a/b/c; echo in; while read word; do echo $word > g; cat g; done; env pwd -P")
        .background();
    shell.hear();
    for outside in [false, true] {
        let _ = if outside { p.outside("mv x y; mv y/b y/d") } else { p.sh("mv a x") };
        file.write_all(b"line\n").unwrap();
        shell.say("works");
        assert_eq!(shell.hear(), "works");
    }
    assert_eq!(p.outside("cat y/d/c/f y/d/c/g"), "line\nline\nworks\n");
    eventually("the new path appears", || p.path("y/d/c/f").exists());
    drop(shell.child.stdin.take());
    assert_eq!(shell.hear(), p.path("y/d/c").to_str().unwrap());
}

fn policy_follows_a_renamed_ancestor(p: &Place) {
    let mut shell = p
        .script("mkdir -p a/b; cd a/b; echo 1 > f; echo in; read go; echo 2 > g || echo refused")
        .background();
    shell.hear();
    p.outside("mv a ../../public/a");
    shell.say("go");
    assert_eq!(shell.hear(), "refused");
    assert_eq!(p.outside("ls ../../public/a/b"), "f\n");
}

/// The kernel still has it under its old parent, and first meets its new name with the rename lock held.
fn renaming_a_directory_that_was_moved_outside(p: &Place) {
    p.sh("mkdir -p a/d b c; touch a/d/f");
    p.outside("mv a/d b/d; sleep 0.2");
    fs::rename(p.path("b/d"), p.path("c/d")).unwrap();
    assert_eq!(p.outside("find . -type f"), "./c/d/f\n");
}

fn removed_working_directory(p: &Place) {
    let script = "mkdir d; cd d; rmdir ../d; ls -A; stat -c %h .; ! touch f 2>&1; cd ..; mkdir d; touch d/f; ls d; rm -r d";
    assert_eq!(p.sh(script), p.outside(script));
}

fn refused_links(p: &Place) {
    p.write("f", "package");
    assert_errno(fs::hard_link(p.path("f"), p.path("../../restricted/f")), Errno::XDEV);
    p.sh("ln f ../../restricted/f || cp f ../../restricted/f");
    assert_eq!(p.outside("cat ../../restricted/f; stat -c %h f"), "package1\n");
}

fn links_share_one_inode(p: &Place) {
    p.sh("mkdir d; echo one > f; ln f d/g; cat f d/g; echo two >> d/g");
    let [f, g] = ["f", "d/g"].map(|name| fs::metadata(p.path(name)).unwrap());
    assert_eq!((f.ino(), f.nlink(), f.len()), (g.ino(), 2, 8));
    assert_eq!(fs::read_dir(p.path("d")).unwrap().next().unwrap().unwrap().ino(), f.ino());
    p.sh("rm d/g; rmdir d; echo three >> f");
    assert_eq!(p.sh("cat f; stat -c %h f"), "one\ntwo\nthree\n1\n");
}

fn deleting_while_listing(p: &Place) {
    p.outside("mkdir d; cd d; seq -f entry-%g 5000 | xargs touch");
    let mut seen = BTreeSet::new();
    let mut listing = fs::read_dir(p.path("d")).unwrap().peekable();
    while listing.peek().is_some() {
        for entry in listing.by_ref().take(100).map(Result::unwrap).collect::<Vec<_>>() {
            assert!(seen.insert(entry.file_name()), "{entry:?} came twice");
            fs::remove_file(entry.path()).unwrap();
        }
    }
    assert_eq!(seen.len(), 5000);
    fs::remove_dir(p.path("d")).unwrap();
}

fn rewinding_a_listing(p: &Place) {
    p.outside("mkdir d; cd d; seq 1000 | xargs touch");
    let open = || Dir::new(File::open(p.path("d")).unwrap()).unwrap();
    let (mut one, mut other) = (open(), open());
    let interleaved = one.by_ref().zip(other.by_ref());
    assert_eq!(
        interleaved
            .filter(|(a, b)| a.as_ref().unwrap().file_name() == b.as_ref().unwrap().file_name())
            .count(),
        1002
    );
    p.write("d/new", "");
    one.rewind();
    let all: Vec<_> = one.by_ref().map(Result::unwrap).collect();
    assert_eq!(all.len(), 1003);
    one.seek(all[499].offset()).unwrap();
    assert_eq!(one.next().unwrap().unwrap().file_name(), all[500].file_name());
}

fn odd_names(p: &Place) {
    let long = [b'x'; 255];
    let odd: [&[u8]; 7] =
        [b"\xff\xfe", b"a\nb", b" ", b"...", b"f (deleted)", "caf\u{e9}".as_bytes(), &long];
    for name in odd.map(OsStr::from_bytes) {
        fs::create_dir(p.path(name)).unwrap();
        fs::write(p.path(name).join(name), name.as_bytes()).unwrap();
        assert_eq!(fs::read(p.path(name).join(name)).unwrap(), name.as_bytes());
    }
    assert_errno(fs::write(p.path("x".repeat(256)), ""), Errno::NAMETOOLONG);
    let listing = "find . -print0 | LC_ALL=C sort -z | cksum";
    assert_eq!(p.sh(listing), p.outside(listing));
}

fn deeper_than_the_path_limit(p: &Place) {
    let (name, mut dir) = ("d".repeat(200), File::open(&p.dir).unwrap());
    for _ in 0..30 {
        sys::mkdirat(&dir, &name, sys::Mode::RWXU).unwrap();
        dir = sys::openat(&dir, &name, sys::OFlags::CLOEXEC, sys::Mode::empty()).unwrap().into();
    }
    let flags = sys::OFlags::CREATE | sys::OFlags::WRONLY | sys::OFlags::CLOEXEC;
    File::from(sys::openat(&dir, "f", flags, sys::Mode::RWXU).unwrap()).write_all(b"deep").unwrap();
    assert_eq!(p.outside("find . -name f -execdir cat {} +"), "deep");
    assert_eq!(p.sh("find . -name f -execdir cat {} +; rm -r d*; ls"), "deep");
}

fn pipes_and_sockets(p: &Place) {
    assert_eq!(p.sh("mkfifo pipe; echo through > pipe & cat pipe"), "through\n");
    let listener = UnixListener::bind(p.path("socket")).unwrap();
    UnixStream::connect(p.path("socket")).unwrap().write_all(b"hello").unwrap();
    let mut heard = [0; 5];
    listener.accept().unwrap().0.read_exact(&mut heard).unwrap();
    assert_eq!(&heard, b"hello");
}

fn rename_flags(p: &Place) {
    p.sh("echo file > f; mkdir d; echo inner > d/f");
    let rename = |from, to, flags| sys::renameat_with(CWD, p.path(from), CWD, p.path(to), flags);
    assert_errno(rename("f", "d/f", RenameFlags::NOREPLACE), Errno::EXIST);
    rename("f", "d", RenameFlags::EXCHANGE).unwrap();
    rename("d", "g", RenameFlags::NOREPLACE).unwrap();
    assert_eq!(p.read("g") + &p.read("f/f"), "file\ninner\n");
    assert_eq!(p.outside("ls; cat g f/f"), "f\ng\nfile\ninner\n");
}
