//! The requests that lead to a gate. Each turns its connection into a stream.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::caller::Caller;
use super::membership::Member;
use super::server::Daemon;
use crate::decide::label::{Ceiling, Label};
use crate::enforce::gate::channel::{self, MAX_MESSAGE};
use crate::enforce::gate::mcp::{self, Entry};
use crate::enforce::session::Terms;
use crate::load::config::Sources;
use crate::os::ipc::Link;
use crate::serve::control::{self, Mcp, Post};

pub(super) fn mcp(daemon: &Daemon, caller: Caller, request: Mcp) -> io::Result<()> {
    let Mcp { sources, server, timeout_seconds } = request;
    let admitted = admit(daemon, &caller, sources, "mcp", &server)
        .and_then(|member| Ok((member, Entry::find(&daemon.session.policy(), &server)?)));
    let (_member, entry) = match admitted {
        Ok(admitted) => admitted,
        Err(error) => return caller.reply::<()>(Err(error)),
    };
    caller.reply(Ok(entry.disabled_reason()))?;
    let timeout = Duration::from_secs(timeout_seconds.into());
    let options = mcp::ClientOptions { server, timeout, outlives_reset: !caller.confined };
    let served = daemon.mcp.servers.serve(caller.pass, &options, caller.link.into_stream());
    if !caller.confined {
        // As with a named run, a client that comes back finds the same instance.
        daemon.keep_warm();
    }
    served
}

pub(super) fn send(daemon: &Daemon, caller: Caller, request: Post) -> io::Result<()> {
    let Post { sources, channel, to, length } = request;
    let admitted = admit(daemon, &caller, sources, "send", &channel).and_then(|member| {
        ensure!(length <= MAX_MESSAGE, "the message is over the limit");
        Ok(member)
    });
    let _member = match admitted {
        Ok(member) => member,
        Err(error) => return caller.reply::<()>(Err(error)),
    };
    caller.reply(Ok(()))?;
    let mut stream = caller.link.into_stream();
    let mut message = vec![0; length];
    stream.read_exact(&mut message)?;
    let sent = channel::send(&caller.pass, &channel, to.as_deref(), message);
    control::reply(&Link::from(stream), sent.map_err(Into::into), &[])
}

/// The owner's command joins as a mount does, with the policy as it is now. A confined one is
/// already part of a run, and has no say in the policy.
fn admit(
    daemon: &Daemon,
    caller: &Caller,
    sources: Sources,
    operation: &'static str,
    what: &str,
) -> Result<Option<Member>> {
    let (pid, start, ceiling) = (caller.pid, Label::PUBLIC, Ceiling::NONE);
    let terms = Terms { pid, operation, what: what.into(), start, ceiling, workdir: None };
    (!caller.confined).then(|| daemon.join(sources, terms)).transpose()
}
