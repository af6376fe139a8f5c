//! `taintfs connect`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use super::{Context, streams};
use crate::enforce::gate::net::{Target, tunnel_from_inside};

/// Inside a run, join standard input and output to a host, through the session's proxy
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  ssh -o ProxyCommand='taintfs connect %h %p' git.corp.example")]
pub struct Args {
    /// A name or an address
    host: String,
    /// A TCP port
    port: u16,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    ensure!(context.inside_run(), "`taintfs connect` works only inside `taintfs run`");
    let target = Target::new(&args.host, args.port)?;
    let (socket, received) = tunnel_from_inside(&target)?;
    io::stdout()
        .write_all(&received)
        .and_then(|()| io::stdout().flush())
        .and_then(|()| streams::join(socket))
        .with_context(|| format!("the connection to {target} broke; try `taintfs why`"))?;
    Ok(ExitCode::SUCCESS)
}
