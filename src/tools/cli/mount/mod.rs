//! `taintfs mount`.

mod attach;
mod plan;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::{self, JoinHandle};

use anyhow::{Context as _, Result, anyhow};

pub(super) use plan::resolve_point;

use super::Context;
use crate::decide::label::Ceiling;
use crate::enforce::state::{Name, Store};
use crate::load::config::Sources;
use crate::os::ipc::Link;
use crate::os::mounts;
use crate::os::text::printable;
use crate::serve::control::{self, Client, Request, Status};
use crate::serve::daemon;
use plan::{MountState, Target};

/// Put the filter over directories, or beside one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs mount                                   the policy's topmost directories, in place
  taintfs mount ~/work --ceiling confidential
  taintfs mount ~/work --at /srv/box --session box --allow-other

If the server dies, the mount stays and fails. The same command brings it back.")]
pub struct Args {
    /// The real directories [default: the topmost that the policy names]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Show the one DIR here, and leave DIR itself unfiltered
    #[arg(long, value_name = "MOUNTPOINT")]
    at: Option<PathBuf>,
    /// The session whose taint the mount carries
    #[arg(long, value_name = "NAME", default_value_t)]
    session: Name,
    /// Refuse to read anything above this level
    #[arg(long, value_name = "LEVEL", default_value_t = Ceiling::NONE)]
    ceiling: Ceiling,
    /// Let other users in, each with their own rights
    #[arg(long)]
    allow_other: bool,
    /// Be the server, until the last mount is removed
    #[arg(long)]
    foreground: bool,
}

/// What the mounts of one command have in common.
struct Job<'a> {
    args: &'a Args,
    sources: Sources,
    store: Store,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("mount")?;
    let sources = context.sources();
    let job = Job { args: &args, store: Store::open(sources.state_dir())?, sources };
    let lock = job.store.lock_mounts()?;
    let targets = plan::targets(&job)?;
    let (client, server) = if args.foreground {
        job.become_server().map(|(client, server)| (client, Some(server)))?
    } else {
        (Client::connect_or_start(&job.store, &args.session, context.config())?, None)
    };
    job.mount_all(&client, &targets)?;
    let taint = client.ask::<Status>(&Request::Status)?.taint;
    drop((client, lock));

    for Target { point, .. } in targets {
        writeln!(io::stdout(), "{}: session {}, taint {taint}", printable(point), args.session)?;
    }
    if let Some(server) = server {
        server.join().map_err(|_| anyhow!("the server failed"))??;
    }
    Ok(ExitCode::SUCCESS)
}

impl Job<'_> {
    fn become_server(&self) -> Result<(Client, JoinHandle<Result<()>>)> {
        let name = self.args.session.clone();
        let listener = control::claim(&self.store, &name)?.with_context(|| {
            format!("session {name} already has a server; leave out --foreground to join it")
        })?;
        daemon::prepare_process()?;
        let uid = rustix::process::geteuid().as_raw();
        let link = Link::connect(&control::address(&self.store, &name), uid)?;
        let sources = self.sources.clone();
        let serve = move || daemon::serve(listener, &name, sources, std::process::id());
        let server = thread::Builder::new().spawn(serve)?;
        let client = link.map_or(Ok(None), Client::greeted)?.context("the server ended at once")?;
        Ok((client, server))
    }

    /// When one fails, the new mounts made before it are removed again.
    fn mount_all(&self, client: &Client, targets: &[Target]) -> Result<()> {
        let live = client.ask::<Status>(&Request::Status)?.mounts;
        let standings: Vec<_> = targets
            .iter()
            .map(|target| target.mount_state(self.args, &live))
            .collect::<Result<_>>()?;
        let mut fresh = Vec::new();
        for (target, mount_state) in targets.iter().zip(standings) {
            if let Err(error) = attach::mount(self, client, target, mount_state) {
                fresh.into_iter().try_for_each(|point| mounts::unmount(point, true))?;
                return Err(error.context(format!("cannot mount {}", printable(&target.point))));
            }
            if mount_state == MountState::Bare {
                fresh.push(&target.point);
            }
        }
        Ok(())
    }
}
