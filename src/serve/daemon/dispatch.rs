//! One control connection: each request goes to its handler.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;

use super::{Daemon, gates, mounts, runs};
use crate::enforce::changes::Listing;
use crate::enforce::gate::Pass;
use crate::load::config;
use crate::os::ipc::{Link, MAX_DESCRIPTORS};
use crate::serve::classify;
use crate::serve::control::{self, Request};

pub(super) struct Caller {
    pub link: Link,
    pub pid: u32,
    /// Whether it came through a run's restricted socket.
    pub confined: bool,
    /// Dates from before anything was read from the connection.
    pub pass: Pass,
}

impl Caller {
    pub fn reply<T: Serialize>(&self, answer: anyhow::Result<T>) -> io::Result<()> {
        control::reply(&self.link, answer, &[])
    }
}

/// Serves requests until the caller hangs up. A handler that keeps the connection, as a stream or as
/// a lease, takes `caller` and is returned from here; the server stays up until it is done.
pub(super) fn converse(daemon: &Arc<Daemon>, caller: Caller) -> io::Result<()> {
    // A run could send its own end of the connection, which would then never close.
    let descriptors = if caller.confined { 0 } else { MAX_DESCRIPTORS };
    loop {
        let (request, fds) = match caller.link.receive_at_most::<Request>(descriptors) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return caller.reply::<()>(Err(anyhow!("bad request: {error}"))),
            Ok(received) => received,
        };
        if caller.confined && !request.is_open_to_runs() {
            return caller
                .reply::<()>(Err(anyhow!("only the owner can do that, from outside a run")));
        }
        let pid = caller.pid;
        match request {
            Request::Status => caller.reply(Ok(daemon.status())),
            Request::Why => caller.reply(daemon.why()),
            Request::WhyIfNew => caller.reply(daemon.why_if_new()),
            Request::Classify(path) => {
                caller.reply(classify::for_run(&daemon.session, path.as_ref()).map_err(Into::into))
            }
            Request::Reset => caller.reply(daemon.session.reset(pid).map_err(Into::into)),
            Request::Apply(paths) => caller.reply(apply(daemon, paths, pid)),
            Request::Discard(paths) => {
                caller.reply(daemon.session.discard(&as_paths(paths), pid).map_err(Into::into))
            }
            Request::Reload(sources) => caller.reply(daemon.reload(sources.map(|s| *s), pid)),
            Request::Run(run) => return runs::serve(daemon, &caller, &run),
            Request::Mount(mount) => caller.reply(mounts::serve(daemon, *mount, fds, pid)),
            Request::Mcp(request) => return gates::mcp(daemon, caller, *request),
            Request::Send(request) => return gates::send(daemon, caller, *request),
            Request::Unmounted(id) => caller.reply(Ok(daemon.mounts.await_end(&id))),
        }?;
    }
}

/// Judges by the policy file as it is now, which an idle server may not have loaded.
fn apply(daemon: &Daemon, paths: Vec<OsString>, pid: u32) -> anyhow::Result<Listing> {
    let policy = config::load(&daemon.sources())?;
    Ok(daemon.session.apply(&policy, &as_paths(paths), pid)?)
}

fn as_paths(paths: Vec<OsString>) -> Vec<PathBuf> {
    paths.into_iter().map(PathBuf::from).collect()
}
