//! Other filesystems for a test to put below its workspace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use super::{Run, Workspace, cleanup, is_root};

/// The arguments that make this test program run only the calling test.
pub fn this_test() -> [String; 3] {
    ["--exact".into(), thread::current().name().unwrap().into(), "--nocapture".into()]
}

/// Runs the whole of a test as root, or for an ordinary user again in a user namespace.
pub fn with_right_to_mount(test: impl FnOnce()) {
    if is_root() {
        return test();
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount"]).arg(env::current_exe().unwrap()).args(this_test());
    let output = unshare.outcome().ok();
    assert!(output.contains(" 1 passed"), "{output}");
    print!("{output}");
}

/// A mounted filesystem, detached when dropped.
pub struct Disk {
    point: PathBuf,
    fuse: bool,
}

impl Disk {
    /// Needs [`with_right_to_mount`].
    pub fn tmpfs(point: impl AsRef<Path>, options: &str) -> Self {
        let point = point.as_ref().to_owned();
        fs::create_dir_all(&point).unwrap();
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", options, "tmpfs"])
            .arg(&point)
            .outcome()
            .ok();
        Self { point, fuse: false }
    }

    /// A FAT image, which finds a name in any letter case.
    pub fn ignoring_case(ws: &Workspace, point: &Path) -> Self {
        fs::create_dir_all(point).unwrap();
        ws.sh("truncate -s 8M fat.img; PATH=$PATH:/usr/sbin:/sbin mkfs.vfat fat.img").ok();
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let options = format!("rw+,uid={uid},gid={gid}");
        ws.command("fusefat").args(["-o", &options, "fat.img"]).arg(point).outcome().ok();
        Self { point: point.to_owned(), fuse: true }
    }

    /// Shows `source` at `point` with no caching. Like a network filesystem, it sends no events for changes to `source`.
    pub fn silent(ws: &Workspace, source: &Path, point: &Path) -> Self {
        fs::create_dir_all(source).unwrap();
        fs::create_dir_all(point).unwrap();
        let options =
            ["--no-allow-other", "-o", "attr_timeout=0,entry_timeout=0,negative_timeout=0"];
        ws.command("bindfs").args(options).arg(source).arg(point).outcome().ok();
        Self { point: point.to_owned(), fuse: true }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.fuse {
            cleanup::detach(&self.point);
        } else {
            let _ = rustix::mount::unmount(&self.point, rustix::mount::UnmountFlags::DETACH);
        }
    }
}
