//! Descriptors and mappings that are held across a raise, a reset or a move.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use rustix::fs::{self as sys, Dir};

use crate::common::*;

fn read_write(m: &Mount, name: &str) -> File {
    File::options().read(true).write(true).open(m.path(name)).unwrap()
}

fn start_of(file: &File) -> String {
    let mut bytes = [0; 64];
    let length = file.read_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes[..length]).into_owned()
}

#[test]
fn a_descriptor_keeps_earlier_bytes_and_never_stores_later_ones() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let mut file = File::create(m.path("public/out")).unwrap();
    file.write_all(b"early").unwrap();
    m.raise(Level::Confidential);
    assert_refused(file.write_all(b"secret"));
    assert_eq!(m.read("public/out"), "early");
    m.reset();
    // A program's own buffer would retry the refused bytes now.
    assert_refused(file.write_all(b"secret"));
    drop(file);
    assert_eq!(ws.read("public/out"), "early");
    m.write("public/out", "fresh");
    assert_eq!(ws.read("public/out"), "fresh");
}

#[test]
fn refused_bytes_do_not_linger_in_the_page_cache() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    ws.write("public/page", [b'.'; 8192]);
    let file = read_write(&m, "public/page");
    start_of(&file);
    m.raise(Level::Confidential);
    assert_refused(file.write_all_at(b"secret", 0));
    assert_refused(file.write_all_at(&[b's'; 4096], 4096));
    drop(file);
    m.reset();
    let fresh = read_write(&m, "public/page");
    let mut mapping = Mapping::new(&fresh, 8192).unwrap();
    for offset in [100, 5000] {
        mapping.store(offset, b".").unwrap();
    }
    mapping.sync().unwrap();
    assert_eq!(ws.read("public/page"), ".".repeat(8192));
}

#[test]
fn a_mapping_keeps_earlier_bytes_and_never_stores_later_ones() {
    for (sync_while_tainted, close_first) in
        [(false, false), (false, true), (true, false), (true, true)]
    {
        let ws = Workspace::new();
        let m = ws.mount("agent");
        ws.write("public/page", "...........");
        let file = read_write(&m, "public/page");
        let mut mapping = Mapping::new(&file, 11).unwrap();
        let file = (!close_first).then_some(file);
        mapping.store(0, b"early").unwrap();
        m.raise(Level::Confidential);
        mapping.store(5, b"secret").unwrap();
        if sync_while_tainted {
            let _ = mapping.sync();
        }
        assert_eq!(ws.read("public/page"), "early......");
        m.reset();
        let _ = mapping.sync();
        assert_eq!(m.read("public/page"), "early......");
        drop((mapping, file));
        drop(m);
        assert_eq!(ws.read("public/page"), "early......");
    }
}

#[test]
fn an_old_mapping_cannot_write_through_a_new_descriptor() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    ws.write("public/page", "...........");
    let mut old = Mapping::new(&read_write(&m, "public/page"), 11).unwrap();
    m.raise(Level::Confidential);
    old.store(5, b"secret").unwrap();
    m.reset();
    // The kernel writes a dirty page back through whichever writable descriptor it likes.
    let mut new = Mapping::new(&read_write(&m, "public/page"), 11).unwrap();
    new.store(0, b"fresh").unwrap();
    let _ = new.sync();
    drop((old, new));
    assert!(!ws.read("public/page").contains("secret"));
    m.write("public/page", "rewritten");
    assert_eq!(ws.read("public/page"), "rewritten");
}

#[test]
fn a_mapping_at_or_above_the_taint_keeps_working() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    ws.write("confidential/page", "..........");
    let mut mapping = Mapping::new(&read_write(&m, "confidential/page"), 10).unwrap();
    mapping.store(0, b"early").unwrap();
    m.raise(Level::Internal);
    mapping.store(5, b"later").unwrap();
    m.reset();
    drop(mapping);
    assert_eq!(ws.read("confidential/page"), "earlylater");
}

#[test]
fn another_session_never_sees_what_a_tainted_one_stored_in_a_mapping() {
    let ws = Workspace::new();
    let (tainted, clean) = (ws.mount("tainted"), ws.mount("clean"));
    let length = contents(Level::Public).len();
    let mut writer = Mapping::new(&read_write(&tainted, "public/file"), length).unwrap();
    let reader = Mapping::new(&read_write(&clean, "public/file"), length).unwrap();
    tainted.raise(Level::Restricted);
    writer.store(0, b"secret").unwrap();
    assert_eq!(reader.load(0, length).unwrap(), contents(Level::Public).as_bytes());
    assert_eq!(clean.read("public/file"), contents(Level::Public));
}

#[test]
fn after_a_reset_each_old_handle_reads_by_a_new_decision() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let file = read_write(&m, "confidential/file");
    let mapping = Mapping::new(&file, 4).unwrap();
    let directory = File::open(m.path("confidential")).unwrap();
    let reads: [(&str, &dyn Fn()); 4] = [
        ("descriptor", &|| assert_eq!(start_of(&file), contents(Level::Confidential))),
        ("mapping", &|| assert_eq!(mapping.load(0, 4).unwrap(), b"CONF")),
        ("listing", &|| assert_eq!(Dir::read_from(&directory).unwrap().count(), 3)),
        ("name", &|| assert!(sys::statat(&directory, "file", sys::AtFlags::empty()).is_ok())),
    ];
    for (kind, read) in reads {
        read();
        m.reset();
        assert_eq!(m.taint(), Level::Public);
        read();
        assert_eq!(m.taint(), Level::Confidential, "{kind}");
    }
}

#[test]
fn copying_between_old_descriptors_is_a_read_then_a_write() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let source = File::open(m.path("confidential/file")).unwrap();
    m.reset();
    let [low, high] =
        ["public/copy", "restricted/copy"].map(|name| File::create(m.path(name)).unwrap());
    assert_refused(sys::copy_file_range(&source, Some(&mut 0), &low, None, 4));
    assert_eq!(ws.read("public/copy"), "");
    assert_eq!(sys::copy_file_range(&source, Some(&mut 0), &high, None, 4), Ok(4));
    assert_eq!(ws.read("restricted/copy"), "CONF");
    assert_eq!(m.taint(), Level::Confidential);
}

/// The holder reads at once, with no time for news of the move to arrive.
fn moved_up_while_held(from: &str, to: &str, moved_file: &str) {
    let ws = Workspace::new();
    ws.write("public/dir/doc", "harmless");
    let (holder, mover) = (ws.mount("holder"), ws.mount("mover"));
    let held = File::open(holder.path("public/dir/doc")).unwrap();
    assert_eq!(start_of(&held), "harmless");
    fs::rename(mover.path(from), mover.path(to)).unwrap();
    mover.raise(Level::Restricted);
    read_write(&mover, moved_file).write_all_at(b"a secret", 0).unwrap();
    eventually("the holder reads the new bytes", || start_of(&held) == "a secret");
    assert_eq!(holder.taint(), Level::Restricted);
    assert_refused(fs::write(holder.path("public/leak"), "a secret"));
    assert!(!ws.exists("public/leak"));
}

#[test]
fn a_file_that_another_session_moves_up_raises_its_holder() {
    moved_up_while_held("public/dir/doc", "restricted/doc", "restricted/doc");
}

#[test]
fn a_directory_that_another_session_moves_up_raises_the_holder_of_a_file_in_it() {
    moved_up_while_held("public/dir", "restricted/dir", "restricted/dir/doc");
}

#[test]
fn a_file_moved_up_filled_and_deleted_still_raises_its_holder() {
    let ws = Workspace::new();
    ws.write("public/doc", "harmless");
    let (holder, mover) = (ws.mount("holder"), ws.mount("mover"));
    let held = File::open(holder.path("public/doc")).unwrap();
    mover
        .sh("mv public/doc restricted/doc; cat restricted/file > restricted/doc; rm restricted/doc")
        .ok();
    eventually("the holder reads the new bytes", || start_of(&held).starts_with("RESTRICT"));
    assert_eq!(holder.taint(), Level::Restricted);
}

#[test]
fn a_deleted_file_keeps_its_level() {
    let ws = Workspace::new();
    let (writer, reader) = (ws.mount("writer"), ws.mount("reader"));
    let (out, held) =
        (read_write(&writer, "public/file"), File::open(reader.path("public/file")).unwrap());
    fs::remove_file(writer.path("public/file")).unwrap();
    out.write_all_at(b"PUBLIC", 0).unwrap();
    writer.raise(Level::Restricted);
    assert_refused(out.write_all_at(b"secret", 0));
    assert_eq!(start_of(&held), contents(Level::Public));
}

#[test]
fn a_writer_follows_its_file_down_when_the_owner_moves_it() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    m.raise(Level::Restricted);
    fs::create_dir(m.path("restricted/dir")).unwrap();
    for (name, from, to, now) in [
        ("restricted/doc", "restricted/doc", "public/doc", "public/doc"),
        ("restricted/dir/doc", "restricted/dir", "public/dir", "public/dir/doc"),
    ] {
        let mut file = File::create(m.path(name)).unwrap();
        file.write_all(b"for release").unwrap();
        fs::rename(ws.real(from), ws.real(to)).unwrap();
        assert_refused(file.write_all(b"secret"));
        assert_eq!(ws.read(now), "for release");
    }
}

#[test]
fn a_writer_follows_its_file_up() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    let mut file = File::create(m.path("public/draft")).unwrap();
    fs::rename(m.path("public/draft"), m.path("restricted/draft")).unwrap();
    m.raise(Level::Restricted);
    file.write_all(b"secret").unwrap();
    assert_eq!(ws.read("restricted/draft"), "secret");
}
