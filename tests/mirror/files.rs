//! Open files: flags, mappings, holes, attributes, and files that lose their name or their rights.

use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self as sys, FallocateFlags, SeekFrom, XattrFlags};

use crate::common::*;
use crate::place::Place;

through_mount_and_run!(
    unlinked_but_open,
    replaced_but_open,
    created_read_only,
    rights_removed_while_open,
    appends_from_both_sides,
    mapping_of_an_appending_descriptor,
    mapping_outlives_its_descriptor_and_name,
    direct_io,
    holes_and_large_offsets,
    attributes_and_sync,
    times_are_exact,
);

fn create(p: &Place, name: &str, mode: u32) -> File {
    File::options().read(true).write(true).create_new(true).mode(mode).open(p.path(name)).unwrap()
}

#[track_caller]
fn exercise(mut file: &File) {
    file.write_all_at(b"0123456789", 0).unwrap();
    file.set_len(4).unwrap();
    file.set_permissions(Permissions::from_mode(0o400)).unwrap();
    file.set_modified(UNIX_EPOCH).unwrap();
    file.sync_all().unwrap();
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    let meta = file.metadata().unwrap();
    assert_eq!(
        (text.as_str(), meta.len(), meta.mode() & 0o777, meta.mtime()),
        ("0123", 4, 0o400, 0)
    );
}

fn unlinked_but_open(p: &Place) {
    for outside in [false, true] {
        fs::create_dir(p.path("d")).unwrap();
        let file = create(p, "d/f", 0o644);
        let _ = if outside { p.outside("rm d/f; rmdir d") } else { p.sh("rm d/f; rmdir d") };
        exercise(&file);
        assert_eq!(file.metadata().unwrap().nlink(), 0);
        assert_eq!(fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap(), b"0123");
        assert_eq!(p.outside("ls -A"), "");
    }
}

fn replaced_but_open(p: &Place) {
    let file = create(p, "f", 0o644);
    p.sh("echo newer > g; mv g f");
    exercise(&file);
    assert_eq!(p.read("f"), "newer\n");
    assert_eq!(p.outside("ls -A; cat f; stat -c %a f"), "f\nnewer\n644\n");
}

fn created_read_only(p: &Place) {
    let file = create(p, "object", 0o444);
    p.sh("mkdir many; cd many; seq 3000 | xargs touch");
    exercise(&file);
    assert_eq!(p.outside("cat object"), "0123");
}

fn rights_removed_while_open(p: &Place) {
    fs::create_dir(p.path("d")).unwrap();
    let file = create(p, "d/f", 0o644);
    p.sh("chmod 0 d/f d");
    exercise(&file);
    assert_eq!(p.outside("chmod 755 d; cat d/f"), "0123");
}

fn appends_from_both_sides(p: &Place) {
    let mut log = File::options().append(true).create(true).open(p.path("log")).unwrap();
    let mut expected = String::new();
    for line in 0..20 {
        writeln!(log, "inside {line}").unwrap();
        p.outside(&format!("echo outside {line} >> log"));
        expected += &format!("inside {line}\noutside {line}\n");
    }
    assert_eq!(p.outside("cat log"), expected);
    assert_eq!(p.read("log"), expected);

    // The flag may be set and cleared on an open descriptor.
    sys::fcntl_setfl(&log, sys::OFlags::empty()).unwrap();
    log.write_all_at(b"INSIDE", 0).unwrap();
    let plain = File::options().write(true).open(p.path("log")).unwrap();
    sys::fcntl_setfl(&plain, sys::OFlags::APPEND).unwrap();
    p.outside("echo more >> log");
    (&plain).write_all(b"last\n").unwrap();
    assert_eq!(p.outside("cat log"), expected.replacen("inside", "INSIDE", 1) + "more\nlast\n");
}

fn mapping_of_an_appending_descriptor(p: &Place) {
    p.write("f", "0123456789");
    let file = File::options().read(true).append(true).open(p.path("f")).unwrap();
    let mut mapping = Mapping::new(&file, 10).unwrap();
    mapping.store(3, b"x").unwrap();
    mapping.sync().unwrap();
    assert_eq!(p.outside("cat f"), "012x456789");
}

fn mapping_outlives_its_descriptor_and_name(p: &Place) {
    let file = create(p, "f", 0o644);
    file.set_len(8).unwrap();
    let mut mapping = Mapping::new(&file, 8).unwrap();
    drop(file);
    mapping.store(0, b"mapp").unwrap();
    assert_eq!(p.read("f"), "mapp\0\0\0\0");
    p.sh("printf writ | dd of=f bs=4 seek=1 conv=notrunc; mv f g");
    assert_eq!(mapping.load(0, 8).unwrap(), b"mappwrit");
    mapping.store(0, b"M").unwrap();
    mapping.sync().unwrap();
    assert_eq!(p.outside("cat g"), "Mappwrit");
}

fn direct_io(p: &Place) {
    p.outside("head -c 3145728 /dev/urandom > source");
    p.sh("dd if=source of=copy iflag=direct oflag=direct bs=1M; dd if=source of=synced oflag=dsync bs=1M; cmp source copy");
    p.outside("cmp source copy; cmp source synced");
}

fn holes_and_large_offsets(p: &Place) {
    const FAR: u64 = 5 << 30;
    let file = create(p, "sparse", 0o644);
    file.write_all_at(&[1; 8192], 0).unwrap();
    file.write_all_at(b"end", FAR).unwrap();
    assert_eq!(sys::seek(&file, SeekFrom::Hole(0)), Ok(8192));
    assert_eq!(sys::seek(&file, SeekFrom::Data(8192)), Ok(FAR));
    assert_errno(sys::seek(&file, SeekFrom::Data(FAR + 3)), Errno::NXIO);
    sys::fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, 4096).unwrap();
    assert_eq!(sys::seek(&file, SeekFrom::Data(0)), Ok(4096));
    p.sh("cp --sparse=always sparse copy");
    assert_eq!(p.outside("tail -c 3 copy; stat -c ' %s' copy"), format!("end {}\n", FAR + 3));
    assert!(fs::metadata(p.path("copy")).unwrap().blocks() < 1000);
}

fn attributes_and_sync(p: &Place) {
    let (file, path) = (create(p, "f", 0o644), p.path("f"));
    file.sync_data().unwrap();
    File::open(&p.dir).unwrap().sync_all().unwrap();
    sys::syncfs(&file).unwrap();
    assert_errno(sys::getxattr(&path, "user.a", &mut [0; 8]), Errno::NODATA);
    assert_errno(sys::removexattr(&path, "user.a"), Errno::NODATA);
    assert_errno(sys::setxattr(&path, "user.a", b"value", XattrFlags::REPLACE), Errno::NODATA);
    sys::setxattr(&path, "user.a", b"value", XattrFlags::CREATE).unwrap();
    assert_errno(sys::setxattr(&path, "user.a", b"again", XattrFlags::CREATE), Errno::EXIST);
    assert_errno(sys::getxattr(&path, "user.a", &mut [0; 2]), Errno::RANGE);
    assert_eq!(p.sh("getfattr --only-values -n user.a f"), "value");
    assert_errno(sys::listxattr(&path, &mut [0; 2]), Errno::RANGE);
    assert_eq!(p.outside("getfattr --only-values -n user.a f"), "value");
    let same = "stat -f -c '%S %b %c %l' .; stat -c '%s %b %h %a %u %g %y %z' f .";
    assert_eq!(p.sh(same), p.outside(same));
}

fn times_are_exact(p: &Place) {
    let file = create(p, "f", 0o644);
    for (time, shown) in [
        (UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789), "1000000000.123456789\n"),
        (UNIX_EPOCH + Duration::from_secs(5_000_000_000), "5000000000.000000000\n"),
        (UNIX_EPOCH - Duration::from_millis(1250), "-1.250000000\n"),
    ] {
        file.set_modified(time).unwrap();
        assert_eq!(p.outside("stat -c %.9Y f"), shown);
        assert_eq!(file.metadata().unwrap().modified().unwrap(), time);
    }
}
