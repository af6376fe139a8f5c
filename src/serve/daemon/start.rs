//! The start and the end of a server.

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::listen::owner_pid;
use super::{Activity, Daemon, PolicySource};
use crate::enforce::session::Session;
use crate::enforce::state::{Lock, Name, SessionDir, Store};
use crate::load::config::{self, Sources};
use crate::os::ipc::Link;
use crate::os::sys;
use crate::serve::control;

/// How long the session's last server, or a reset, may take to let go of it.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);
const USUAL_DESCRIPTORS: u64 = 4096;

/// Makes this process fit to be a server. Call it before starting any thread.
///
/// Signals that end a process are left to do so: a dying server must never unmount.
pub fn prepare_process() -> Result<()> {
    for signal in [Signal::SIGPIPE, Signal::SIGIO, Signal::SIGXFSZ] {
        sys::disposition::ignore(signal);
    }
    sys::disposition::restore_default(Signal::SIGCHLD);
    SigSet::empty().thread_set_mask()?;
    sys::memory::map_large_blocks();
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    // Once there are threads, each doubling of the descriptor table stops a request for milliseconds.
    let highest = limit.maximum.unwrap_or(u64::MAX).min(USUAL_DESCRIPTORS) - 1;
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stdin(), highest as i32);
    Ok(std::env::set_current_dir("/")?)
}

/// Serves a session until it is idle. `starter` is the command that is already waiting on `listener`.
pub fn serve(listener: UnixListener, name: &Name, sources: Sources, starter: u32) -> Result<()> {
    let (daemon, store, _lock) = open(name, sources, starter).inspect_err(|error| {
        if let Err(error) = turn_away(&listener, starter, error) {
            log::warn!("cannot report why the server did not start: {error}");
        }
    })?;
    daemon.serve_owner(&listener)?;
    drop(listener);
    daemon.gates.close();
    daemon.runs.close();
    daemon.session.flush()?;
    if daemon.retiring.load(Ordering::Relaxed) && !daemon.runs.is_named() {
        daemon.session.dir().wipe()?;
        daemon.session.dir().set_retired(true)?;
        store.prune()?;
    }
    Ok(())
}

fn open(name: &Name, sources: Sources, starter: u32) -> Result<(Arc<Daemon>, Store, Lock)> {
    let activity = Activity::new()?;
    let policy = config::load(&sources)?;
    let store = Store::open(sources.state_dir())?;
    let dir = store.find_or_create(name)?;
    let lock = lock(&dir)?;
    let log = dir.set_retired(false).and_then(|()| dir.log()).with_context(|| {
        format!(
            "cannot open the log of session {name}; check that its disk is writable and not full"
        )
    })?;
    let source = PolicySource { sources, fresh_for: Some(starter), members: Arc::new(()) };
    let session = Session::open(dir, log, policy)?;
    let daemon = Daemon {
        gates: super::gates::Gates::attach(&session),
        runs: super::runs::Runs::attached_to(&session),
        session,
        activity,
        policy_source: Mutex::new(source),
        warden: Arc::default(),
        mounts: super::mounts::Table::default(),
        explained: 0.into(),
        retiring: false.into(),
    };
    Ok((Arc::new(daemon), store, lock))
}

fn lock(dir: &SessionDir) -> Result<Lock> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        if let Some(lock) = dir.try_lock()? {
            return Ok(lock);
        }
        ensure!(
            Instant::now() < deadline,
            "session {} is held by a long reset, or by a server in another network namespace or on \
             another machine; wait, or use another --session",
            dir.name()
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Tells the starter why there will be no server. Any other command finds none, and goes on from there:
/// it may have another policy, or be the reset that repairs the session.
fn turn_away(listener: &UnixListener, starter: u32, cause: &anyhow::Error) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    loop {
        let link = Link::from(listener.accept()?.0);
        if owner_pid(&link).is_ok_and(|pid| pid == starter) {
            return control::reply::<()>(&link, Err(anyhow!("{cause:#}")), &[]);
        }
    }
}
