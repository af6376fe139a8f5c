//! `taintfs send`.

use std::io::{self, Read};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};

use super::Context;
use crate::enforce::gate::channel::MAX_MESSAGE;
use crate::enforce::state::Name;
use crate::serve::control::{Post, Request};

/// Deliver standard input to a channel, unless the session's taint is above it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo 'The build is green.' | taintfs send webchat
  taintfs send slack --to U123 < summary.md")]
pub struct Args {
    /// A name under `taintfs.deliver` in the policy
    channel: String,

    /// The recipient, whose level counts if it is lower than the channel's
    #[arg(long, value_name = "USER")]
    to: Option<String>,

    /// The session [default: the run's own, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    // The whole message is read before it is judged, since its writer may still raise the taint.
    let mut message = Vec::new();
    let mut input = io::stdin().take(MAX_MESSAGE as u64 + 1);
    let length = input.read_to_end(&mut message).context("cannot read standard input")?;
    ensure!(
        length <= MAX_MESSAGE,
        "the message is over {} MiB: nothing was sent",
        MAX_MESSAGE >> 20
    );

    let client = context.server(args.session.as_ref())?;
    let post = Post { sources: context.sources(), channel: args.channel, to: args.to, length };
    client.ask::<()>(&Request::Send(Box::new(post)))?;
    client.upload::<()>(&message)?;
    Ok(ExitCode::SUCCESS)
}
