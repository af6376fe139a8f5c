//! `taintfs init`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::Context;
use crate::decide::level::Level;
use crate::load::config::defaults;
use crate::os::text::printable;
use crate::tools::starter::{self, GUIDANCE, Machine};

/// Write a first policy for this machine
///
/// It covers the credential stores, and lets the installed coding agents reach their model providers.
/// It never replaces a policy.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs init
  taintfs init --provider-level confidential
  taintfs init --print | diff ~/.config/taintfs/policy.yaml -")]
pub struct Args {
    /// The highest level that a model provider may receive [default: ask, or INTERNAL with no terminal]
    #[arg(long, value_name = "LEVEL")]
    provider_level: Option<Level>,
    /// Print the policy, and write nothing
    #[arg(long, conflicts_with = "json")]
    print: bool,
    /// Say what was written as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("init")?;
    let sources = context.sources();
    let place = (!args.print).then(|| starter::free_place(&sources)).transpose()?;
    let machine = Machine::inspect(&sources)?;
    let level = match args.provider_level {
        Some(level) => level,
        None if io::stdin().is_terminal() && !args.print => ask()?,
        None => defaults::LEVEL,
    };
    let mut out = io::stdout().lock();
    let Some(place) = place else {
        out.write_all(machine.policy(level).as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    starter::create(&place, &machine.policy(level))?;

    let (place, recipes) = (printable(place), machine.recipes());
    let agents: Vec<_> = machine.agents.iter().map(|agent| agent.name).collect();
    let stores: Vec<_> = machine.credential_stores.iter().map(printable).collect();
    if args.json {
        let summary = json!({
            "policy": place, "provider_level": level, "credential_stores": stores, "agents": agents,
            "commands": recipes,
        });
        writeln!(out, "{summary}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let or_none = |list: String| if list.is_empty() { "none found".to_owned() } else { list };
    writeln!(out, "Wrote {place}")?;
    writeln!(out, "  credential stores  {}", or_none(stores.join(", ")))?;
    writeln!(out, "  coding agents      {}", or_none(agents.join(", ")))?;
    writeln!(out, "  model providers    may receive up to {level}")?;
    writeln!(
        out,
        "\nAdd your own directories to it, and then, in a project:\n  taintfs check\n  {}",
        recipes.join("\n  ")
    )?;
    Ok(ExitCode::SUCCESS)
}

fn ask() -> Result<Level> {
    let mut terminal = io::stderr().lock();
    writeln!(terminal, "What is the highest level that your model provider may receive?\n")?;
    for (level, what) in GUIDANCE {
        writeln!(terminal, "  {level:<14}{what}")?;
    }
    loop {
        write!(terminal, "\nLevel [{}]: ", defaults::LEVEL)?;
        let Some(line) = io::stdin().lines().next().transpose()? else {
            bail!("no answer, so nothing was written");
        };
        match line.trim().parse() {
            Ok(level) => return Ok(level),
            Err(_) if line.trim().is_empty() => return Ok(defaults::LEVEL),
            Err(error) => writeln!(terminal, "{error}")?,
        }
    }
}
