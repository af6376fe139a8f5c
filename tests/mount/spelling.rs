//! A filesystem that ignores case.

use std::fs;

use crate::common::*;

#[test]
fn another_spelling_of_a_name_does_not_escape_its_rule() {
    let ws = Workspace::new();
    ws.write_policy(
            "filesystem: {default: PUBLIC, paths: {work/disk/legal: RESTRICTED, '**/.env': RESTRICTED}}",
        );
    let _disk = Disk::ignoring_case(&ws, &ws.path("disk"));
    for name in ["disk/legal/will", "disk/.env", "disk/notes"] {
        ws.write(name, name);
    }
    let m = ws.mount("agent");
    for name in ["disk/LEGAL/will", "disk/Legal/will", "disk/.ENV"] {
        assert_eq!(ws.read(name), name.to_lowercase());
        assert!(fs::read(m.path(name)).is_err(), "{name}");
        assert!(fs::write(m.path(name), "changed").is_err(), "{name}");
        assert!(fs::rename(m.path(name), m.path("disk/out")).is_err(), "{name}");
        ws.run(&[], &format!("cat {name}")).fails();
        assert_eq!(ws.read(name), name.to_lowercase());
    }
    assert_eq!((m.read("disk/notes"), m.taint()), ("disk/notes".into(), Level::Public));
    assert_eq!(m.read("disk/legal/will"), "disk/legal/will");
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn a_new_name_cannot_take_the_place_of_one_that_a_rule_names() {
    let ws = Workspace::new();
    ws.write_policy("filesystem: {default: INTERNAL, paths: {work/disk/outbox: PUBLIC}}");
    let _disk = Disk::ignoring_case(&ws, &ws.path("disk"));
    ws.write("disk/notes", "secret");
    let m = ws.mount("agent");
    assert_refused(fs::write(m.path("disk/OUTBOX"), "secret"));
    assert_refused(fs::rename(m.path("disk/notes"), m.path("disk/Outbox")));
    assert!(!ws.exists("disk/outbox"));
    fs::rename(m.path("disk/notes"), m.path("disk/Drafts")).unwrap();
    assert_eq!(ws.read("disk/Drafts"), "secret");
}
