//! Whose taint it is, how long it lasts, and what is recorded.

use std::fs;

use serde_json::Value;

use crate::common::*;

#[track_caller]
fn assert_cannot_write_down(m: &Mount) {
    assert_refused(fs::write(m.path("public/leak"), "secret"));
    assert!(!m.ws.exists("public/leak"));
}

#[test]
fn sessions_over_the_same_directory_have_their_own_taints() {
    let ws = Workspace::new();
    let mounts = Level::ALL.map(|level| ws.mount(&dir(level)));
    for (m, level) in mounts.iter().zip(Level::ALL) {
        m.raise(level);
    }
    assert_eq!(mounts.each_ref().map(Mount::taint), Level::ALL);
    mounts[2].reset();
    mounts[2].write("public/file", "after the reset");
    assert_cannot_write_down(&mounts[1]);
    assert_cannot_write_down(&mounts[3]);
    assert_eq!(mounts[0].read("public/file"), "after the reset");
}

#[test]
fn mounts_of_one_session_share_its_taint_and_its_reset() {
    let ws = Workspace::new();
    let (one, other) = (ws.mount("shared"), ws.mount("shared"));
    ws.write("public/page", ".....");
    let file = fs::File::options().read(true).write(true).open(other.path("public/page")).unwrap();
    let mut mapping = Mapping::new(&file, 5).unwrap();
    mapping.store(0, b"early").unwrap();
    one.raise(Level::Confidential);
    assert_cannot_write_down(&other);
    assert_eq!(ws.read("public/page"), "early");
    other.raise(Level::Confidential);
    one.reset();
    other.write("public/file", "after the reset");
    other.raise(Level::Confidential);
    assert_cannot_write_down(&one);
}

#[test]
fn a_mount_beside_a_covered_directory_has_its_own_taint() {
    let ws = Workspace::new();
    let over = ws.mount_over("over");
    let beside = ws.mount("beside");
    beside.raise(Level::Restricted);
    assert_eq!((over.taint(), beside.taint()), (Level::Public, Level::Restricted));
    over.write("public/file", "still allowed");
    assert_eq!(beside.read("public/file"), "still allowed");
}

#[test]
fn no_process_escapes_the_taint() {
    let ws = Workspace::new();
    let m = ws.mount_over("agent");
    let writers = ["sh -c", "setsid -w sh -c", "env -i /bin/sh -c"]
        .map(|shell| format!("{shell} 'echo x >> public/out'"));
    m.sh(&writers.join("\n")).ok();
    m.sh("setsid -w env -i cat confidential/file").ok();
    for writer in writers {
        m.sh(&writer).fails();
    }
    assert_eq!(ws.read("public/out"), "x\nx\nx\n");
}

#[test]
fn a_taint_outlives_an_unmount() {
    let ws = Workspace::new();
    ws.mount("agent").raise(Level::Confidential);
    assert_eq!(ws.taint("agent"), Level::Confidential);
    assert_cannot_write_down(&ws.mount("agent"));
    ws.reset("agent");
    ws.mount("agent").write("public/file", "after the reset");
    assert_eq!(ws.read("public/file"), "after the reset");
}

#[test]
fn the_record_names_each_event_and_holds_no_contents() {
    let ws = Workspace::new();
    let m = ws.mount("agent");
    m.sh("cat confidential/file").ok();
    m.sh("echo private-words | tee public/leak").fails();
    m.reset();
    let log = ws.ok(&["log", "--session", "agent", "--json"]);
    let records: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> =
        records.iter().map(|record| record["kind"].as_str().unwrap().to_lowercase()).collect();
    assert_eq!(kinds, ["start", "raise", "refusal", "reset"]);
    for (record, process, place) in
        [(&records[1], "cat", "confidential"), (&records[2], "tee", "public")]
    {
        assert_eq!(record["process"], process);
        assert_eq!(record["level"], place.to_uppercase());
        assert!(
            record["path"].as_str().unwrap().starts_with(ws.path(place).to_str().unwrap()),
            "{record}"
        );
        assert!(record["rule"].as_str().unwrap().contains(place), "{record}");
    }
    assert!(!log.contains("private-words") && !log.contains(contents(Level::Confidential).trim()));
}
