//! The owner's requests.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;

use super::caller::Caller;
use super::listen::Acceptor;
use super::runs::{self, Runs};
use super::server::Daemon;
use super::{confined, mounts};
use crate::enforce::changes::Listing;
use crate::enforce::session;
use crate::enforce::state::Marker;
use crate::serve::control::Request;

/// Serves the owner's socket until the server is idle.
pub(super) fn serve(
    daemon: &Arc<Daemon>,
    runs: &Arc<Runs>,
    listener: &UnixListener,
) -> io::Result<()> {
    let runs = Arc::clone(runs);
    let acceptor =
        Acceptor::new(daemon, false, move |daemon, caller| converse(daemon, &runs, caller));
    while daemon.activity.await_caller(listener)? && acceptor.accept(listener) {}
    Ok(())
}

/// Answers requests until the caller hangs up, or one of them takes over the connection.
fn converse(daemon: &Arc<Daemon>, runs: &Runs, mut caller: Caller) -> io::Result<()> {
    let (session, pid) = (&daemon.session, caller.pid);
    while let Some((request, fds)) = caller.next_request()? {
        if let Err(error) = mark_session(daemon, &request) {
            return caller.reply::<()>(Err(session::Error::Store(error).into()));
        }
        match request {
            Request::Reset => caller.reply(session.reset(pid).map_err(Into::into)),
            Request::Apply(paths) => caller.reply(apply(daemon, paths, pid)),
            Request::Discard(paths) => {
                caller.reply(session.discard(&as_paths(paths), pid).map_err(Into::into))
            }
            Request::Reload(sources) => caller.reply(daemon.reload(sources.map(|s| *s), pid)),
            Request::Run(run) => return runs::serve(daemon, runs, &caller, &run),
            Request::Mount(mount) => caller.reply(mounts::serve(daemon, *mount, fds, pid)),
            Request::Unmounted(id) => caller.reply(Ok(daemon.mounts.await_end(&id))),
            open_to_runs => {
                let Some(open) = confined::answer(daemon, caller, open_to_runs)? else { break };
                caller = open;
                Ok(())
            }
        }?;
    }
    Ok(())
}

/// A session that was made for one run is deleted in time, unless something joins it by name.
fn mark_session(daemon: &Daemon, request: &Request) -> io::Result<()> {
    let dir = daemon.session.dir();
    match request {
        Request::Run(run) if !run.named => dir.set_marker(Some(Marker::Unnamed)),
        Request::Run(_) | Request::Mount(_) | Request::Mcp(_) | Request::Send(_) => {
            dir.set_marker(None)
        }
        _ => Ok(()),
    }
}

fn apply(daemon: &Daemon, paths: Vec<OsString>, pid: u32) -> anyhow::Result<Listing> {
    let policy = daemon.policy_for_apply()?;
    Ok(daemon.session.apply(&policy, &as_paths(paths), pid)?)
}

fn as_paths(paths: Vec<OsString>) -> Vec<PathBuf> {
    paths.into_iter().map(PathBuf::from).collect()
}
