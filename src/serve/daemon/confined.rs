//! The requests that a run may make. Whatever is not answered here is the owner's alone.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use anyhow::anyhow;

use super::caller::Caller;
use super::listen::{Acceptor, Listening};
use super::server::Daemon;
use super::{gates, git};
use crate::serve::classify;
use crate::serve::control::Request;

/// Serves a restricted socket. Whoever can reach `listener` is taken to be in a run.
pub(super) fn serve(daemon: &Arc<Daemon>, listener: UnixListener) -> io::Result<Listening> {
    let acceptor = Acceptor::new(daemon, true, |daemon, mut caller| {
        while let Some((request, _)) = caller.next_request()? {
            let Some(open) = answer(daemon, caller, request)? else { break };
            caller = open;
        }
        Ok(())
    });
    Listening::start(listener, "confined", move |listener| while acceptor.accept(listener) {})
}

/// Gives the caller back if its connection can carry another request.
pub(super) fn answer(
    daemon: &Daemon,
    caller: Caller,
    request: Request,
) -> io::Result<Option<Caller>> {
    match request {
        Request::Status => caller.reply(Ok(daemon.status())),
        Request::Why => caller.reply(daemon.why()),
        Request::WhyIfNew => caller.reply(daemon.why_if_new()),
        Request::Classify(path) => {
            caller.reply(classify::for_run(&daemon.session, path.as_ref()).map_err(Into::into))
        }
        Request::Mcp(request) => return gates::mcp(daemon, caller, *request).map(|()| None),
        Request::Git(request) => return git::serve(daemon, &caller, *request).map(|()| None),
        Request::Send(request) => return gates::send(daemon, caller, *request).map(|()| None),
        _ => {
            let refusal = anyhow!("only the owner can do that, from outside a run");
            return caller.reply::<()>(Err(refusal)).map(|()| None);
        }
    }?;
    Ok(Some(caller))
}
