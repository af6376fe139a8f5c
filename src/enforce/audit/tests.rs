use std::fs::{self, File};
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::decide::level::Level;
use crate::decide::monitor::Reason;

const SMALL_SEGMENT: u64 = 16 << 10;

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A log that has rotated many times.
    fn rotated() -> Self {
        let fixture = Self::new();
        fixture.flood(0..500);
        assert!(fixture.reader().verify().unwrap() < 500);
        fixture
    }

    fn dir(&self) -> OwnedFd {
        File::open(self.0.path()).unwrap().into()
    }

    fn log(&self) -> Log {
        let chain = Rotating::open(Files::of_log(self.dir()), "s", SMALL_SEGMENT).unwrap();
        Log(Mutex::new((chain, Repeats::default())))
    }

    fn reader(&self) -> Reader {
        Reader::new(self.dir(), "s")
    }

    fn flood(&self, numbers: std::ops::Range<u32>) {
        let log = self.log();
        numbers.for_each(|n| log.append(event(Kind::Refusal, &format!("/flood/{n}"))).unwrap());
    }

    fn segments(&self) -> Vec<PathBuf> {
        let files = Files::of_log(self.dir());
        let numbers = files.segments().unwrap().into_iter();
        numbers.map(|first| self.0.path().join(files.segment_name(first))).collect()
    }

    fn paths(&self) -> Vec<String> {
        self.reader().read().unwrap().into_iter().map(|record| record.event.path).collect()
    }
}

fn event(kind: Kind, path: &str) -> Event {
    Event {
        time: jiff::Timestamp::UNIX_EPOCH,
        kind,
        pid: 7,
        process: "sh".into(),
        operation: "write".into(),
        path: path.into(),
        label: Some(Level::Public.into()),
        taint: Level::Internal.into(),
        ceiling: Level::Restricted.into(),
        rule: "rule".into(),
        reason: (kind == Kind::Refusal).then_some(Reason::WriteDown),
    }
}

fn rewrite(path: &PathBuf, change: impl FnOnce(&mut Vec<String>)) {
    let text = fs::read_to_string(path).unwrap();
    let mut lines = text.split_inclusive('\n').map(str::to_owned).collect();
    change(&mut lines);
    fs::write(path, lines.concat()).unwrap();
}

#[test]
fn a_repeating_refusal_is_counted_exactly_and_hides_no_other() {
    let fixture = Fixture::new();
    let log = fixture.log();
    let repeated = event(Kind::Refusal, "/same");
    for _ in 0..1_000_000 {
        log.append(repeated.clone()).unwrap();
    }
    log.append(event(Kind::Refusal, "/other")).unwrap();
    assert_eq!(fixture.paths().last().unwrap(), "/other");
    drop(log);
    let records = fixture.reader().read().unwrap();
    assert!(records.len() < 40);
    assert_eq!(records.iter().map(|record| record.count).sum::<u64>(), 1_000_001);
}

#[test]
fn a_flood_stays_bounded_and_pushes_out_nothing_notable() {
    let fixture = Fixture::new();
    fixture.flood(0..10);
    let log = fixture.log();
    log.append(event(Kind::Raise, "/raise")).unwrap();
    log.append(Event { reason: Some(Reason::Guarded), ..event(Kind::Refusal, "/rare") }).unwrap();
    log.append(event(Kind::Reset, "/reset")).unwrap();
    drop(log);
    fixture.flood(10..3000);

    let size: u64 = fixture.segments().iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(size < 5 * SMALL_SEGMENT);
    let mut paths = fixture.paths();
    assert_eq!(paths.last().unwrap(), "/flood/2999");
    paths.retain(|path| !path.starts_with("/flood"));
    assert_eq!(paths, ["/raise", "/rare", "/reset"]);
    fixture.reader().verify().unwrap();
}

#[test]
fn a_follower_gets_each_record_once_across_rotation() {
    let fixture = Fixture::new();
    fixture.log().append(event(Kind::Raise, "/raise")).unwrap();
    let mut reader = fixture.reader();
    let mut seen = 0;
    for batch in 0..50 {
        fixture.flood(batch * 10..batch * 10 + 10);
        seen += reader.read().unwrap().len();
    }
    assert_eq!(seen, 501);
}

#[test]
fn a_torn_last_line_breaks_neither_appends_nor_verification() {
    let fixture = Fixture::new();
    fixture.flood(0..3);
    rewrite(&fixture.segments()[0], |lines| lines.push(lines[2].trim_end().repeat(3)));
    assert_eq!(fixture.reader().verify().unwrap(), 3);
    fixture.flood(3..4);
    assert_eq!(fixture.reader().verify().unwrap(), 4);
    assert!(fs::read(&fixture.segments()[0]).unwrap().ends_with(b"}\n"));
}

#[test]
fn a_kill_between_a_record_and_the_head_is_no_damage() {
    let fixture = Fixture::new();
    fixture.flood(0..3);
    let head = fixture.0.path().join(files::HEAD);
    let behind = fs::read(&head).unwrap();
    fixture.flood(3..4);
    fs::write(&head, behind).unwrap();
    fixture.flood(4..5);
    assert_eq!(fixture.reader().verify().unwrap(), 5);
}

#[test]
fn verification_finds_each_kind_of_damage_in_each_segment_also_after_more_appends() {
    type Damage = fn(&mut Vec<String>);
    let damages: [(&str, Damage); 8] = [
        ("edit", |lines| lines[1] = lines[1].replace("\"pid\":7", "\"pid\":8")),
        ("remove", |lines| drop(lines.remove(1))),
        ("remove the first", |lines| drop(lines.remove(0))),
        ("reorder", |lines| lines.swap(0, 1)),
        ("repeat", |lines| lines.insert(1, lines[0].clone())),
        ("cut off", |lines| drop(lines.pop())),
        ("cut within a line", |lines| lines.last_mut().unwrap().truncate(30)),
        ("empty", Vec::clear),
    ];
    for (name, damage) in damages {
        for segment in 0..4 {
            let fixture = Fixture::rotated();
            rewrite(&fixture.segments()[segment], damage);
            assert!(fixture.reader().verify().is_err(), "{name} in segment {segment}");
            if segment > 0 {
                fixture.flood(500..501);
                assert!(fixture.reader().verify().is_err(), "{name} in {segment}, then an append");
            }
        }
    }
}

#[test]
fn verification_finds_a_removed_file() {
    for index in 0..5 {
        let fixture = Fixture::rotated();
        let head = fixture.0.path().join(files::HEAD);
        fs::remove_file(fixture.segments().get(index).unwrap_or(&head)).unwrap();
        assert!(fixture.reader().verify().is_err(), "file {index}");
    }
}

#[test]
fn removing_the_head_does_not_excuse_a_cut() {
    let fixture = Fixture::new();
    fixture.flood(0..3);
    rewrite(&fixture.segments()[0], |lines| lines.truncate(1));
    fs::remove_file(fixture.0.path().join(files::HEAD)).unwrap();
    fixture.flood(3..4);
    assert!(fixture.reader().verify().is_err());
}

#[test]
fn an_edit_with_a_fresh_hash_breaks_the_next_link() {
    for index in 0..3 {
        let fixture = Fixture::new();
        fixture.flood(0..3);
        rewrite(&fixture.segments()[0], |lines| {
            let mut record = Record::parse(lines[index].as_bytes()).unwrap();
            record.event.pid = 8;
            record.hash.clear();
            lines[index] = String::from_utf8(link::hashed(&record).unwrap().0).unwrap();
        });
        assert!(fixture.reader().verify().is_err(), "record {index}");
    }
}
