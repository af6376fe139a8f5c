use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::entry::{Entry, Facts};
use super::*;
use crate::decide::label::Label;
use crate::decide::level::Level::{self, Confidential, Internal, Public, Restricted};

const SMALL_BUDGET: usize = 64 << 10;

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn dir(&self) -> OwnedFd {
        File::open(self.0.path()).unwrap().into()
    }

    fn recorder(&self) -> Recorder {
        Recorder::with_budget(self.dir(), "s", SMALL_BUDGET).unwrap()
    }

    fn activity(&self) -> Activity {
        Activity::read(self.dir(), "s", 0).unwrap()
    }

    /// One server for each round, which reads 500 new files.
    fn flood(&self, rounds: Range<u32>, level: Level, path: impl Fn(u32) -> String) {
        for round in rounds {
            let recorder = self.recorder();
            (round * 500..round * 500 + 500).for_each(|n| read(&recorder, level, &path(n)));
        }
    }

    fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        let mut paths = Vec::from_iter(paths.filter(|it| it.extension().unwrap() == extension));
        paths.sort();
        paths
    }

    /// Leaves a journal as a killed server would.
    fn leave_journal(&self, number: u64, bytes: &[u8]) {
        fs::write(journal::path(&journal::files(self.dir()), number), bytes).unwrap();
    }
}

fn read(recorder: &Recorder, level: Level, path: &str) {
    let (path, label) = (Path::new(path), Some(level.into()));
    let touch = Touch { kind: Kind::Read, path, label, how: How::empty(), is_repeat: false };
    recorder.file(level.into(), touch);
}

fn encoded(journal: u64, uses: &[(&str, Time)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(item, time) in uses {
        let (kind, taint, traffic) = (Kind::Read, Label::PUBLIC, Traffic::CALL);
        let facts = Facts { time, kind, label: Some(taint), taint, how: 0, traffic };
        Entry { facts, name: b"", item: item.as_bytes() }.encode(journal, &mut bytes);
    }
    bytes
}

fn named(activity: &Activity) -> Vec<(String, u64)> {
    let mut names = Vec::new();
    for (key, group) in &activity.all.groups.0 {
        let full = |(item, it): (_, &Counts)| (format!("{}/{item}", key.name), it.traffic.calls);
        names.extend(group.items.iter().map(full));
    }
    names.sort();
    names
}

fn has(activity: &Activity, path: &str) -> bool {
    named(activity).iter().any(|(name, _)| name == path)
}

fn calls(activity: &Activity) -> u64 {
    let dropped = activity.all.groups.0.values().filter_map(|group| group.dropped);
    let dropped: u64 = dropped.map(|(_, counts)| counts.traffic.calls).sum();
    dropped + named(activity).iter().map(|(_, calls)| calls).sum::<u64>()
}

#[test]
fn a_file_appears_once_with_its_count_before_and_after_sealing() {
    let fixture = Fixture::new();
    fixture.flood(0..1, Public, |_| "/a/b".into());
    let recorder = fixture.recorder();
    read(&recorder, Public, "/a/b");
    assert_eq!(named(&fixture.activity()), [("/a/b".into(), 501)]);
    drop(recorder);
    let activity = fixture.activity();
    assert_eq!(named(&activity), [("/a/b".into(), 501)]);
    assert_eq!((activity.unsealed, activity.all.damage), (0, None));
    assert!(fixture.files("journal").is_empty());
}

#[test]
fn many_threads_lose_no_entry_as_journals_change() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let path = "/long".repeat(200);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..2000).for_each(|_| read(&recorder, Public, &path)));
        }
    });
    assert_eq!(calls(&fixture.activity()), 8000);
    drop(recorder);
    assert_eq!(named(&fixture.activity()), [(path, 8000)]);
}

#[test]
fn journals_that_a_kill_left_count_once_up_to_a_torn_entry() {
    let fixture = Fixture::new();
    fixture.flood(0..1, Public, |_| "/sealed".into());
    let torn = encoded(4, &[("whole", 1), ("torn", 1)]);
    fixture.leave_journal(2, &encoded(2, &[("sealed", 1)]));
    fixture.leave_journal(3, &[encoded(3, &[("new", 1)]), encoded(2, &[("old", 1)])].concat());
    fixture.leave_journal(4, &torn[..torn.len() - 1]);
    let expected = [("/new".into(), 1), ("/sealed".into(), 500), ("/whole".into(), 1)];
    assert_eq!(named(&fixture.activity()), expected);
    drop(fixture.recorder());
    assert!(fixture.files("journal").is_empty());
    assert_eq!(named(&fixture.activity()), expected);
    assert_eq!(fixture.activity().all.damage, None);
}

#[test]
fn a_start_time_leaves_out_what_was_last_used_before_it() {
    let fixture = Fixture::new();
    drop(fixture.recorder());
    fixture.leave_journal(2, &encoded(2, &[("early", 10), ("both", 10), ("both", 30)]));
    for _ in ["in the journal", "in the chain"] {
        let activity = Activity::read(fixture.dir(), "s", 20).unwrap();
        assert!(has(&activity, "/both") && !has(&activity, "/early"));
        drop(fixture.recorder());
    }
}

#[test]
fn a_flood_of_any_shape_stays_bounded_and_keeps_the_sums_and_what_matters() {
    let shapes: [fn(u32) -> String; 4] = [
        |n| format!("/p/node_modules/{}/{n}", n / 9),
        |n| format!("/p/flat/{n}"),
        |n| format!("/p/dirs/{n}/file"),
        |n| format!("/{n}/{}", "x".repeat(200)),
    ];
    for shape in shapes {
        let fixture = Fixture::new();
        let recorder = fixture.recorder();
        read(&recorder, Restricted, "/keys/a");
        read(&recorder, Public, "/blog/post");
        let contact = Contact { peer: Peer::Push, name: "url", detail: "main", label: None };
        recorder.contact(Label::PUBLIC, contact, Traffic::CALL);
        drop(recorder);
        fixture.flood(0..40, Confidential, shape);

        let activity = fixture.activity();
        assert_eq!((calls(&activity), &activity.all.damage), (20_003, &None));
        assert!(["/keys/a", "/blog/post", "url/main"].iter().all(|path| has(&activity, path)));
        let sizes = fixture.files("jsonl").into_iter().map(|path| path.metadata().unwrap().len());
        assert!(sizes.sum::<u64>() < 10 * SMALL_BUDGET as u64);
        let mut tally = activity.all.groups;
        tally.bound(SMALL_BUDGET);
        let size: usize = tally.0.iter().map(|(key, group)| key.size() + group.items_size()).sum();
        assert!(size < SMALL_BUDGET * 3 / 2, "{}", shape(1));
    }
}

#[test]
fn a_lower_level_loses_its_names_first_and_so_does_a_tools_directory() {
    let fixture = Fixture::new();
    fixture.flood(0..1, Confidential, |n| format!("/high/{n}"));
    fixture.flood(0..1, Internal, |n| format!("/low/src/{n}"));
    fixture.flood(0..30, Internal, |n| format!("/low/node_modules/{}/{n}", n / 50));
    let activity = fixture.activity();
    assert!(has(&activity, "/high/7") && has(&activity, "/low/src/7"));
    assert!(!has(&activity, "/low/node_modules/0/7"));
    fixture.flood(1..2, Confidential, |n| format!("/high/{n:012}"));
    fixture.flood(30..45, Internal, |n| format!("/low/node_modules/{}/{n}", n / 50));
    let activity = fixture.activity();
    assert!(has(&activity, "/high/7") && !has(&activity, "/low/src/7"));
}

#[test]
fn a_flood_of_hosts_keeps_its_sums() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    for name in (0..5000).map(|n| format!("{n}.example")) {
        let contact = Contact { peer: Peer::Host, name: &name, detail: "", label: None };
        recorder.contact(Label::PUBLIC, contact, Traffic::CALL);
    }
    drop(recorder);
    let activity = fixture.activity();
    assert_eq!(calls(&activity), 5000);
    assert!(activity.all.groups.0.len() < 100);
}

#[test]
fn damage_is_found_and_outlives_a_summary() {
    let damages: [fn(&Fixture); 4] = [
        |it| {
            let path = &it.files("jsonl")[0];
            fs::write(path, fs::read_to_string(path).unwrap().replace("/dir", "/rid")).unwrap();
        },
        |it| fs::remove_file(&it.files("jsonl")[1]).unwrap(),
        |it| fs::remove_file(&it.files("head")[0]).unwrap(),
        |it| {
            let path = &it.files("head")[0];
            let head = fs::read_to_string(path).unwrap();
            fs::write(path, head.replace("\"first\":1", "\"first\":3")).unwrap();
        },
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let fixture = Fixture::new();
        fixture.flood(0..2, Public, |n| format!("/dir/{n}"));
        assert_eq!(fixture.activity().all.damage, None);
        damage(&fixture);
        assert!(fixture.activity().all.damage.is_some(), "{index}");
        fixture.flood(2..25, Public, |n| format!("/dir/{n}"));
        let activity = fixture.activity();
        assert!(activity.all.summary && activity.all.damage.is_some(), "{index}");
    }
}

#[test]
fn a_flood_of_the_sessions_own_names_leaves_the_owners() {
    let label = Label::from(Confidential);
    let add = |tally: &mut Tally, time, kind, how: How, name: &str, item: &str| {
        let (how, traffic) = (how.bits(), Traffic::CALL);
        let facts = Facts { time, kind, label: Some(label), taint: label, how, traffic };
        tally.add_entry(Entry { facts, name: name.as_bytes(), item: item.as_bytes() });
    };
    // Names that were dropped as they were made are read later.
    for is_bounded_between in [false, true] {
        let mut tally = Tally::default();
        let (made, names) = (How::CREATED | How::NEW, || (0..500).map(|n| format!("{n:0250}")));
        add(&mut tally, 1, Kind::Read, How::empty(), "/p/src/deep", "secret");
        add(&mut tally, 1, Kind::Change, How::WRITTEN, "/p", "edited");
        for name in names() {
            add(&mut tally, 2, Kind::Change, made | How::DIRECTORY, "/p", &name);
            add(&mut tally, 2, Kind::Change, made, &format!("/p/{name}"), "file");
        }
        if is_bounded_between {
            tally.bound(SMALL_BUDGET);
        }
        for name in names() {
            add(&mut tally, 3, Kind::Read, How::empty(), &format!("/p/{name}"), "file");
        }
        tally.bound(SMALL_BUDGET);
        let all = Batch { groups: tally, ..Batch::default() };
        let activity = Activity { all, ..Activity::default() };
        assert!(has(&activity, "/p/src/deep/secret") && has(&activity, "/p/edited"));
        assert!(calls(&activity) == 1502 && named(&activity).len() < 200);
    }
}
