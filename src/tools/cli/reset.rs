//! `taintfs reset`.

use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::Context;
use super::context::Found;
use crate::enforce::session;
use crate::enforce::state::{Name, Store};
use crate::serve::control::Request;

const RESET_TIMEOUT: Duration = Duration::from_secs(20);

/// Make a session PUBLIC again: end its runs and delete its private files
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs reset
  taintfs reset --session agent

A program that uses a plain mount keeps what it has read. End it first.")]
pub struct Args {
    /// The session to reset
    #[arg(long, value_name = "NAME", default_value_t)]
    session: Name,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("reset")?;
    let (store, name) = (context.store()?, args.session);
    let deadline = Instant::now() + RESET_TIMEOUT;
    while !try_reset(&store, &name)? {
        ensure!(
            Instant::now() < deadline,
            "session {name} is held by a server in another network namespace or on another machine; \
             reset it from there"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    writeln!(io::stdout(), "session {name} is PUBLIC")?;
    Ok(ExitCode::SUCCESS)
}

/// False while a server is just starting or ending, or another reset is at work.
fn try_reset(store: &Store, name: &Name) -> Result<bool> {
    match Found::in_store(store, name)? {
        Found::Served(client) => client.ask::<()>(&Request::Reset)?,
        Found::Stopped(dir) => {
            let Some(_lock) = dir.try_lock()? else { return Ok(false) };
            let log =
                dir.log().context("cannot open the log; is its disk writable and not full?")?;
            session::reset_stopped(&dir, &log, process::id())?;
        }
    }
    Ok(true)
}
