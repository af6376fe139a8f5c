//! `taintfs mcp`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Context, streams};
use crate::enforce::state::Name;
use crate::serve::control::{Mcp, Request};

/// Stand in for one of the policy's MCP servers on standard input and output
#[derive(clap::Args)]
#[command(after_help = r#"Example, in an MCP client's configuration:
  "github": {"command": "taintfs", "args": ["mcp", "github"]}"#)]
pub struct Args {
    /// A name under `mcp_servers` in the policy
    server: String,

    /// The session [default: the run's own, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,

    /// How long to wait for an answer, or for a progress notification
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let client = context.server(args.session.as_ref())?;
    let request =
        Mcp { sources: context.sources(), server: args.server, timeout_seconds: args.timeout };
    if let Some(why) = client.ask::<Option<String>>(&Request::Mcp(Box::new(request)))? {
        writeln!(io::stderr(), "taintfs: every call will be refused: {why}")?;
    }
    let input_ended = streams::join(client.into_link().into_stream())?;
    ensure!(input_ended, "the session's server has gone");
    Ok(ExitCode::SUCCESS)
}
