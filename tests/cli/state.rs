//! What is stored, and `reset` of a session without a server.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::fs::{Mode, OFlags, mkdirat, openat};
use taintfs::enforce::state::{Marker, Name, RETIRED_KEPT, SessionDir, Store, Stored};

use crate::assert_contains;
use crate::common::{Level, Workspace, contents, mounts_below, names};

fn stopped(ws: &Workspace, name: &str, taint: Level) -> SessionDir {
    let dir = Store::open(&ws.state()).unwrap().find_or_create(&name.parse().unwrap()).unwrap();
    dir.store(&Stored { taint: taint.into(), cause: None }).unwrap();
    dir
}

#[test]
fn damaged_or_missing_state_is_never_public_until_a_reset() {
    for damage in [
        None,
        Some(""),
        Some("{}"),
        Some("\0\0\0\0"),
        Some(r#"{"version":1,"taint":"RESTR"#),
        Some(r#"{"version":1,"cause":null}"#),
        Some(r#"{"version":2,"taint":"PUBLIC","cause":null}"#),
    ] {
        let ws = Workspace::new();
        let file = stopped(&ws, "default", Level::Restricted).path().join("taint.json");
        damage.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        assert_contains(&ws.fails(&["status"]), "taintfs reset --session default");
        assert_contains(&ws.ok(&["sessions"]), "unknown");
        assert_contains(&ws.fails(&["mount", "work"]), "is damaged");
        assert!(mounts_below(ws.root()).is_empty());
        ws.ok(&["reset"]);
        assert_eq!(ws.taint("default"), Level::Public);
    }
}

#[test]
fn a_reset_deletes_private_files_of_any_shape_and_follows_no_link() {
    let ws = Workspace::new();
    let session = stopped(&ws, "a", Level::Restricted);
    let scratch = session.scratch().unwrap();
    symlink(ws.work(), scratch.join("link")).unwrap();
    ws.write(scratch.join("closed/inner/file"), "secret");
    for closed in ["closed/inner", "closed", ""] {
        fs::set_permissions(scratch.join(closed), Permissions::from_mode(0o0)).unwrap();
    }
    let mut deep = session.private().unwrap();
    for _ in 0..3000 {
        mkdirat(&deep, "d", Mode::RWXU).unwrap();
        deep = openat(&deep, "d", OFlags::CLOEXEC, Mode::empty()).unwrap();
    }
    ws.sh("ulimit -n 32; taintfs reset --session a").ok();
    assert!(names(&scratch).is_empty() && names(session.path().join("private")).is_empty());
    assert_eq!(ws.read("public/file"), contents(Level::Public));
    assert_eq!(ws.taint("a"), Level::Public);
}

#[test]
fn a_state_directory_that_others_can_write_is_refused() {
    let ws = Workspace::new();
    stopped(&ws, "default", Level::Internal);
    ws.ok(&["status"]);
    fs::set_permissions(ws.state().join("sessions"), Permissions::from_mode(0o777)).unwrap();
    assert_contains(&ws.fails(&["status"]), "another user can write");
}

#[test]
fn only_the_oldest_retired_sessions_are_pruned() {
    let ws = Workspace::new();
    stopped(&ws, "named", Level::Restricted);
    let store = Store::open(&ws.state()).unwrap();
    let numbered = |n: usize| format!("run-{n:03}").parse::<Name>().unwrap();
    for n in 0..RETIRED_KEPT + 2 {
        store.find_or_create(&numbered(n)).unwrap().set_marker(Some(Marker::Retired)).unwrap();
    }
    store.prune().unwrap();
    assert_eq!(store.names().unwrap()[..2], ["named".parse().unwrap(), numbered(2)]);
    assert_eq!(ws.ok(&["sessions"]).lines().count(), 2);
    assert_eq!(ws.ok(&["sessions", "--all"]).lines().count(), 2 + RETIRED_KEPT);
}
