//! The server is killed at random moments.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::common::*;

/// Repeats `step` until it fails, and gives how often it succeeded.
fn until_failure(mut step: impl FnMut(usize) -> io::Result<()>) -> usize {
    (0..).take_while(|count| step(*count).is_ok()).count()
}

fn line(number: usize) -> String {
    format!("{number:09}\n")
}

#[track_caller]
fn assert_dead(m: &Mount) {
    assert_disconnected(|| fs::read(m.path("restricted/file")));
    assert!(fs::write(m.path("public/exposed"), "secret").is_err());
    assert!(!m.ws.exists("public/exposed"));
}

#[test]
fn killed_under_load_it_loses_nothing_and_the_same_command_recovers() {
    let ws = Workspace::new();
    let m = ws.mount_over("agent");
    let (kills, mut acknowledged) = (size("KILLS", 20), 0);
    let mut rng = fastrand::Rng::with_seed(size("SEED", 1) as u64);
    for round in 0..kills {
        let (server, dir) = (ws.server("agent").unwrap(), format!("restricted/{round}"));
        let (released, here) = (AtomicUsize::new(0), m.path(&dir));
        fs::create_dir(&here).unwrap();
        let mut log = File::create(here.join("log")).unwrap();
        m.reset();
        let mut public_log = File::create(m.path("public/log")).unwrap();
        let page_name = format!("public/{round}");
        let page = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(m.path(&page_name))
            .unwrap();
        page.set_len(10).unwrap();
        let mut mapping = Mapping::new(&page, 10).unwrap();
        let pauses = [(); 4].map(|()| Duration::from_micros(rng.u64(..12_000)));
        let [lines, public_lines, syncs, saves] = thread::scope(|scope| {
            let workers = [
                scope.spawn(|| until_failure(|n| log.write_all(line(n).as_bytes()))),
                scope.spawn(|| until_failure(|n| public_log.write_all(line(n).as_bytes()))),
                scope.spawn(|| {
                    until_failure(|n| {
                        mapping.store(0, line(n + 1).as_bytes()).and_then(|()| mapping.sync())
                    })
                }),
                scope.spawn(|| {
                    for (level, pause) in Level::ALL.into_iter().zip(pauses).skip(1) {
                        thread::sleep(pause);
                        if File::open(m.path(file(level))).is_ok() {
                            released.store(level as usize, SeqCst);
                        }
                    }
                    until_failure(|n| {
                        fs::write(here.join("new"), line(n + 1))
                            .and_then(|()| fs::rename(here.join("new"), here.join("saved")))
                    })
                }),
            ];
            thread::sleep(pauses[0] * 8);
            kill(server);
            // A stuck caller would hold this up until the deadline.
            workers.map(|worker| worker.join().unwrap())
        });
        drop((mapping, page, log, public_log));
        eventually("the server ends", || !is_alive(server));
        assert_dead(&m);

        let number_in =
            |name| fs::read_to_string(ws.real(name)).ok().and_then(|text| text.trim().parse().ok());
        assert!(
            ws.read(format!("{dir}/log")).starts_with(&(0..lines).map(line).collect::<String>())
        );
        assert!(
            ws.read("public/log").starts_with(&(0..public_lines).map(line).collect::<String>())
        );
        assert!(
            number_in(page_name).unwrap_or(0) >= syncs
                && number_in(dir + "/saved").unwrap_or(0) >= saves
        );
        acknowledged += lines + public_lines + syncs + saves;
        let taint = m.taint();
        assert!(taint as usize >= released.load(SeqCst), "round {round}: {taint}");

        // The real directory must not show even while the dead mount is being replaced.
        let recovered = AtomicBool::new(false);
        thread::scope(|scope| {
            let prober = scope.spawn(|| {
                while taint > Level::Public && !recovered.load(SeqCst) {
                    assert!(fs::write(m.path("public/exposed"), "secret").is_err());
                }
            });
            let outcome = ws.taintfs(&["mount", "--session", "agent"]).arg(ws.work()).outcome();
            recovered.store(true, SeqCst);
            outcome.ok();
            prober.join().unwrap();
        });
        assert_eq!(m.taint(), taint);
        m.reset();
    }
    ws.ok(&["log", "--session", "agent", "--verify"]);
    assert_eq!(mounts_below(ws.root()), [ws.work()]);
    println!("figure: {kills} kills, {acknowledged} acknowledged writes, none lost");
}

#[test]
fn killed_while_invalidating_a_file_that_is_being_read() {
    const SIZE: usize = 8 << 20;
    let ws = Workspace::new();
    ws.write("public/large", vec![0; SIZE]);
    let m = ws.mount("agent");
    let (reads, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let real = File::options().write(true).open(ws.real("public/large")).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                real.write_all_at(&[1; 65536], fastrand::u64(..SIZE as u64 - 65536)).unwrap();
                thread::sleep(Duration::from_micros(200));
            }
        });
        let read = |_| {
            fs::read(m.path("public/large"))
                .map(|bytes| reads.fetch_add(usize::from(bytes.len() == SIZE), SeqCst))
                .map(drop)
        };
        let readers = [(); 3].map(|()| scope.spawn(move || until_failure(read)));
        let progressed = within(Duration::from_secs(60), || reads.load(SeqCst) >= 30);
        let all_reading = readers.iter().all(|reader| !reader.is_finished());
        ws.kill_server("agent");
        let ended =
            within(Duration::from_secs(20), || readers.iter().all(|reader| reader.is_finished()));
        done.store(true, SeqCst);
        assert_eq!((progressed, all_reading, ended), (true, true, true));
    });
    assert_dead(&m);
}

#[test]
fn a_run_fails_when_its_server_dies_and_resumes_with_its_taint() {
    let ws = Workspace::new();
    let script = "cat confidential/file; read go; echo secret > public/leak; echo escaped";
    let mut run = ws.run_command(&["--session", "agent"], script).background();
    run.hear();
    ws.kill_server("agent");
    let _ = writeln!(run.child.stdin.as_mut().unwrap(), "go");
    assert_ne!(run.finish(), Some(0));
    ws.run(&["--session", "agent"], "echo secret > public/leak").fails();
    assert!(!ws.exists("public/leak"));
    ws.run(&["--session", "agent"], "echo secret > confidential/kept").ok();
    assert_eq!(ws.read("confidential/kept"), "secret\n");
}
