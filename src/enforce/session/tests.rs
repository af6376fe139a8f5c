//! What a raise, a reload and a reset wait for. Permits stand for requests, so nothing is mounted.

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Action, Caller, Halt, Permit, Session};
use crate::decide::level::Level;
use crate::decide::monitor::{Cause, Flow, Monitor, Outlet, Reason, Verdict};
use crate::decide::policy::Policy;
use crate::enforce::state::{Name, Store};

const CALLER: Caller = Caller { pid: 1, operation: "test" };

/// Reads or writes something at a level.
struct Access(Flow, Level);

impl Action for Access {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let outlet = Outlet {
            operation: "test",
            target: "x",
            level: Some(self.1),
            is_shared: false,
            rule: "",
        };
        monitor.subject.cross(self.0, &outlet)
    }
}

fn policy(default: Level) -> Policy {
    Policy::builder(default, Path::new("/home/user")).build()
}

fn session() -> (tempfile::TempDir, Arc<Session>) {
    let temp = tempfile::tempdir().unwrap();
    let dir = Store::open(temp.path()).unwrap().find_or_create(&Name::default()).unwrap();
    let log = dir.log().unwrap();
    (temp, Session::open(dir, log, policy(Level::Internal)).unwrap())
}

fn ask(session: &Session, flow: Flow, level: Level) -> Result<Permit<'_, Access>, Halt> {
    session.permit(CALLER, false, Access(flow, level))
}

fn write(session: &Session, level: Level) -> Permit<'_, Access> {
    ask(session, Flow::Send, level).unwrap()
}

fn raise(session: &Session, level: Level) {
    session
        .raise(CALLER, Cause { object: "x".into(), label: level.into(), rule: String::new() })
        .unwrap();
}

fn start(session: &Arc<Session>, change: fn(&Session)) -> JoinHandle<()> {
    let session = Arc::clone(session);
    thread::spawn(move || change(&session))
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until a raise has begun to wait for earlier requests.
fn await_rising(session: &Session, level: Level) {
    eventually(|| session.live.get(|live| live.rising_to == level));
}

#[test]
fn overlapping_requests_starve_no_change() {
    let changes: [fn(&Session); 3] = [
        |session| raise(session, Level::Confidential),
        |session| session.reload(policy(Level::Public), 1).unwrap(),
        |session| drop(session.reset(1).unwrap()),
    ];
    for change in changes {
        let (_temp, session) = session();
        let mut permit = write(&session, Level::Restricted);
        let changing = start(&session, change);
        // Each permit is taken before the last is dropped, so there is never a moment without one.
        eventually(|| {
            permit = write(&session, Level::Restricted);
            changing.is_finished()
        });
        drop(permit);
        changing.join().unwrap();
    }
}

#[test]
fn a_raise_releases_nothing_until_earlier_writes_are_done_and_admits_no_new_write_down() {
    let (_temp, session) = session();
    let earlier = write(&session, Level::Public);
    let raising = start(&session, |session| raise(session, Level::Confidential));
    await_rising(&session, Level::Confidential);

    assert!(matches!(ask(&session, Flow::Receive, Level::Confidential), Err(Halt::Raise(_))));
    let refused = ask(&session, Flow::Send, Level::Public);
    assert!(matches!(refused, Err(Halt::Refused(r)) if r.reason == Reason::WriteDown));
    let later = write(&session, Level::Confidential);
    assert!(!raising.is_finished());

    drop(earlier);
    eventually(|| raising.is_finished());
    assert!(ask(&session, Flow::Receive, Level::Confidential).is_ok());
    drop(later);
}

#[test]
fn a_permits_holder_can_use_the_session_and_wait_for_another_request_during_a_raise() {
    let (_temp, session) = session();
    let permit = write(&session, Level::Public);
    let raising = start(&session, |session| raise(session, Level::Restricted));
    await_rising(&session, Level::Restricted);

    assert_eq!(session.policy().default_level(), Level::Internal);
    assert_eq!(session.subject().taint, Level::Public);
    assert_eq!(session.consult(false, |monitor| monitor.subject.taint), Level::Public);
    let other =
        start(&session, |session| drop(ask(session, Flow::Receive, Level::Public).unwrap()));
    other.join().unwrap();

    drop(permit);
    raising.join().unwrap();
    assert_eq!(session.subject().taint, Level::Restricted);
}

#[test]
fn a_reload_applies_to_new_requests_at_once_and_ends_after_the_earlier_ones() {
    let (_temp, session) = session();
    let earlier = write(&session, Level::Public);
    let reloading = start(&session, |session| session.reload(policy(Level::Public), 1).unwrap());
    eventually(|| session.policy().default_level() == Level::Public);
    assert_eq!(earlier.monitor().policy.default_level(), Level::Internal);
    assert!(!reloading.is_finished());
    drop(earlier);
    reloading.join().unwrap();
}

#[test]
fn requests_go_on_while_a_taint_is_being_stored() {
    let (_temp, session) = session();
    raise(&session, Level::Internal);
    let storing = session.storing.lock();
    let requests = start(&session, |session| {
        raise(session, Level::Internal);
        assert!(ask(session, Flow::Send, Level::Public).is_err());
        drop(write(session, Level::Internal));
        assert!(session.cause().is_some());
    });
    eventually(|| requests.is_finished());
    drop(storing);
    requests.join().unwrap();
}
