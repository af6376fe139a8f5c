//! Disks that are mounted, unmounted or hung below a live session.

use std::fs;
use std::thread;

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::*;

#[test]
fn a_write_just_after_a_mount_lands_on_the_disk() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        ws.write("public/point/dir/old", "beneath");
        ws.write("public/point/same", "beneath");
        let m = ws.mount("agent");
        let mut run = ws
            .run_command(
                &["--session", "run"],
                "while read line; do sh -c \"$line\" || :; echo; done",
            )
            .background();
        let mut in_run = |script: &str| {
            run.say(&format!("cd public; ({script}) > /dev/null"));
            run.hear();
        };
        for _ in 0..3 {
            m.sh("ls -lR public; test ! -e public/point/new").ok();
            in_run("ls -lR");
            let disk = Disk::tmpfs(ws.path("public/point"), "size=1m");
            m.write("public/point/new", "mount");
            m.write("public/point/same", "mount");
            in_run("mkdir point/dir; printf run > point/dir/old");
            let on_disk =
                ["new", "same", "dir/old"].map(|name| ws.read(format!("public/point/{name}")));
            assert_eq!(on_disk, ["mount", "mount", "run"]);
            eventually("the listing follows", || {
                m.sh("ls public/point").stdout == "dir\nnew\nsame\n"
            });

            drop(disk);
            m.write("public/point/after", "");
            assert_eq!(names(ws.real("public/point")), ["after", "dir", "same"]);
            assert_eq!(
                [m.read("public/point/same"), ws.read("public/point/dir/old")],
                ["beneath"; 2]
            );
            fs::remove_file(m.path("public/point/after")).unwrap();
        }
    });
}

const USE_THE_DISK: &str =
    "cd public/disk; mkdir -p a/b; echo x > a/b/f; ls -lR; cat a/b/f; rm a/b/f";

#[test]
fn an_idle_mount_keeps_no_disk_busy() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.path("public/disk"), "size=1m");
        let m = ws.mount("agent");
        m.sh(USE_THE_DISK).ok();
        eventually("the disk unmounts", || {
            // The session is not idle elsewhere.
            m.write("public/file", "busy");
            unmount(ws.path("public/disk"), UnmountFlags::empty()).is_ok()
        });
        eventually("the listing follows", || m.sh("ls public/disk || echo failed").ok().is_empty());
    });
}

#[test]
fn a_finished_named_run_keeps_no_disk_busy() {
    with_right_to_mount(|| {
        let ws = Workspace::new();
        let _disk = Disk::tmpfs(ws.path("public/disk"), "size=1m");
        let mut run = ws.run_command(&["--session", "agent"], &format!("cd ../..; {USE_THE_DISK}"));
        run.current_dir(ws.path("public/disk")).outcome().ok();
        let server = ws.server("agent");
        eventually("the disk unmounts", || {
            unmount(ws.path("public/disk"), UnmountFlags::empty()).is_ok()
        });
        assert!(
            server.is_some() && ws.server("agent") == server,
            "only the server's exit freed it"
        );
    });
}

/// Stops a process until it is dropped.
struct Stopped(Pid);

impl Drop for Stopped {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}

#[test]
fn a_hung_disk_holds_up_nothing_on_another() {
    const CALLERS: usize = 20;
    let ws = Workspace::new();
    ws.sh("mkdir remote work/public/hung; cd remote; mkdir $(seq 20)").ok();
    let options = "-f --no-allow-other -o attr_timeout=0,entry_timeout=0 remote work/public/hung";
    let bindfs = ws.command("bindfs").args(options.split(' ')).background();
    eventually("the disk is mounted", || ws.exists("public/hung/1"));
    {
        let m = &ws.mount("agent");
        let dirs: Vec<_> = (1..=CALLERS)
            .map(|dir| fs::File::open(m.path(format!("public/hung/{dir}"))).unwrap())
            .collect();
        let threads =
            || fs::read_dir(format!("/proc/{}/task", ws.server("agent").unwrap())).unwrap();
        let hung = |thread: &fs::DirEntry| {
            let channel = fs::read_to_string(thread.path().join("wchan")).unwrap_or_default();
            channel.contains("request") || channel.contains("fuse_lock")
        };
        thread::scope(|scope| {
            let stopped = Stopped(Pid::from_raw(bindfs.child.id() as i32).unwrap());
            kill_process(stopped.0, Signal::STOP).unwrap();
            for dir in &dirs {
                scope.spawn(move || {
                    rustix::fs::mkdirat(dir, "new", rustix::fs::Mode::RWXU).unwrap()
                });
            }
            eventually("a request hangs", || threads().flatten().any(|thread| hung(&thread)));
            let others = scope.spawn(|| {
                for _ in 0..50 {
                    m.sh("mv public/file public/moved; mv public/moved public/file").ok();
                }
                m.sh("mv public/file internal/moved").ok();
            });
            eventually("the renames end", || others.is_finished());
        });
    }
    ws.sh("fusermount3 -uz work/public/hung").ok();
    assert!(ws.exists("internal/moved") && ws.root().join("remote/20/new").exists());
}
