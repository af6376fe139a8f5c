//! Threads that write while another raises the taint.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::common::*;

fn rounds() -> usize {
    size("RACES", 25)
}

fn read_the_secret_soon(m: &Mount, secret: &OnceLock<String>) {
    thread::sleep(Duration::from_micros(fastrand::u64(..5000)));
    let read = fs::read_to_string(m.path("restricted/file"));
    secret.set(read.as_ref().cloned().unwrap_or_default()).unwrap();
    read.unwrap();
}

/// Writes the secret as soon as it is known. Gives what was acknowledged before the first refusal.
fn write_until_refused(
    secret: &OnceLock<String>,
    mut write: impl FnMut(&str) -> io::Result<()>,
) -> Vec<String> {
    let mut acknowledged = Vec::new();
    loop {
        let known = secret.get();
        let text = known.cloned().unwrap_or_else(|| format!("{}\n", acknowledged.len()));
        match write(&text) {
            Ok(()) => acknowledged.push(text),
            refusal => break assert_refused(refusal),
        }
        assert!(known.is_none(), "a write was accepted after the read");
    }
    acknowledged
}

#[test]
fn every_write_is_either_stored_whole_or_refused() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for round in 0..rounds() {
        let secret = OnceLock::new();
        let names = [0, 1, 2].map(|writer| format!("public/{round}-{writer}"));
        let files = names.each_ref().map(|name| File::create(m.path(name)).unwrap());
        thread::scope(|scope| {
            let secret = &secret;
            let append = |mut file: File| {
                move || write_until_refused(secret, |text| file.write_all(text.as_bytes()))
            };
            let writers = files.map(|file| scope.spawn(append(file)));
            read_the_secret_soon(&m, secret);
            for (name, writer) in names.iter().zip(writers) {
                assert_eq!(writer.join().unwrap().concat(), ws.read(name));
            }
        });
        m.reset();
    }
}

#[test]
fn every_name_is_either_made_or_refused() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for round in 0..rounds() {
        let (secret, dir) = (OnceLock::new(), format!("public/{round}"));
        fs::create_dir(m.path(&dir)).unwrap();
        let mut made = thread::scope(|scope| {
            let maker = scope.spawn(|| {
                write_until_refused(&secret, |text| fs::create_dir(m.path(&dir).join(text)))
            });
            read_the_secret_soon(&m, &secret);
            maker.join().unwrap()
        });
        made.sort();
        assert_eq!(names(ws.real(dir)), made);
        m.reset();
    }
}

#[test]
fn a_busy_mapping_keeps_what_came_before_the_read_and_nothing_after() {
    const SLOTS: usize = 16 * 1024;
    let ws = Workspace::new();
    let m = ws.mount("agent");
    for round in 0..rounds() {
        let (secret, stored, name) =
            (OnceLock::<String>::new(), AtomicUsize::new(0), format!("public/{round}"));
        let file =
            File::options().read(true).write(true).create_new(true).open(m.path(&name)).unwrap();
        file.set_len(SLOTS as u64 * 4).unwrap();
        let mut mapping = Mapping::new(&file, SLOTS * 4).unwrap();
        let before_the_read = thread::scope(|scope| {
            scope.spawn(|| {
                for slot in (0..SLOTS - 1).take_while(|_| secret.get().is_none()) {
                    mapping.store(slot * 4, b"okay").unwrap();
                    stored.store(slot + 1, SeqCst);
                }
                mapping.store(stored.load(SeqCst) * 4, &secret.wait().as_bytes()[..4]).unwrap();
            });
            eventually("the writer starts", || stored.load(SeqCst) > 0);
            let count = stored.load(SeqCst);
            read_the_secret_soon(&m, &secret);
            count
        });
        m.reset();
        drop((mapping, file));
        let real = ws.read(name);
        assert!(
            real.starts_with(&"okay".repeat(before_the_read)),
            "bytes from before the read were lost"
        );
        assert!(!real.contains("REST"));
    }
}

#[test]
fn readers_of_several_levels_leave_the_highest() {
    let ws = Workspace::new();
    let m = &ws.mount("agent");
    for _ in 0..rounds() {
        thread::scope(|scope| {
            for level in Level::ALL {
                scope.spawn(move || m.raise(level));
            }
        });
        assert_eq!(m.taint(), Level::Restricted);
        m.reset();
    }
}

/// The test stands for another session, which holds the lock that all share while it moves a directory.
#[test]
fn a_change_that_waited_for_another_sessions_move_is_judged_where_it_lands() {
    for (moved_to, allowed) in [("ruled", false), ("plain", true)] {
        for script in ["mv secret d/out", "echo secret > d/out"] {
            let ws = Workspace::with_policy("    \"$WORK/internal/ruled/out\": PUBLIC");
            ws.write("internal/secret", "secret\n");
            ws.write("internal/d/other", "");
            let m = ws.mount("agent");
            m.raise(Level::Internal);
            let lock = File::open(ws.state().join("sessions/.names")).unwrap();
            lock.lock().unwrap();
            let waiting = format!("-> FLOCK ADVISORY READ {} ", ws.server("agent").unwrap());
            thread::scope(|scope| {
                scope.spawn(|| m.sh(&format!("cd internal; {script}")));
                eventually("the change waits", || {
                    let locks = fs::read_to_string("/proc/locks").unwrap();
                    locks.split_whitespace().collect::<Vec<_>>().join(" ").contains(&waiting)
                });
                fs::rename(ws.real("internal/d"), ws.real(format!("internal/{moved_to}"))).unwrap();
                lock.unlock().unwrap();
            });
            assert_eq!(ws.exists(format!("internal/{moved_to}/out")), allowed, "{script}");
        }
    }
}
