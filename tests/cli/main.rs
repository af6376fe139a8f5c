//! The commands that manage sessions, and the server behind them.

#[path = "../common/mod.rs"]
mod common;

mod control;
mod explain;
mod mounting;
mod recovery;
mod reload;
mod report;
mod retention;
mod review;
mod state;
mod upgrade;

use common::Workspace;

/// The server's process id, as `status` gives it.
fn server_pid(ws: &Workspace, session: &str) -> u32 {
    ws.status(session)["pid"].as_u64().unwrap().try_into().unwrap()
}

/// The warden's process id, once a server has one.
fn warden_of(server: u32) -> u32 {
    let wanted = format!("taintfs\0warden\0{server}\0");
    let is_warden = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|a| a.starts_with(wanted.as_bytes()))
    };
    let mut found = None;
    common::eventually("the server has a warden", || {
        found = common::names("/proc").iter().filter_map(|name| name.parse().ok()).find(is_warden);
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
