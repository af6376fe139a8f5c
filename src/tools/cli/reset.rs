//! `taintfs reset`.

use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::context::{Found, existing};
use super::losses::Losses;
use super::{Context, ask};
use crate::enforce::changes::Listing;
use crate::enforce::session;
use crate::enforce::state::{Name, SessionDir, Store};
use crate::serve::control::Request;

const RESET_TIMEOUT: Duration = Duration::from_secs(20);

/// Make a session PUBLIC again: end its runs and delete its private files and held changes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs reset
  taintfs reset --session agent

A program that uses a plain mount keeps what it has read. End it first.")]
pub struct Args {
    /// The session to reset [default: the project's, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// On a terminal, do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("reset")?;
    let (store, name) = (context.store()?, context.or_project(args.session)?.unwrap_or_default());
    if !args.yes && ask::is_possible() {
        confirm(&existing(&store, &name)?, context)?;
    }
    let deadline = Instant::now() + RESET_TIMEOUT;
    let deleted = loop {
        if let Some(deleted) = try_reset(&store, &name)? {
            break deleted;
        }
        ensure!(
            Instant::now() < deadline,
            "session {name} is held by a server in another network namespace or on another machine; \
             reset it from there"
        );
        std::thread::sleep(Duration::from_millis(5));
    };
    store.forget_project_policy(&name)?;
    if deleted.count > 0 {
        writeln!(
            io::stdout(),
            "deleted {}:{deleted}\nYour own files are unchanged.",
            deleted.counted("held change")
        )?;
    }
    writeln!(io::stdout(), "session {name} is PUBLIC")?;
    Ok(ExitCode::SUCCESS)
}

fn confirm(dir: &SessionDir, context: &Context) -> Result<()> {
    let losses = Losses::of(dir, &context.sources())?;
    if !losses.is_empty() {
        let question = format!(
            "A reset ends the runs of session {}, and deletes:\n{losses}Your own files stay as they are. Reset it?",
            dir.name()
        );
        ensure!(ask::agrees(&question)?, "nothing was reset");
    }
    Ok(())
}

/// Returns the held changes that were deleted. `None` while a server is just starting or ending, or
/// another reset is at work.
fn try_reset(store: &Store, name: &Name) -> Result<Option<Listing>> {
    Ok(Some(match Found::in_store(store, name)? {
        // A server that was started before an upgrade answers with no listing.
        Found::Served(client) => {
            client.ask::<Option<Listing>>(&Request::Reset)?.unwrap_or_default()
        }
        Found::Stopped(dir) => {
            let Some(_lock) = dir.try_lock()? else { return Ok(None) };
            let log =
                dir.log().context("cannot open the log; is its disk writable and not full?")?;
            session::reset_stopped(&dir, &log, process::id())?
        }
    }))
}
