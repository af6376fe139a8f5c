//! The start and the end of a server.

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::activity::Activity;
use super::caller::owner_pid;
use super::mcp_servers::McpServers;
use super::mount_table::MountTable;
use super::owner;
use super::runs::Runs;
use super::server::{Daemon, PolicySource};
use crate::enforce::gate::git;
use crate::enforce::session::{Session, retention};
use crate::enforce::state::{Lock, Marker, Name, SessionDir, Store};
use crate::load::config::Sources;
use crate::os::ipc::{self, Link};
use crate::os::sys;
use crate::serve::{control, project};

/// How long the session's last server, or a reset, may take to let go of it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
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
    sys::memory::configure();
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    // Once there are threads, each doubling of the descriptor table stops a request for milliseconds.
    let highest = limit.maximum.unwrap_or(u64::MAX).min(USUAL_DESCRIPTORS) - 1;
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stdin(), highest as i32);
    Ok(std::env::set_current_dir("/")?)
}

/// Serves a session until it is idle. `starter` is the command that is already waiting on `listener`.
pub fn serve(listener: UnixListener, name: &Name, sources: Sources, starter: u32) -> Result<()> {
    ipc::adopt(&listener)?;
    let (daemon, _lock) = open(name, sources, starter).inspect_err(|error| {
        if let Err(error) = report_failure(&listener, starter, error) {
            log::warn!("cannot report why the server did not start: {error}");
        }
    })?;
    let runs = Runs::attached_to(&daemon.session);
    owner::serve(&daemon, &runs, &listener)?;
    drop(listener);
    daemon.mcp.close();
    let announced = runs.close();
    daemon.session.flush()?;
    let dir = daemon.session.dir();
    if dir.marked_at(Marker::Unnamed).is_some() {
        match dir.has_private_files() {
            // Its place among the others is that of its end.
            true => dir.set_marker(Some(Marker::Unnamed))?,
            false => retention::retire(dir)?,
        }
        retention::prune(&daemon.store, daemon.session.policy().home(), &announced)?;
    }
    Ok(())
}

fn open(name: &Name, sources: Sources, starter: u32) -> Result<(Arc<Daemon>, Lock)> {
    let activity = Activity::new()?;
    let store = Store::open(sources.state_dir())?;
    let sources = match store.find(name)? {
        Some(dir) => project::sources_for(&dir, sources)?,
        None => sources,
    };
    let policy = project::load(name.as_str(), &sources)?;
    let dir = store.find_or_create(name)?;
    let lock = lock(&dir)?;
    let log = dir.log().with_context(|| {
        format!(
            "cannot open the log of session {name}; check that its disk is writable and not full"
        )
    })?;
    let source = PolicySource { sources, fresh_for: Some(starter), members: Arc::new(()) };
    let session = Session::open(dir, log, policy)?;
    let daemon = Daemon {
        mcp: McpServers::attach(&session),
        git: git::Gate::attach(&session),
        store,
        session,
        activity,
        policy_source: Mutex::new(source),
        warden: Arc::default(),
        keys: Arc::default(),
        mounts: MountTable::default(),
        explained: 0.into(),
    };
    Ok((Arc::new(daemon), lock))
}

fn lock(dir: &SessionDir) -> Result<Lock> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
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
fn report_failure(
    listener: &UnixListener,
    starter: u32,
    cause: &anyhow::Error,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    loop {
        let link = Link::from(listener.accept()?.0);
        if owner_pid(&link).is_ok_and(|pid| pid == starter) {
            return control::reply::<()>(&link, Err(anyhow!("{cause:#}")), &[]);
        }
    }
}
