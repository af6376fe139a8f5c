//! Changes made outside, or by another session, show through warm caches.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::*;
use crate::place::{DIR, Place, sh_in};

through_mount_and_run!(
    the_next_open_reads_the_new_bytes,
    names_and_attributes_follow,
    an_open_file_follows
);

/// The promise is 100 ms. A loaded machine gets longer; `median_lag` checks the promise itself.
#[track_caller]
fn soon(what: &str, condition: impl FnMut() -> bool) {
    assert!(within(Duration::from_secs(2), condition), "still stale: {what}");
}

fn the_next_open_reads_the_new_bytes(p: &Place) {
    p.outside("mkdir -p a/b elsewhere; printf first > a/b/f; ln a/b/f elsewhere/alias");
    soon("the file", || p.path("a/b/f").exists());
    for (change, expected) in [
        ("true", "first"),
        ("touch -r f ../time; printf again 1<> f; touch -r ../time f", "again"),
        ("printf ' and longer' >> f", "again and longer"),
        ("truncate -s 2 f", "ag"),
        ("printf 'by another name' > ../../elsewhere/alias", "by another name"),
        ("printf replaced > g; mv g f", "replaced"),
        ("rm f; printf remade > f", "remade"),
    ] {
        p.outside(&format!("cd a/b; {change}"));
        assert_eq!([p.read("a/b/f"), p.read("a/b/f")], [expected; 2], "{change}");
    }
}

fn names_and_attributes_follow(p: &Place) {
    let look = "export LC_ALL=C; find tree -printf '%p %y %m %n %s %T@ %l\\n' | sort; \
        for name in new f g d/f link/f moved/f; do stat -c %n tree/a/$name || :; done; getfattr -d tree/a/f || :";
    p.outside("mkdir -p tree/a/d tree/a/e; cd tree/a; echo 1 > f; echo 2 > d/f; ln -s d link");
    for change in [
        "true",
        "echo made > new",
        "echo longer >> f",
        "chmod 600 f; chmod 700 d",
        "touch -d 2001-01-01 f",
        "setfattr -n user.a -v 1 f",
        "ln f g",
        "rm g",
        "ln -sfn e link",
        "mv d moved",
        "mkdir d; echo other > d/f",
        "rm f; mkdir f",
        "rm -r d moved new",
    ] {
        let real = p.outside(&format!("(cd tree/a; {change}); {look}"));
        soon(change, || p.script(look).outcome().stdout == real);
    }
}

fn an_open_file_follows(p: &Place) {
    p.outside("echo one > followed");
    soon("the file", || p.path("followed").exists());
    let file = File::open(p.path("followed")).unwrap();
    for (change, expected) in
        [("true", "one\n"), ("echo two >> followed", "one\ntwo\n"), ("echo 3 > followed", "3\n")]
    {
        p.outside(change);
        let mut bytes = [0; 16];
        soon(change, || {
            file.read_at(&mut bytes, 0).is_ok_and(|length| bytes[..length] == *expected.as_bytes())
        });
    }
}

/// With no pause between the change and the open, in which an event could arrive.
fn opens_race_the_events(seen: &Path, changed: &Path) {
    let (seen, path, draft) = (seen.join("raced"), changed.join("raced"), changed.join("draft"));
    fs::write(&path, "00000").unwrap();
    soon("the file", || seen.exists());
    for round in 0..600 {
        let text = format!("{round:05}") + &"+".repeat(round / 2 % 3 * 3000);
        match round % 5 {
            0 => fs::write(&draft, &text).and_then(|()| fs::rename(&draft, &path)).unwrap(),
            _ => {
                let file = File::options().write(true).open(&path).unwrap();
                let modified = file.metadata().unwrap().modified().unwrap();
                file.write_all_at(text.as_bytes(), 0).unwrap();
                file.set_len(text.len() as u64).and_then(|()| file.set_modified(modified)).unwrap();
            }
        }
        let read = fs::read_to_string(&seen).unwrap();
        assert!(
            read == text,
            "round {round}: {} bytes of {:.5}, not {}",
            read.len(),
            read,
            text.len()
        );
    }
    let file = File::options().read(true).write(true).open(&path).unwrap();
    for text in ["map-1", "map-2"] {
        let mut mapping = Mapping::new(&file, 5).unwrap();
        mapping.store(0, text.as_bytes()).and_then(|()| mapping.sync()).unwrap();
        assert_eq!(&fs::read_to_string(&seen).unwrap()[..5], text);
    }
}

fn median_lag(seen: &Path, changed: &Path) -> Duration {
    let size = || fs::metadata(seen.join("timed")).ok().map(|meta| meta.size());
    let listed = || names(seen).contains(&"timed".to_owned());
    let mut lags = Vec::new();
    for expected in [Some(1), Some(2), None].repeat(7) {
        let _warm = (size(), listed());
        match expected {
            Some(size) => fs::write(changed.join("timed"), vec![0; size as usize]).unwrap(),
            None => fs::remove_file(changed.join("timed")).unwrap(),
        }
        let start = Instant::now();
        soon("the size and the listing", || size() == expected && listed() == expected.is_some());
        lags.push(start.elapsed());
    }
    lags.sort();
    lags[lags.len() / 2]
}

fn assert_coherent(case: &str, ws: &Workspace, seen: &Path, changed: &Path) {
    let place = Place { dir: seen.to_owned(), outside: &|script| sh_in(ws, changed, script) };
    the_next_open_reads_the_new_bytes(&place);
    names_and_attributes_follow(&place);
    an_open_file_follows(&place);
    opens_race_the_events(seen, changed);
    // A busy machine only adds to the lag.
    let mut lag = Duration::MAX;
    for _ in 0..3 {
        if lag > scaled(Duration::from_millis(100)) {
            lag = median_lag(seen, changed);
        }
    }
    println!("figure: names and sizes follow in {lag:.1?} (median), {case}");
    assert!(lag <= scaled(Duration::from_millis(100)), "{lag:?}");
}

fn workspace() -> Workspace {
    let ws = Workspace::new();
    fs::create_dir(ws.real(DIR)).unwrap();
    ws
}

#[test]
fn with_the_real_directory() {
    let ws = workspace();
    assert_coherent("with the real directory", &ws, &ws.mount("agent").path(DIR), &ws.path(DIR));
}

#[test]
fn the_sessions_own_write_does_not_hide_one_from_outside() {
    let ws = workspace();
    let m = ws.mount("agent");
    ws.write("public/shared", [0; 8192]);
    let open = |path| File::options().read(true).write(true).open(path).unwrap();
    let (inside, outside) = (open(m.path("public/shared")), open(ws.real("public/shared")));
    let mut byte = [0];
    for round in 1..=10 {
        inside.read_exact_at(&mut byte, 4096).unwrap();
        // Events gather for a moment after this one, so the two writes make a single one.
        ws.write("public/other", [round]);
        std::thread::sleep(Duration::from_millis(1));
        inside.write_all_at(&[round], 0).unwrap();
        // Before Linux 6.13, two changes within a tick of the clock leave the same times.
        std::thread::sleep(Duration::from_millis(5));
        outside.write_all_at(&[round], 4096).unwrap();
        soon("the byte", || inside.read_exact_at(&mut byte, 4096).is_ok() && byte == [round]);
    }
}

#[test]
fn between_sessions() {
    let ws = workspace();
    assert_coherent(
        "between sessions",
        &ws,
        &ws.mount("one").path(DIR),
        &ws.mount("other").path(DIR),
    );
}

#[test]
fn between_mounts_of_one_session() {
    let ws = workspace();
    assert_coherent(
        "between mounts of a session",
        &ws,
        &ws.mount("one").path(DIR),
        &ws.mount("one").path(DIR),
    );
}

#[test]
fn past_the_watch_limit() {
    for limit in ["0", "4"] {
        let mut ws = workspace();
        ws.set_env("TAINTFS_MAX_WATCHES", limit);
        assert_coherent(
            &format!("with {limit} watches"),
            &ws,
            &ws.mount("agent").path(DIR),
            &ws.path(DIR),
        );
    }
}

#[test]
fn on_a_filesystem_that_sends_no_events() {
    let ws = Workspace::new();
    let remote = ws.root().join("remote");
    let _disk = Disk::silent(&ws, &remote, &ws.path(DIR));
    assert_coherent("with no events", &ws, &ws.mount("agent").path(DIR), &remote);
}

#[test]
fn after_the_event_queue_overflows() {
    let ws = workspace();
    let (m, real) = (ws.mount("agent"), ws.path(DIR));
    let place = Place { dir: m.path(DIR), outside: &|script| sh_in(&ws, &real, script) };
    place.sh("mkdir -p x/y; touch x/0 x/1 x/y/gone; echo 1 > x/y/grown");
    let look = "ls; stat -c '%n %s' grown gone made 2>&1 || :; env pwd -P";
    let mut shell =
        place.script(&format!("cd x/y; while read go; do echo $({look}); done")).background();
    let mut look_inside = || {
        shell.say("go");
        shell.hear()
    };
    let before = look_inside();

    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let server = Pid::from_raw(ws.server("agent").unwrap() as i32).unwrap();
    let noisy = ["x/0", "x/1"].map(|name| File::create(real.join(name)).unwrap());
    kill_process(server, Signal::STOP).unwrap();
    thread::sleep(Duration::from_millis(50));
    for file in noisy.iter().cycle().take(queue + 1000) {
        file.write_all_at(b"x", 0).unwrap();
    }
    fs::remove_file(real.join("x/y/gone")).unwrap();
    fs::write(real.join("x/y/grown"), "12345").unwrap();
    fs::write(real.join("x/y/made"), "123").unwrap();
    kill_process(server, Signal::CONT).unwrap();

    let cwd = place.path("x/y").display().to_string();
    assert!(before.starts_with("gone grown grown 2 gone 0") && before.ends_with(&cwd), "{before}");
    soon("the flooded directory", || {
        let now = look_inside();
        assert!(now.ends_with(&cwd), "{now}");
        now.starts_with("grown made grown 5") && now.contains("made 3") && !now.contains("gone 0")
    });
    assert_coherent("after an overflow", &ws, &place.dir, &real);
}
