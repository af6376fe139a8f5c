//! The requests that git makes from a run. Each is the last on its connection.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::anyhow;

use super::caller::Caller;
use super::server::Daemon;
use crate::decide::monitor::gate::signing::MAX_PAYLOAD;
use crate::serve::control::{self, Git, GitAsk};

pub(super) fn serve(daemon: &Daemon, caller: &Caller, Git { cwd, ask }: Git) -> io::Result<()> {
    let (gate, cwd) = (&daemon.git, Path::new(&cwd));
    match ask {
        _ if !caller.confined => caller.reply::<()>(Err(anyhow!("that works only inside a run"))),
        GitAsk::Handles(url) => caller.reply(gate.handles(cwd, &url).map_err(Into::into)),
        GitAsk::Connect(request) => {
            let (ours, theirs) = UnixStream::pair()?;
            control::reply(&caller.link, Ok(()), &[theirs.as_fd()])?;
            drop(theirs);
            let ended = gate.transfer(&caller.pass, cwd, &request, &ours);
            drop(ours);
            caller.reply(ended.map_err(Into::into))
        }
        GitAsk::Sign(request) if request.length > MAX_PAYLOAD => caller.reply::<()>(Err(anyhow!(
            "a commit or tag over {} MiB is not signed",
            MAX_PAYLOAD >> 20
        ))),
        GitAsk::Sign(request) => {
            let read = || {
                caller.reply(Ok(true))?;
                let mut payload = vec![0; request.length];
                UnixStream::from(caller.link.as_fd().try_clone_to_owned()?)
                    .read_exact(&mut payload)?;
                Ok(payload)
            };
            match gate.sign(&caller.pass, cwd, &request, read).transpose() {
                Some(signed) => caller.reply(signed.map_err(Into::into)),
                None => caller.reply(Ok(false)),
            }
        }
    }
}
