//! `taintfs status`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::context::Found;
use crate::enforce::state::Name;
use crate::serve::control::{Request, Status};

/// Show a session's taint and ceiling
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs status
  taintfs status --session agent --json | jq -r .taint")]
pub struct Args {
    /// The session [default: the run's own, else the project's, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let status = of(&context.find(args.session.as_ref())?)?;
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&status)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(out, "session  {}", status.session)?;
    writeln!(out, "taint    {}", status.taint)?;
    writeln!(out, "ceiling  {}", status.ceiling)?;
    if let Some(cause) = &status.cause {
        writeln!(out, "cause    {} {}", cause.operation, cause.path)?;
    }
    match status.pid {
        Some(pid) => writeln!(out, "server   pid {pid}, {} refused", status.refusals)?,
        None => writeln!(out, "server   stopped")?,
    }
    for mount in &status.mounts {
        let shows = (mount.directory != mount.point).then(|| format!(" shows {}", mount.directory));
        writeln!(out, "mount    {}{}", mount.point, shows.unwrap_or_default())?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn of(session: &Found) -> Result<Status> {
    match session {
        Found::Served(client) => Ok(client.ask(&Request::Status)?),
        Found::Stopped(dir) => Ok(Status::of_stopped(dir)?),
    }
}
