//! `taintfs serve` and `taintfs warden`, which other commands start. Each gets a socket as its input.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::process::ExitCode;

use anyhow::Result;

use super::{Context, LOG_VARIABLE};
use crate::enforce::state::Name;
use crate::os::real;
use crate::os::sys;
use crate::serve::daemon;

#[derive(clap::Args)]
pub struct Args {
    session: Name,
}

#[derive(clap::Args)]
pub struct WardenArgs {
    server: u32,
    thread: u32,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let starter = parent_id();
    let listener = take_socket()?.into();
    rustix::process::setsid()?;
    if std::env::var_os(LOG_VARIABLE).is_some() {
        // If this fails, so does the server's start, which tells the caller why.
        let _ = send_diagnostics_to_file(context, &args.session);
    }
    let sources = context.sources();
    daemon::prepare_process()?;
    daemon::serve(listener, &args.session, sources, starter)?;
    Ok(ExitCode::SUCCESS)
}

pub fn run_warden(args: WardenArgs) -> Result<ExitCode> {
    let link = UnixStream::from(take_socket()?).into();
    daemon::warden::run(&link, args.server, args.thread)?;
    Ok(ExitCode::SUCCESS)
}

/// Closes every other inherited descriptor: a caller's pipe must not stay open for a server's life.
fn take_socket() -> io::Result<OwnedFd> {
    sys::inherited::close_all_but_standard();
    // The server was executed as /proc/self/fd/N, so `ps` would show N as its name.
    rustix::thread::set_name(c"taintfs")?;
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket)
}

fn send_diagnostics_to_file(context: &Context, session: &Name) -> Result<()> {
    let dir = real::open(context.store()?.find_or_create(session)?.path())?;
    let path = real::proc_path(&dir).join("server.log");
    Ok(rustix::stdio::dup2_stderr(OpenOptions::new().create(true).append(true).open(path)?)?)
}
